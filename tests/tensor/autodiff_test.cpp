#include <ruda/ruda.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;

TEST_CASE("gradients accumulate in leaves, and stop where they are told to", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const Tensor a = counting_tensor(client, {2}).set_requires_grad();
  const Tensor b = Tensor::ones(client, {2}, DType::bf16).set_requires_grad();
  const Tensor c = Tensor::ones(client, {2}).set_requires_grad();
  CHECK_FALSE(a.grad().is_defined());
  const Tensor seed = Tensor::ones(client, {2});
  (a + c).backward(seed);
  const Tensor loss = sum(a * a.detach() * b);
  loss.backward({}, true);
  loss.backward();
  CHECK(to_vectors<f64>({a.grad(), b.grad(), c.grad(), seed}) == std::vector<Values>{{1, 3}, {0, 2}, {1, 1}, {1, 1}});
  CHECK(b.grad().dtype() == DType::bf16);
  CHECK_FAILS(loss.backward(), ArgumentError, "an earlier backward has freed sum");
  CHECK_FALSE((a > 0).requires_grad());
  CHECK_FAILS(a += 1, ArgumentError, "leaf", "NoGrad");
  CHECK_FAILS(a[0].fill(1), ArgumentError, "leaf", "NoGrad");
  CHECK_FAILS((a * 2).backward(), ArgumentError, "f32[2] is not one real number");
  CHECK_FAILS((a * 2).set_requires_grad(false), ArgumentError, "has a history");
  CHECK_FAILS(Tensor::arange(client, 2).set_requires_grad(), ArgumentError, "i64[2]");
  const NoGrad no_history;
  CHECK_FALSE(a[0].requires_grad());
  CHECK_FAILS(sum(a).backward(), ArgumentError, "does not come from any tensor that requires a gradient");
}

TEST_CASE("gradients flow through views, copies and updates in place", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {4, 6}, 1);
  const Tensor y = uniform_tensor(client, {6}, 2);
  const std::vector<TensorFunction> functions{
      [](Inputs in) { return in[0].flip(0).transpose().reshape({3, 8}) * in[1][2]; }, [](Inputs in) {
    return in[0].slice(1, 0, 2) * in[0].slice(1, 2, 4) + in[0].slice(1, 4, 6) * in[1].slice(0, 1, 6, 3);
  }, [](Inputs in) {
    return in[0].slice(0, 0, 3) * in[0].slice(0, 1, 4) + in[1].expand({2, 3, 6}).flip(2) + sum(in[1].slice(0, 0, 0));
  }, [](Inputs in) {
    Tensor total = in[1][0];
    for (int i = 0; i < 12; ++i) total = total * in[0][i % 4][i % 6] + 1;
    return total;
  }, [](Inputs in) {
    Tensor whole = in[0] * 2;
    const Tensor row = whole[1];
    whole *= in[1];
    whole.transpose().slice(0, 1, 3) /= (in[1].slice(0, 0, 4) + 3);
    whole[3].fill(5);
    return whole * row;
  }, [](Inputs in) {
    const Tensor out = Tensor::zeros(in[0].client(), {2, 6}, DType::f64);
    out[1].copy_from(exp(in[1]));
    out += in[0][0];
    return out.to(in[0].client().new_stream()).clone();
  }};
  for (usize i = 0; i < functions.size(); ++i) {
    INFO("function " << i);
    check_gradients(functions[i], {x, y});
    // Leaves need not be dense.
    if (i % 2 == 0)
      check_gradients(functions[i], {uniform_tensor(client, {12, 4}, 3).slice(0, 1, 12, 2).transpose(), y.flip(0)});
  }
}

TEST_CASE("a saved value that has changed is an error, which leaves the gradients alone", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const Kernel clear{"clear", [](Array<f32>& out) { out[0] = 0; }};
  const Tensor w = Tensor::ones(client, {2}).set_requires_grad();
  for (const bool by_kernel : {false, true}) {
    const Tensor x = counting_tensor(client, {2});
    const Tensor unharmed = sum(w + x);
    const Tensor loss = sum(w * x) + sum(w);
    by_kernel ? clear.launch(client, {}, x) : static_cast<void>(x[1].fill(3));
    CHECK_FAILS(loss.backward(), ArgumentError, "multiply saved f32[2]", "changed in place");
    CHECK_FALSE(w.grad().is_defined());
    unharmed.backward();
    w.clear_grad();
  }
}

TEST_CASE("a user's kernel becomes an op with its own gradient", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const Kernel cube{
      "cube", [](const View<f64>& x, Array<f64>& out) { out[UNIT_POS] = x(UNIT_POS) * x(UNIT_POS) * x(UNIT_POS); }};
  const auto op = [&](Inputs in) {
    const Tensor out = Tensor::empty(client, in[0].shape(), DType::f64);
    cube.launch(client, {.units = out.element_count()}, in[0], out);
    return with_gradient("cube", out, in, in, [](const Backward& backward) {
      return std::vector{backward.gradient() * 3 * pow(backward.saved[0], 2)};
    });
  };
  check_gradients([&](Inputs in) { return op({in[0] + 1}); }, {uniform_tensor(client, {5}, 1)});

  const Tensor x = Tensor::ones(client, {3}).set_requires_grad();
  const auto wrong = [](const Backward& backward) { return std::vector{backward.gradient().slice(0, 0, 2)}; };
  CHECK_FAILS(sum(with_gradient("short", x, {x}, {}, wrong)).backward(), ArgumentError, "short gave f32[2]", "[3]");
}

TEST_CASE("the backward pass is fused, and frees saved values as it goes", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const Tensor w = uniform_tensor(client, {16, 16}, 1, DType::f32).set_requires_grad();
  const Tensor x = uniform_tensor(client, {256, 16}, 2, DType::f32);
  const usize bytes = x.element_count() * sizeof(f32);
  const auto used = [&] { return client.sync(), client.memory_usage().used_bytes; };
  const usize before = used();
  usize at_first_layer = 0;
  const auto forward = [&](bool recomputes) {
    Tensor h = with_gradient("probe", linear(x, w), {w}, {}, [&](const Backward&) {
      at_first_layer = used();
      return std::vector<Tensor>(1);
    });
    const auto layers = [&](Inputs in) { return tanh(linear(tanh(linear(tanh(linear(in[0], w)), w)), w)); };
    for (int i = 0; i < 3; ++i) h = recomputes ? checkpoint(layers, {h}) : layers({h});
    return Tensor(sum(h).evaluate());
  };
  Tensor loss = forward(false);
  CHECK(used() - before >= 17 * bytes);
  const std::vector groups = fused_in([&] { loss.backward(); });
  CHECK(std::ranges::count(groups, "matmul(matmul, tanh_backward): 1 in, 1 out") == 8);
  CHECK(groups.size() == 18);
  CHECK(at_first_layer - before <= 2 * bytes);
  const Values plain = values_of(w.grad());

  w.clear_grad();
  loss = forward(true);
  CHECK(used() - before <= 6 * bytes);
  loss.backward();
  CHECK(values_of(w.grad()) == plain);
}

TEST_CASE("checkpoints nest, follow what they capture, and notice changes", "[tensor][autodiff]") {
  const ComputeClient client = each_device();
  const std::vector inputs{uniform_tensor(client, {3}, 1), uniform_tensor(client, {3}, 2)};
  check_gradients([](Inputs in) {
    const Tensor captured = in[1] * in[1];
    const auto inner = [=](Inputs x) { return tanh(x[0] * captured); };
    return checkpoint([=](Inputs x) { return exp(checkpoint(inner, {x[0] * x[0]})); }, {in[0]}) * captured;
  }, inputs);

  const Tensor x = inputs[0].set_requires_grad();
  const Tensor loss = sum(checkpoint([&](Inputs in) { return in[0] * inputs[1]; }, {x}));
  inputs[1] += 1;
  CHECK_FAILS(loss.backward(), ArgumentError, "multiply saved f64[3]");
}

TEST_CASE("a history of 100,000 ops neither overflows the stack when it is followed nor when it is dropped",
          "[tensor][autodiff]") {
  const Tensor x = Tensor::ones(each_device(), {2}).set_requires_grad();
  for (const bool is_followed : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < 50000; ++i) y = y * -1 + 1;
    if (is_followed) sum(y * 3).backward();
  }
  CHECK(values_of(x.grad()) == Values{3, 3});
}

}  // namespace
}  // namespace ruda::test
