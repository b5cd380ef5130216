// Scans, segments, sorts and counts.
#include <ruda/ir/error.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;
using Indices = std::vector<i64>;

constexpr f64 infinity = std::numeric_limits<f64>::infinity();
constexpr f64 no_number = std::numeric_limits<f64>::quiet_NaN();

TEST_CASE("scans give running results", "[tensor][scans]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Values{2, 1, 3, 3, -1, 4});
  const Tensor offsets = Tensor::from(client, Indices{0, 2, 2, 6});
  CHECK(values_of(cumsum(x, 0)) == Values{2, 3, 6, 9, 8, 12});
  CHECK(values_of(cumsum(x, 0, {.reverse = true, .exclusive = true, .segments = offsets})) == Values{1, 0, 6, 3, 4, 0});
  CHECK(values_of(cumprod(x, -1)) == Values{2, 2, 6, 18, -18, -72});
  CHECK(cumsum(x > 1, 0).to_vector<i64>() == Indices{1, 1, 2, 3, 3, 4});
  CHECK(cumsum(x > 1, 0).dtype() == DType::i64);
  const Tensor large = Tensor::from(client, Values{-infinity, 1000, 1000});
  check_near(values_of(logcumsumexp(large, 0)), {-infinity, 1000, 1000 + std::log(2)}, 1e-12);

  const auto [highest, places] = cummax(x, 0);
  CHECK(values_of(highest) == Values{2, 2, 3, 3, 3, 4});
  CHECK(places.to_vector<i64>() == Indices{0, 0, 2, 3, 3, 5});
  CHECK(cummin(x, 0, {.reverse = true, .segments = offsets}).indices.to_vector<i64>() == Indices{1, 1, 4, 4, 4, 5});
  const IndexedValues spoiled = cummax(Tensor::from(client, Values{1, no_number, 2}), 0);
  check_near(values_of(spoiled.values), {1, no_number, no_number}, 0);
  CHECK(spoiled.indices.to_vector<i64>() == Indices{0, 1, 1});
  CHECK(cummax(x.slice(0, 0, 0), 0).indices.shape() == Shape{0});

  CHECK_FAILS(cumsum(x, 1), ArgumentError, "cumsum", "f64[6] has no axis 1");
  CHECK_FAILS(cumprod(x, 0, {.segments = x}), ArgumentError, "cumprod", "the offsets are f64[6]");
  CHECK_FAILS(cummin(x, 0, {.exclusive = true}), ArgumentError, "cummin", "exclusive");
  CHECK_FAILS(logcumsumexp(complex_from(x, x), 0), ArgumentError, "is not real");
}

TEST_CASE("scans have gradients, also at zeros and infinities", "[tensor][scans]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {7}, 1);
  const Tensor zeros = Tensor::from(client, Values{2, 0, 3, 1.5, 0, -1, 0});
  const Tensor offsets = Tensor::from(client, Indices{0, 3, 3, 7});
  for (const CumulativeOptions& options :
       {CumulativeOptions{}, {.reverse = true, .exclusive = true, .segments = offsets}}) {
    check_gradients([&](Inputs in) { return cumsum(in[0], 0, options); }, {x});
    check_gradients([&](Inputs in) { return cumprod(in[0], 0, options) + cumprod(in[1], 0, options); }, {x, zeros});
    check_gradients([&](Inputs in) { return exp(logcumsumexp(in[0] + log(abs(zeros.flip(0))), 0, options)); }, {x});
    const CumulativeOptions inclusive{options.reverse, false, options.segments};
    check_gradients([&](Inputs in) { return (options.reverse ? cummin : cummax)(in[0], 0, inclusive).values; }, {x});
  }
  check_gradients([](Inputs in) { return cumprod(in[0], 0); }, {uniform_tensor(client, {4, 3}, 2, DType::complex128)});
}

TEST_CASE("segments are reduced", "[tensor][scans]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Values{2, 0, 3, 3, -1, 3});
  const Tensor offsets = Tensor::from(client, std::vector<i32>{0, 2, 2, 6});
  CHECK(values_of(segment_sum(x, offsets)) == Values{2, 0, 8});
  CHECK(values_of(segment_product(x, offsets)) == Values{0, 1, -27});
  check_near(values_of(segment_mean(x, offsets)), {1, no_number, 2}, 0);
  CHECK(values_of(segment_min(x, offsets)) == Values{0, infinity, -1});
  CHECK(values_of(segment_max(x, offsets)) == Values{2, -infinity, 3});
  check_gradients([&](Inputs in) { return segment_product(in[0], offsets); }, {x});
  const Tensor leaf = x.detach().set_requires_grad();
  segment_max(leaf, offsets).backward(Tensor::full(client, {3}, 6, DType::f64));
  CHECK(values_of(leaf.grad()) == Values{6, 0, 2, 2, 0, 2});

  const Tensor full = Tensor::from(client, Indices{0, 1, 5});
  for (const auto reduce : {segment_sum, segment_mean, segment_min})
    check_gradients([&](Inputs in) { return reduce(in[0], full, 1); }, {uniform_tensor(client, {2, 5, 3}, 1)});
  CHECK_FAILS(segment_sum(x, offsets.slice(0, 0, 0)), ArgumentError, "segment_sum", "i32[0]");
  CHECK_FAILS(values_of(segment_sum(x, offsets.slice(0, 0, 3))), AssertionError, "offset");
}

TEST_CASE("tensors are sorted", "[tensor][sorting]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Values{3, no_number, 1, 3, 0, 2, 2, -1}, {2, 4});
  const auto [values, indices] = prim::sort(x);
  check_near(values_of(values), {1, 3, 3, no_number, -1, 0, 2, 2}, 0);
  CHECK(indices.to_vector<i64>() == Indices{2, 0, 3, 1, 3, 0, 1, 2});
  CHECK(argsort(x, -1, /*descending=*/true).to_vector<i64>() == Indices{1, 0, 3, 2, 1, 2, 0, 3});
  CHECK(top_k(x, 2, -1, /*largest=*/false).indices.to_vector<i64>() == Indices{2, 0, 3, 0});
  const Tensor offsets = Tensor::from(client, Indices{0, 3, 8});
  CHECK(segment_sort(x.flatten(), offsets).indices.to_vector<i64>() == Indices{2, 0, 1, 7, 4, 5, 6, 3});

  const Tensor y = uniform_tensor(client, {2, 4}, 1);
  check_gradients([&](Inputs in) {
    return prim::sort(in[0], 0).values * segment_sort(in[0].flatten(), offsets).values.reshape({2, 4});
  }, {y});
  check_gradients([](Inputs in) { return top_k(in[0], 2).values; }, {y});
  CHECK_FAILS(top_k(x, 5), ArgumentError, "top_k", "f64[2, 4]");
  CHECK_FAILS(top_k(x, -1), ArgumentError, "k is -1");
  CHECK_FAILS(prim::sort(complex_from(x, x)), ArgumentError, "sort", "no order");
}

TEST_CASE("elements are counted and found", "[tensor][sorting]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Indices{3, 3, 1, 0, 3, 1}, {2, 3});
  const auto lists = [](const UniqueValues& found) {
    return to_vectors<i64>({found.values, found.counts, found.inverse});
  };
  CHECK(lists(unique(x, true)) == std::vector<Indices>{{0, 1, 3}, {1, 2, 3}, {2, 2, 1, 0, 2, 1}});
  CHECK(lists(unique(x.slice(0, 0, 0), true)) == std::vector<Indices>(3));
  CHECK(lists(unique_consecutive(x, true)) ==
        std::vector<Indices>{{3, 1, 0, 3, 1}, {2, 1, 1, 1, 1}, {0, 0, 1, 2, 3, 4}});
  CHECK(unique(x).values.to_vector<i64>() == Indices{0, 1, 3});
  CHECK(unique(x, true).inverse.shape() == x.shape());
  CHECK(bincount(x, 5).to_vector<i64>() == Indices{1, 2, 0, 3, 0});
  CHECK(prim::histogram(x, 2, 0, 3).to_vector<i64>() == Indices{3, 3});
  const Tensor edges = Tensor::from(client, Values{0.5, 1, 2.5});
  CHECK(prim::histogram(x, edges).to_vector<i64>() == Indices{0, 2});
  CHECK(search_sorted(edges, x).to_vector<i64>() == Indices{3, 3, 1, 0, 3, 1});
  CHECK(search_sorted(edges, x, /*right=*/true).to_vector<i64>() == Indices{3, 3, 2, 0, 3, 2});
}

TEST_CASE("a step of library ops is the same unfused, checkpointed and replayed", "[tensor][scans][sorting]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {131, 37}, 1).transpose().set_requires_grad();
  const Tensor offsets = Tensor::from(client, Indices{0, 1, 1, 30, 37});
  const TensorFunction function = [&](Inputs in) {
    const auto [best, places] = top_k(cumsum(in[0], 1) * 0.1, 12);
    const Tensor mixed = prim::scatter(triu(in[0], -5), 1, places, tanh(best));
    const Tensor padded = prim::pad(segment_sum(mixed, offsets), {{4, 0}}, {.mode = prim::PadMode::wrap});
    return einsum("ij,kj", concatenate({padded, -padded}), abs(fft::fft(padded + 1)) * 0.01);
  };
  check_gradients(function, {x});

  x.set_grad(Tensor::zeros(client, x.shape(), x.dtype()));
  const auto gradient_after = [&](const std::function<void()>& step) {
    x.grad().fill(0);
    step();
    return values_of(x.grad());
  };
  const auto step = [&] { vector_norm(function({x})).backward(); };
  const Graph graph = client.capture(step);
  x.detach().copy_from(uniform_tensor(client, x.shape(), 2));
  const Values wanted = gradient_after(step);
  check_near(gradient_after([&] { graph.replay(); }), wanted, 1e-10);
  check_near(gradient_after([&] { vector_norm(checkpoint(function, {x})).backward(); }), wanted, 1e-10);
  const WithoutFusion without_fusion;
  check_near(gradient_after(step), wanted, 1e-10);
}

}  // namespace
}  // namespace ruda::test
