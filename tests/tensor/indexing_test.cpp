// Indexing, masks, and the ops that arrange elements.
#include <ruda/ir/error.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;
using Indices = std::vector<i64>;

TEST_CASE("tensors are read and written at indices", "[tensor][indexing]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3}, DType::f64);
  const Tensor grid = Tensor::from(client, Indices{2, 0, -1, 2}, {2, 2});
  const Tensor list = Tensor::from(client, Indices{2, 0, 2});
  const Tensor points = Tensor::from(client, Indices{1, 2, 0, 1, 1, 2}, {3, 2});
  const Tensor tens = (x + 1) * 10;
  constexpr prim::ScatterOptions in_order{.deterministic = true};

  CHECK(values_of(prim::gather(x, 1, grid)) == Values{2, 0, 5, 5});
  CHECK(values_of(prim::scatter(x, 1, grid, tens, in_order)) == Values{20, 1, 10, 3, 4, 50});
  CHECK(values_of(prim::scatter(x, 1, grid, tens.detach().set_requires_grad())) == Values{20, 1, 10, 3, 4, 50});
  CHECK(values_of(prim::scatter_add(x, -1, grid, 7)) == Values{7, 1, 9, 3, 4, 19});
  CHECK(index_select(x, 1, grid).shape() == Shape{2, 2, 2});
  CHECK(values_of(index_select(x.transpose(), 0, list)) == Values{2, 5, 0, 3, 2, 5});
  CHECK(values_of(index_assign(x, 1, list, tens, in_order)) == Values{20, 1, 30, 50, 4, 60});
  CHECK(values_of(index_add(x, 1, list, list)) == Values{0, 1, 6, 3, 4, 9});
  CHECK(values_of(gather_nd(x, points)) == Values{5, 1, 5});
  CHECK(values_of(scatter_nd(x, points, -1)) == Values{0, -1, 2, 3, 4, -1});
  CHECK(values_of(scatter_nd_add(x, points, tens[0])) == Values{0, 21, 2, 3, 4, 45});
  CHECK(one_hot(list, 3).to_vector<i64>() == Indices{0, 0, 1, 1, 0, 0, 0, 0, 1});
  CHECK(index_select(x, 0, list.slice(0, 0, 0)).shape() == Shape{0, 3});
  CHECK(values_of(x) == Values{0, 1, 2, 3, 4, 5});

  const Tensor before = x + 0;
  index_add_into(x[1], 0, list, x[1]);
  CHECK(values_of(x) == Values{0, 1, 2, 7, 4, 13});
  CHECK(values_of(before) == Values{0, 1, 2, 3, 4, 5});
}

TEST_CASE("the gradients of indexing count repeats, and skip what was overwritten", "[tensor][indexing]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {3, 4, 2}, 1);
  const Tensor grid = Tensor::from(client, Indices{3, 0, 3, 1, -1, 0, 2, 2, 2, 1, 0, 1}, {2, 3, 2});
  const Tensor list = Tensor::from(client, Indices{2, 0, -2, 1}, {2, 2});
  const Tensor points = Tensor::from(client, Indices{1, 2, 0, 1, 1, 2}, {3, 2});
  check_gradients([&](Inputs in) {
    return concatenate({prim::gather(in[0], 1, grid).flatten(), index_select(in[0], 1, list).flatten(),
                        gather_nd(in[0], points, {.deterministic = true}).flatten()});
  }, {x});
  // The differences are taken without gradients, when only a deterministic assignment keeps the last value.
  check_gradients([&](Inputs in) {
    return prim::scatter(in[0], 1, grid, in[1], {.deterministic = true}) + prim::scatter_add(in[0], 1, grid, in[1]);
  }, {x, uniform_tensor(client, {3, 4, 2}, 2)});
  check_gradients([&](Inputs in) {
    return index_assign(in[0], 1, list, in[1], {.deterministic = true}) + index_add(in[0], 1, list, in[1]);
  }, {x, uniform_tensor(client, {2, 2, 1}, 3)});
  check_gradients([&](Inputs in) {
    Tensor y = scatter_nd_add(in[0], points, in[1]);
    scatter_nd_into(y.flip(0), points, in[1] * in[1], {.deterministic = true});
    return y;
  }, {x, uniform_tensor(client, {3, 2}, 4)});

  const Tensor table = Tensor::zeros(client, {2}, DType::bf16).set_requires_grad();
  sum(index_select(table, 0, Tensor::ones(client, {1024}, DType::i64))).backward();
  CHECK(values_of(table.grad()) == Values{0, 1024});
}

TEST_CASE("masks choose elements", "[tensor][indexing]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3}, DType::f64);
  const Tensor mask = Tensor::from(client, Indices{1, 0, 1}) != 0;
  const Tensor none = Tensor::zeros(client, {3}, DType::boolean);
  CHECK(values_of(masked_fill(x, mask, -1)) == Values{-1, 1, -1, -1, 4, -1});
  CHECK(masked_fill(x.to(DType::i32), mask, 2.0).dtype() == DType::i32);
  CHECK(values_of(masked_select(x, mask)) == Values{0, 2, 3, 5});
  CHECK(values_of(masked_scatter(x, mask, x.transpose() + 10)) == Values{10, 1, 13, 11, 4, 14});
  CHECK(values_of(masked_scatter(x, none, masked_select(x, none))) == values_of(x));
  CHECK(nonzero(x * mask).to_vector<i64>() == Indices{0, 2, 1, 0, 1, 2});
  check_gradients([&](Inputs in) {
    return masked_fill(in[0], mask, in[1][0]) * masked_scatter(in[0], mask, in[1]) + sum(masked_select(in[0], none));
  }, {x, uniform_tensor(client, {5}, 1)});
  check_gradients([&](Inputs in) { return masked_select(in[0], x > 1); }, {x[1]});
}

TEST_CASE("tensors are joined and cut", "[tensor][arrange]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3}, DType::f64);
  const Tensor column = counting_tensor(client, {2, 1}, DType::i64);
  CHECK(values_of(concatenate({x, x.slice(0, 0, 0), x[0].unsqueeze(0)})) == Values{0, 1, 2, 3, 4, 5, 0, 1, 2});
  CHECK(values_of(concatenate({column, -x}, -1)) == Values{0, 0, -1, -2, 1, -3, -4, -5});
  CHECK(concatenate({column, x}, 1).dtype() == DType::f64);
  CHECK(values_of(stack({x[0], x[1]}, -1)) == Values{0, 3, 1, 4, 2, 5});
  CHECK(to_vectors<f64>(split(x, 2, 1)) == std::vector<Values>{{0, 1, 3, 4}, {2, 5}});
  CHECK(to_vectors<f64>(split_with_sizes(x[1], {1, 0, 2})) == std::vector<Values>{{3}, {}, {4, 5}});
  CHECK(to_vectors<f64>(chunk(x.flatten(), 4)) == std::vector<Values>{{0, 1}, {2, 3}, {4, 5}});
  CHECK(to_vectors<f64>(unbind(x, 1)) == std::vector<Values>{{0, 3}, {1, 4}, {2, 5}});
  CHECK(values_of(roll(x, 7, 1)) == Values{2, 0, 1, 5, 3, 4});
  CHECK(values_of(roll(x, -1, 1)) == Values{1, 2, 0, 4, 5, 3});
  CHECK(values_of(roll(x, 2, 0)) == values_of(x));
  check_gradients([](Inputs in) {
    const std::vector<Tensor> parts = split(concatenate({in[0], in[1] * 2, in[0]}, 1), 4, 1);
    return stack({parts[0] * parts[1], roll(parts[0], 1, 1)}, 1);
  }, {x, uniform_tensor(client, {2, 2}, 1)});
}

TEST_CASE("tensors are padded and repeated", "[tensor][arrange]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3}, DType::f64);
  const Tensor counts = Tensor::from(client, Indices{2, 0, 1});
  CHECK(values_of(prim::pad(x, {{1, -1}}, {.value = 9})) == Values{9, 0, 1, 9, 3, 4});
  CHECK(values_of(prim::pad(x, {{-1, 0}, {2, 1}}, {.mode = prim::PadMode::reflect})) == Values{5, 4, 3, 4, 5, 4});
  CHECK(values_of(prim::tile(x[0], {2, 2})) == Values{0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2});
  CHECK(values_of(repeat_interleave(x, 2, 0)) == Values{0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5});
  CHECK(values_of(repeat_interleave(x, counts, 1)) == Values{0, 0, 2, 3, 3, 5});
  using enum prim::PadMode;
  for (const prim::PadMode mode : {constant, edge, reflect, symmetric, wrap})
    check_gradients([&](Inputs in) { return prim::pad(in[0], {{1, 5}, {4, -1}}, {.mode = mode}); }, {x});
  check_gradients([](Inputs in) { return prim::tile(in[0], {2, 3, 2}); }, {x});
  check_gradients([&](Inputs in) { return repeat_interleave(repeat_interleave(in[0], 3, 0), counts, 1); }, {x});
  check_gradients([](Inputs in) { return prim::tile(in[0], {0}); }, {x});
}

TEST_CASE("matrices have triangles and diagonals", "[tensor][arrange]") {
  const ComputeClient client = each_device();
  const Tensor x = (counting_tensor(client, {3, 4}, DType::f64) + 1).evaluate();
  CHECK(values_of(tril(x)) == Values{1, 0, 0, 0, 5, 6, 0, 0, 9, 10, 11, 0});
  CHECK(values_of(triu(x, 2)) == Values{0, 0, 3, 4, 0, 0, 0, 8, 0, 0, 0, 0});
  CHECK(tril(x > 0).dtype() == DType::boolean);
  CHECK(fused_in([&] { (tril(x * 2) + 1).evaluate(); }).size() == 1);
  CHECK(values_of(diagonal(x, 1)) == Values{2, 7, 12});
  CHECK(values_of(diagonal(x * 2, -1)) == Values{10, 20});
  CHECK(values_of(diagonal(x.flip(1), 1, 1, 0)) == Values{8, 11});
  CHECK(diagonal(x, 9).shape() == Shape{0});
  CHECK(values_of(diag_embed(x[0].slice(0, 0, 2), -1)) == Values{0, 0, 0, 1, 0, 0, 0, 2, 0});
  CHECK(values_of(eye(client, 2)) == Values{1, 0, 0, 1});
  check_gradients([](Inputs in) {
    Tensor y = triu(in[0], -1) * in[0];
    diagonal(y, 1) *= diagonal(in[0]);
    return y + diag_embed(diagonal(in[0], -1), 2).slice(0, 0, 3);
  }, {x});
  diagonal(x).fill(0);
  CHECK(values_of(x[1]) == Values{5, 0, 7, 8});
}

TEST_CASE("bad indexing and arranging is refused, with nothing changed", "[tensor][indexing][arrange]") {
  const ComputeClient client = each_device();
  const Tensor x = counting_tensor(client, {2, 3}, DType::f64);
  const Tensor list = Tensor::from(client, Indices{2, 0, -1});
  const Tensor elsewhere = list.to(ComputeClient::open("cpu").new_stream());
  CHECK_FAILS(index_select(x, 1, elsewhere), ArgumentError, "index_select", "to(client)");
  CHECK_FAILS(index_select(x, 2, list), ArgumentError, "index_select", "f64[2, 3]");
  CHECK_FAILS(prim::gather(x, 1, x), ArgumentError, "gather", "must hold integers");
  CHECK_FAILS(index_add_into(x, 1, list, x.transpose()), ArgumentError, "index_add", "broadcast");
  CHECK_FAILS(index_assign(list, 0, list, x[0]), ArgumentError, "i64[3] cannot hold f64[3]");
  CHECK_FAILS(index_assign(list, 0, list, 0.5), ArgumentError, "index_assign", "0.5");
  CHECK_FAILS(index_add_into(x.detach().set_requires_grad(), 1, list, 1), ArgumentError, "leaf");
  CHECK_FAILS(masked_fill(x, list, 0), ArgumentError, "masked_fill", "not of bool");
  CHECK_FAILS(masked_fill(x[0], x > 0, 0), ArgumentError, "cannot broadcast bool[2, 3] to f64[3]");
  CHECK_FAILS(masked_scatter(x, x > 0, x.slice(0, 0, 0)), ArgumentError, "has no elements");
  CHECK_FAILS(concatenate({}), ArgumentError, "at least one");
  CHECK_FAILS(concatenate({x, list}), ArgumentError, "cannot join f64[2, 3] and i64[3]");
  CHECK_FAILS(stack({x, x.transpose()}), ArgumentError, "stack", "differ");
  CHECK_FAILS(split(x, -1), ArgumentError, "split", "-1");
  CHECK_FAILS(split_with_sizes(x, {1, 2}), ArgumentError, "[1, 2] do not add up");
  CHECK_FAILS(prim::pad(x, {{-2, -2}}), ArgumentError, "pad", "cuts off");
  CHECK_FAILS(repeat_interleave(x, list, 1), ArgumentError, "a count is -1");
  CHECK_FAILS(tril(list), ArgumentError, "tril", "fewer than two axes");
  CHECK_FAILS(diagonal(x, 0, 1, -1), ArgumentError, "named twice");
  CHECK_FAILS(values_of(index_select(x, 0, list)), AssertionError, "index");
  CHECK_FAILS(values_of(masked_scatter(x, x > 0, x[0])), AssertionError, "index");
  CHECK(values_of(x) == Values{0, 1, 2, 3, 4, 5});
}

}  // namespace
}  // namespace ruda::test

// A program with `using namespace ruda` can still give these names to its own kernels.
using namespace ruda;
namespace {
enum KernelName : u8 { add, blur, transpose, map, scan, histogram, gather, scatter, scatter_add, sort, pad };
static_assert(std::array{add, blur, transpose, map, scan, histogram, gather, scatter, scatter_add, sort, pad}.size() ==
              11);
}  // namespace
