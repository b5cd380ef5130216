#include <ruda/ir/error.hpp>
#include <ruda/tensor/nn.hpp>

#include "tensor/nn_checks.hpp"

namespace ruda::test::networks {
namespace {

using nn::Activation;

TEST_CASE("each activation has PyTorch's values and a gradient", "[tensor][nn]") {
  const ComputeClient client = each_device();
  struct Case {
    Tensor (*op)(Tensor);
    f64 (*wanted)(f64);
  };
  using std::clamp, std::exp, std::expm1, std::log1p, std::tanh;
  const std::vector<Case> cases{
      {nn::relu, [](f64 x) { return std::max(x, 0.0); }},
      {nn::relu6, [](f64 x) { return clamp(x, 0.0, 6.0); }},
      {nn::squared_relu, [](f64 x) { return x > 0 ? x * x : 0; }},
      {[](Tensor x) { return nn::leaky_relu(std::move(x)); }, [](f64 x) { return x > 0 ? x : 0.01 * x; }},
      {[](Tensor x) { return nn::elu(std::move(x), 2); }, [](f64 x) { return x > 0 ? x : 2 * expm1(x); }},
      {[](Tensor x) { return nn::celu(std::move(x), 2); }, [](f64 x) { return x > 0 ? x : 2 * expm1(x / 2); }},
      {nn::selu, [](f64 x) { return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * expm1(x)); }},
      {nn::gelu, [](f64 x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
      {nn::gelu_tanh, [](f64 x) { return x * (1 + tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2; }},
      {nn::silu, [](f64 x) { return x / (1 + exp(-x)); }},
      {nn::mish, [](f64 x) { return x * tanh(log1p(exp(x))); }},
      {nn::log_sigmoid, [](f64 x) { return -log1p(exp(-x)); }},
      {nn::hard_sigmoid, [](f64 x) { return clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {nn::hard_swish, [](f64 x) { return x * clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {[](Tensor x) { return nn::softplus(std::move(x), 2); }, [](f64 x) { return log1p(exp(2 * x)) / 2; }},
      {nn::softsign, [](f64 x) { return x / (1 + std::abs(x)); }}};
  const Tensor x = uniform_tensor(client, {37}, 1, DType::f64, -8, 8);
  for (usize i = 0; i < cases.size(); ++i) {
    INFO("activation " << i);
    Values wanted = values_of(x);
    std::ranges::transform(wanted, wanted.begin(), cases[i].wanted);
    check_near(values_of(cases[i].op(x)), wanted, 1e-10);
    check_gradients([&](Inputs in) { return cases[i].op(in[0]); }, {x});
  }
  CHECK_FAILS(nn::celu(x, 0), ArgumentError, "celu", "not 0");
  CHECK_FAILS(nn::activate(x, {Activation::gelu, 2}), ArgumentError, "gelu", "no parameter");
}

TEST_CASE("gated units and learnt slopes have gradients for both operands", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {2, 3, 4}, 1);
  const Tensor slopes = uniform_tensor(client, {3}, 2);
  check_same(nn::glu(x), x.slice(2, 0, 2) * sigmoid(x.slice(2, 2, 4)));
  check_same(nn::prelu(x, slopes), where(x > 0, x, x * slopes.unsqueeze(1)));
  check_gradients([](Inputs in) { return nn::glu(in[0], 0, {Activation::elu, 0.5}); }, {x});
  check_gradients([](Inputs in) { return nn::prelu(in[0], in[1]); }, {x, slopes});
  CHECK(nn::prelu(x.to(DType::bf16), slopes).dtype() == DType::bf16);
  CHECK_FAILS(nn::glu(x, 1), ArgumentError, "glu", "axis 1 of f64[2, 3, 4]");
  CHECK_FAILS(nn::prelu(x, slopes.slice(0, 0, 2)), ArgumentError, "prelu", "f64[2]");
}

TEST_CASE("an activation is the epilogue of a product, and so is its gradient", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {2, 9, 16}, 1, DType::bf16);
  const Tensor w = uniform_tensor(client, {16, 16}, 2, DType::bf16).set_requires_grad();
  const Tensor bias = uniform_tensor(client, {16}, 3, DType::bf16);
  Tensor y;
  const auto through = [&](Tensor (*activation)(Tensor)) {
    return fused_in([&] {
      Tensor hidden = linear(x, w, bias);
      hidden = activation(std::move(hidden));
      y = linear(hidden, w).evaluate();
    }).at(0);
  };
  CHECK(through(nn::relu) == "matmul(matmul, add, copy, relu): 1 in, 1 out");
  CHECK(through(nn::gelu_tanh) == "matmul(matmul, add, copy, gelu_tanh): 1 in, 2 out");
  const std::vector groups = fused_in([&] { y.backward(x); });
  CHECK_THAT(groups, Catch::VectorContains<std::string>("matmul(matmul, gelu_tanh_backward): 1 in, 1 out"));
}

Tensor standardized(const Tensor& x, const prim::Axes& axes) {
  return (x - mean(x, axes, true)) * rsqrt(variance(x, axes, true, 0) + 1e-5);
}

TEST_CASE("the norms agree with plain ops, and have gradients", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {3, 4, 5}, 1);
  const Tensor w = uniform_tensor(client, {4, 5}, 2);
  const Tensor b = uniform_tensor(client, {4, 5}, 3);
  const auto per_channel = [](const Tensor& normed, Inputs in) {
    return normed * in[1].slice(1, 0, 1) + in[2].slice(1, 0, 1);
  };
  const std::vector<std::pair<TensorFunction, TensorFunction>> cases{
      {[](Inputs in) { return nn::layer_norm(in[0], in[1], in[2]); },
       [](Inputs in) { return standardized(in[0], {1, 2}) * in[1] + in[2]; }},
      {[](Inputs in) { return nn::rms_norm(in[0], in[1][0], {.epsilon = 0.1}) + in[2]; },
       [](Inputs in) { return in[0] * rsqrt(mean(in[0] * in[0], -1, true) + 0.1) * in[1][0] + in[2]; }},
      {[](Inputs in) { return nn::batch_norm(in[0], in[1].select(1, 0), in[2].select(1, 0)); },
       [&](Inputs in) { return per_channel(standardized(in[0], {0, 2}), in); }},
      {[](Inputs in) { return nn::group_norm(in[0], 2, in[1].select(1, 0), in[2].select(1, 0)); },
       [&](Inputs in) { return per_channel(standardized(in[0].reshape({3, 2, 10}), 2).reshape({3, 4, 5}), in); }},
      {[](Inputs in) { return nn::instance_norm(in[0], in[1].select(1, 0), in[2].select(1, 0)); },
       [&](Inputs in) { return per_channel(standardized(in[0], 2), in); }}};
  for (usize i = 0; i < cases.size(); ++i) {
    INFO("norm " << i);
    check_same(cases[i].first({x, w, b}), cases[i].second({x, w, b}));
    check_gradients(cases[i].first, {x, w, b});
  }
  CHECK_FAILS(nn::layer_norm(x, w.select(1, 0)), ArgumentError, "layer_norm", "f64[4]", "[5]");
  CHECK_FAILS(nn::layer_norm(x, w.to(client.new_stream())), ArgumentError, "layer_norm", "two streams");
}

TEST_CASE("a residual stream passes through norms with no kernel of its own", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const std::vector inputs{uniform_tensor(client, {3, 6}, 1), uniform_tensor(client, {3, 6}, 2),
                           uniform_tensor(client, {6}, 3)};
  const auto blocks = [](Inputs in) {
    const auto [first, stream] = nn::layer_norm_with_sum(in[0], in[2], {}, {.residual = in[1]});
    return nn::rms_norm_with_sum(first, {}, {.residual = stream}).output;
  };
  const Tensor joined = inputs[0] + inputs[1];
  check_same(blocks(inputs), nn::rms_norm(standardized(joined, 1) * inputs[2] + joined));
  check_gradients(blocks, inputs);
  check_gradients([](Inputs in) { return nn::layer_norm_with_sum(in[0], in[2], {}, {.residual = in[1]}).sum; }, inputs);

  // The stream and the weight stay in `f32`, and the blocks have `bf16`.
  const std::vector mixed{inputs[0].to(DType::bf16).evaluate(), inputs[1].to(DType::f32).evaluate(),
                          inputs[2].to(DType::f32).evaluate()};
  for (usize i = 0; i < inputs.size(); ++i) {
    inputs[i].set_requires_grad();
    mixed[i].set_requires_grad();
  }
  blocks(inputs).backward(joined);
  const Tensor given = joined.to(DType::bf16).evaluate();
  CHECK(fused_in([&] { blocks(mixed).backward(given); }).empty());
  for (usize i = 0; i < inputs.size(); ++i) check_same(mixed[i].grad(), inputs[i].grad(), 0.05);
  CHECK(nn::layer_norm(mixed[1], {}, {}, {.output = DType::bf16}).dtype() == DType::bf16);
}

TEST_CASE("a batch norm updates its running statistics once, or uses them", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {7, 3}, 1).set_requires_grad();
  nn::RunningStatistics running{Tensor::zeros(client, {3}, DType::f64), Tensor::ones(client, {3}, DType::f64)};
  const Tensor before = running.variance * 2;
  sum(checkpoint([&](Inputs in) { return nn::batch_norm(in[0], {}, {}, {.running = running}); }, {x})).backward();
  check_same(running.mean, 0.1 * mean(x, 0));
  check_same(running.variance, 0.9 + 0.1 * variance(x, 0));
  CHECK(values_of(before) == Values{2, 2, 2});

  running.frozen = true;
  const auto frozen = [&](Inputs in) { return nn::batch_norm(in[0], {}, {}, {.running = running}); };
  check_same(frozen({x}), (x - running.mean) * rsqrt(running.variance + 1e-5));
  check_gradients(frozen, {x});
  running.mean.set_requires_grad();
  CHECK_FAILS(frozen({x}), ArgumentError, "batch_norm", "no gradient for the running mean");
}

TEST_CASE("cross-entropy takes labels or probabilities, and has gradients", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor logits = uniform_tensor(client, {4, 5}, 1, DType::f64, -3, 3);
  const Tensor labels = Tensor::from(client, std::vector<i64>{3, 0, 4, 3});
  const Tensor one_hot = (labels.unsqueeze(1) == Tensor::arange(client, 5)).to(DType::f64);
  const Tensor weights = uniform_tensor(client, {5}, 2, DType::f64, 0.5, 2);
  const Tensor losses = -sum(one_hot * (logits - logsumexp(logits, 1, true)), 1);
  check_same(nn::cross_entropy(logits, labels), mean(losses));
  check_same(nn::cross_entropy(logits, one_hot), mean(losses));
  check_same(nn::cross_entropy(logits, labels, {.ignored_label = 3, .scale = 4}), 2 * (losses[1] + losses[2]));
  for (const auto reduction : {nn::LossReduction::sum, nn::LossReduction::none}) {
    const nn::CrossEntropyOptions options{.reduction = reduction, .weights = weights, .smoothing = 0.1, .scale = 0.5};
    check_same(nn::cross_entropy(logits, labels, options), nn::cross_entropy(logits, one_hot, options));
    check_gradients([&](Inputs in) { return nn::cross_entropy(in[0] * 2, labels, options); }, {logits});
  }
  check_gradients([](Inputs in) { return nn::cross_entropy(in[0], in[1], {.axis = 0}); }, {logits, one_hot});

  CHECK_FAILS(nn::cross_entropy(logits, labels.to(DType::f32)), ArgumentError, "probabilities", "f32[4]");
  CHECK_FAILS(values_of(nn::cross_entropy(logits, labels + 1)), AssertionError, "5 classes");
  weights.set_requires_grad();
  CHECK_FAILS(nn::cross_entropy(logits, labels, {.weights = weights}), ArgumentError, "no gradient for the weights");
}

TEST_CASE("the gradient of cross-entropy takes the place of logits that nothing else holds", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {2, 32, 8}, 1, DType::f32);
  const Tensor w = uniform_tensor(client, {512, 8}, 2, DType::f32).set_requires_grad();
  const Tensor labels = counting_tensor(client, {2, 32}, DType::i32);
  const auto loss_of = [&](Tensor logits) { return nn::cross_entropy(std::move(logits), labels, {.axis = -1}); };

  const Tensor held = linear(x, w);
  loss_of(held).backward();
  check_same(held, linear(x, w), 0);
  const Tensor wanted = w.grad();
  w.clear_grad();

  // A graph keeps all that was allocated in it.
  const auto used = [&] { return client.sync(), client.memory_usage().used_bytes; };
  const usize before = used();
  std::vector<std::string> groups;
  const Graph step = client.capture([&] { groups = fused_in([&] { loss_of(linear(x, w)).backward(); }); });
  CHECK(used() - before < held.element_count() * sizeof(f32) * 3 / 2);
  CHECK(groups == std::vector<std::string>(2, "matmul(matmul): 0 in, 1 out"));
  for (int i = 0; i < 2; ++i) step.replay();
  check_same(w.grad(), wanted, 0);

  w.clear_grad();
  const Tensor loss = checkpoint([&](Inputs in) { return loss_of(linear(x, in[0])); }, {w});
  loss.backward({}, true);
  (loss * 2).backward();
  check_same(w.grad(), wanted * 3, 1e-6);
}

TEST_CASE("a scaled loss keeps the small gradients of f16 logits", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor logits = Tensor::from(client, Values{0, -20}).to(DType::f16).set_requires_grad();
  (nn::cross_entropy(logits, Tensor::zeros(client, {}, DType::i64)) * 0x1p15).backward();
  CHECK(logits.grad()[1].item<f64>() == Approx(std::exp(-20) * 0x1p15).epsilon(1e-2));
}

TEST_CASE("dropout's gradient has the same mask, and each call and replay another", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Generator random(1);
  const Tensor x = Tensor::ones(client, {40, 50}).evaluate().set_requires_grad();
  Tensor y;
  const auto step = [&] {
    x.clear_grad();
    y = nn::dropout(x, 0.75, {.generator = random});
    sum(y).backward();
  };
  const Graph graph = client.capture(step);
  std::set<Values> seen;
  for (int i = 0; i < 4; ++i) {
    i < 2 ? graph.replay() : step();
    const Values kept = *seen.insert(values_of(y)).first;
    CHECK(values_of(x.grad()) == kept);
    CHECK(std::ranges::count(kept, 4) + std::ranges::count(kept, 0) == 2000);
    CHECK(std::ranges::count(kept, 4) == Approx(500).margin(80));
  }
  CHECK(seen.size() == 4);

  const Generator::State state = random.state();
  CHECK(values_of(nn::dropout(x, 0, {.generator = random})) == values_of(x));
  CHECK_FAILS(nn::dropout(x, 1.5, {.generator = random}), ArgumentError, "dropout", "1.5");
  CHECK(random.state() == state);
  const Tensor rows = nn::dropout(x, 0.5, {.shared_axes = {1}});
  check_same(rows, rows.slice(1, 0, 1).expand(x.shape()));
  check_gradients([](Inputs in) { return nn::dropout(in[0].transpose(), 0.3, {.generator = Generator(2)}); },
                  {uniform_tensor(client, {5, 7}, 1)});
}

TEST_CASE("an embedding's gradient adds up repeated rows, but not the padding", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor table = counting_tensor(client, {3, 2}, DType::f64);
  const Tensor indices = Tensor::from(client, std::vector<i32>{2, 0, 2, 1}, {2, 2});
  CHECK(values_of(nn::embedding(indices, table)) == Values{4, 5, 0, 1, 4, 5, 2, 3});
  check_gradients([&](Inputs in) { return nn::embedding(indices, in[0]); }, {table});
  sum(nn::embedding(indices, table.set_requires_grad(), {.padding_index = -2})).backward();
  CHECK(values_of(table.grad()) == Values{1, 1, 0, 0, 2, 2});
  CHECK_FAILS(nn::embedding(indices, table, {.padding_index = 3}), ArgumentError, "embedding", "3", "f64[3, 2]");
  CHECK_FAILS(values_of(nn::embedding(indices + 1, table)), AssertionError, "embedding", "3");
}

}  // namespace
}  // namespace ruda::test::networks
