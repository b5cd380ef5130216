#include <ruda/ir/error.hpp>
#include <ruda/nn/nn.hpp>

#include "support/pytorch.hpp"
#include "tensor/nn_checks.hpp"

namespace ruda::test::networks {
namespace {

using Names = std::vector<std::string>;

Names names_of(const NamedTensors& tensors) {
  Names names;
  for (const auto& [name, tensor] : tensors) names.push_back(name + to_string(tensor.shape()));
  return names;
}

struct Net {
  BOOST_HANA_DEFINE_STRUCT(Net, (std::vector<nn::Linear>, layers), (std::optional<nn::BatchNorm>, norm), (usize, width),
                           (Tensor, tied), (nn::Dropout, dropout));
};

TEST_CASE("a module's tensors are found, named and frozen, and its mode is set", "[modules]") {
  const ComputeClient client = each_device();
  Net net{{{client, 3, 2}, {client, 2, 2, {.has_bias = false}}}, nn::BatchNorm(client, 2), 2, {}, {}};
  net.tied = net.layers[0].weight;
  CHECK(names_of(nn::state(net)) == Names{"layers.0.weight[2, 3]", "layers.0.bias[2]", "layers.1.weight[2, 2]",
                                          "norm.weight[2]", "norm.bias[2]", "norm.running_mean[2]",
                                          "norm.running_var[2]", "norm.num_batches_tracked[]"});
  nn::freeze(net.layers);
  CHECK(names_of(nn::parameters(net)) == Names{"norm.weight[2]", "norm.bias[2]"});

  const Tensor x = Tensor::from(client, std::vector<f32>{1, 10, 3, 30}, {2, 2});
  check_near(values_of((*net.norm)(x)), {-1, -1, 1, 1}, 1e-4);
  CHECK(values_of(net.dropout(x)) != values_of(x));
  nn::set_training(net, false);
  check_near(values_of((*net.norm)(x)[0]), {0.8 / std::sqrt(1.1), 8 / std::sqrt(20.9)}, 1e-4);
  CHECK(net.norm->num_batches_tracked.item<i64>() == 1);
  CHECK(values_of(net.dropout(x)) == values_of(x));
}

TEST_CASE("layers start as PyTorch's do", "[modules]") {
  const nn::Factory factory(each_device(), DType::f32, Generator(1));
  const auto check_spread = [](const Tensor& x, f64 deviation, bool is_uniform) {
    f64 squares = 0;
    f64 largest = 0;
    for (const f64 value : values_of(x)) {
      squares += value * value;
      largest = std::max(largest, std::abs(value));
    }
    CHECK(std::sqrt(squares / static_cast<f64>(x.element_count())) == Approx(deviation).epsilon(0.06));
    CHECK((largest < 1.7321 * deviation) == is_uniform);
  };
  check_spread(nn::Linear(factory, 100, 30).weight, std::sqrt(1 / 300.0), true);
  check_spread(nn::Convolution(factory, 20, 40, {3, 3}, {.groups = 2}).weight, std::sqrt(1 / 270.0), true);
  check_spread(nn::TransposedConvolution(factory, 20, 40, {5}).weight, std::sqrt(1 / 600.0), true);
  check_spread(nn::MultiheadAttention(factory, 32, 2).in_proj_weight, std::sqrt(2 / 128.0), true);
  check_spread(nn::Gru(factory, 50, 25).weights[0].tensor, std::sqrt(1 / 75.0), true);
  const nn::Embedding table(factory, 200, 10, {.padding_index = -1});
  check_spread(table.weight, 1, false);
  CHECK(values_of(table.weight[199]) == Values(10, 0));

  nn::init::kaiming_normal(table.weight, {.uses_fan_out = true, .generator = factory.generator});
  check_spread(table.weight, 0.1, false);
  nn::init::kaiming_uniform(table.weight, {.generator = factory.generator});
  check_spread(table.weight, std::sqrt(0.2), true);
  nn::init::xavier_normal(table.weight, 3, factory.generator);
  check_spread(table.weight, 3 * std::sqrt(2 / 210.0), false);
  CHECK(table.weight.requires_grad());
}

TEST_CASE("a sequence calls its layers in turn", "[modules]") {
  const ComputeClient client = each_device();
  const nn::Sequential net(nn::Convolution(client, 1, 2, {3}), nn::relu, nn::MaxPool({.window = {2}}),
                           [](const Tensor& x) { return x.flatten(1); }, nn::RmsNorm(client, {4}));
  CHECK(names_of(nn::state(net)) == Names{"0.weight[2, 1, 3]", "0.bias[2]", "4.weight[4]"});
  const Tensor x = uniform_tensor(client, {2, 1, 6}, 1, DType::f32);
  const nn::Convolution& first = std::get<0>(net.layers);
  const Tensor pooled = nn::max_pool(nn::relu(nn::convolution(x, first.weight, first.bias)), {.window = {2}});
  check_same(net(x), nn::rms_norm(pooled.flatten(1)), 1e-6);
}

TEST_CASE("a low-rank correction is all that learns, and merges into its layer", "[modules]") {
  const ComputeClient client = each_device();
  const nn::Linear plain(client, 32, 6);
  const nn::QuantisedLinear small(plain, {.code = quant::Code::i8, .block = {16}});
  const Tensor x = uniform_tensor(client, {3, 32}, 1, DType::f32);
  check_same(small(x), plain(x), 0.01);
  CHECK(names_of(nn::state(small)) == Names{"weight.codes[6, 32]", "weight.scales[6, 2]", "bias[6]"});

  const auto check_adapted = [&](const auto& base) {
    const nn::Lora adapted(client, base, {.rank = 2, .alpha = 6});
    CHECK(names_of(nn::parameters(adapted)) == Names{"lora_A.weight[2, 32]", "lora_B.weight[6, 2]"});
    check_same(adapted(x), base(x), 1e-6);
    nn::init::constant(adapted.lora_B.weight, 0.5);
    const Tensor low = adapted.lora_A(x);
    check_same(adapted(x), base(x) + 1.5 * sum(low, -1, true), 1e-5);
    check_same(adapted.merged()(x), adapted(x), 1e-5);
    sum(adapted(x)).backward();
    check_same(adapted.lora_B.weight.grad()[0], 3 * sum(low, 0), 1e-5);
  };
  check_adapted(plain);
  check_adapted(small);
}

/// One direction of one layer on the host, for one sequence. It changes the states.
std::vector<Values> recur(std::span<const NamedTensor> weights, std::vector<Values> x, bool reverses, Values& h,
                          Values& c) {
  const auto affine = [&](usize which, const Values& v) {
    const Values matrix = values_of(weights[which].tensor);
    Values sums = values_of(weights[which + 2].tensor);
    for (usize i = 0; i < matrix.size(); ++i) sums[i / v.size()] += matrix[i] * v[i % v.size()];
    return sums;
  };
  const usize n = h.size();
  for (usize step = 0; step < x.size(); ++step) {
    Values& at = x[reverses ? x.size() - 1 - step : step];
    const Values a = affine(0, at);
    const Values b = affine(1, h);
    for (usize i = 0; i < n; ++i) {
      const auto gate = [&](usize g) { return 1 / (1 + std::exp(-a[g * n + i] - b[g * n + i])); };
      if (a.size() == 4 * n) {
        c[i] = gate(1) * c[i] + gate(0) * std::tanh(a[2 * n + i] + b[2 * n + i]);
        h[i] = gate(3) * std::tanh(c[i]);
      } else {
        h[i] = (1 - gate(1)) * std::tanh(a[2 * n + i] + gate(0) * b[2 * n + i]) + gate(1) * h[i];
      }
    }
    at = h;
  }
  return x;
}

TEST_CASE("recurrent layers follow their formulas", "[modules]") {
  const ComputeClient client = each_device();
  const nn::RecurrentOptions options{.layers = 2, .batch_first = true, .bidirectional = true};
  const Tensor x = uniform_tensor(client, {2, 4, 5}, 1);
  const Tensor hidden = uniform_tensor(client, {4, 2, 3}, 2);
  const auto check_second_sequence = [&](const auto& module) {
    const auto result = module(x, hidden);
    std::vector<Values> rows;
    for (const Tensor& row : unbind(x[1])) rows.push_back(values_of(row));
    for (usize layer = 0; layer < 2; ++layer) {
      std::vector<Values> joined(rows.size());
      for (const usize i : {2 * layer, 2 * layer + 1}) {
        Values h = values_of(hidden[i][1]);
        Values c(3);
        const std::vector out = recur(std::span(module.weights).subspan(4 * i, 4), rows, i % 2 == 1, h, c);
        for (usize t = 0; t < out.size(); ++t) joined[t].insert(joined[t].end(), out[t].begin(), out[t].end());
        check_near(values_of(result.hidden[i][1]), h, 1e-12);
        if constexpr (requires { result.cell; }) check_near(values_of(result.cell[i][1]), c, 1e-12);
      }
      rows = joined;
    }
    for (usize t = 0; t < rows.size(); ++t) check_near(values_of(result.output[1][t]), rows[t], 1e-12);
  };
  const nn::Lstm lstm({client, DType::f64}, 5, 3, options);
  check_second_sequence(lstm);
  check_second_sequence(nn::Gru({client, DType::f64}, 5, 3, options));
  CHECK(names_of(nn::state(lstm))[12] == "weight_ih_l1_reverse[12, 6]");
  check_gradients([&](Inputs in) { return lstm(in[0], in[1]).output; }, {x, hidden});
}

TEST_CASE("a transformer block is its formula, also when it decodes", "[modules]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {2, 5, 16}, 1, DType::f32);
  for (const bool norm_first : {false, true}) {
    nn::TransformerBlock block(client, 16, 2, {.feed_forward = 24, .norm_first = norm_first});
    nn::set_training(block, false);
    for (const NamedTensor& parameter : nn::parameters(block)) nn::init::uniform(parameter.tensor, -0.5, 0.5);
    const NoGrad no_history;
    const nn::MultiheadAttention& heads = block.self_attn;
    const auto attend = [&](const Tensor& y) {
      const Tensor qkv = linear(y, heads.in_proj_weight, heads.in_proj_bias).reshape({2, 5, 3, 2, 8});
      const Tensor scores = einsum("bqhd,bkhd->bhqk", qkv.select(2, 0), qkv.select(2, 1)) / std::sqrt(8.0);
      const Tensor shares = softmax(scores + triu(Tensor::full(client, {5, 5}, -1e9), 1), -1);
      return heads.out_proj(einsum("bhqk,bkhd->bqhd", shares, qkv.select(2, 2)).flatten(2));
    };
    const auto feed = [&](const Tensor& y) { return block.linear2(nn::relu(block.linear1(y))); };
    const Tensor middle = norm_first ? x + attend(block.norm1(x)) : block.norm1(x + attend(x));
    const Tensor wanted = norm_first ? middle + feed(block.norm2(middle)) : block.norm2(middle + feed(middle));
    check_same(block(x, {.causal = true}), wanted, 1e-4);
    check_same(block(nn::Residual{x * 0.25, x * 0.75}, {.causal = true}).sum(), wanted, 1e-4);
    check_same(heads(x, x, x, {.causal = true}), attend(x), 1e-4);

    const nn::KeyValueCache cache = heads.make_cache(Tensor::full(client, {2}, 4, DType::i32), 7);
    check_same(block.decode(x.slice(1, 0, 4), cache), wanted.slice(1, 0, 4), 1e-4);
    cache.lengths += 1;
    check_same(block.decode(x.slice(1, 4, 5), cache), wanted.slice(1, 4, 5), 1e-4);
  }
}

TEST_CASE("losses have their values at the edges", "[modules]") {
  const ComputeClient client = each_device();
  const auto of = [&](const Values& values) { return Tensor::from(client, values); };
  constexpr nn::LossReduction each = nn::LossReduction::none;
  const Tensor x = of({0, 1, 0.5, 1}).set_requires_grad();
  const Tensor far = of({3, 1, 0, -2});
  const Tensor flags = of({0, 1, 1, 0});
  const f64 ln2 = std::numbers::ln2;
  CHECK(nn::mse_loss(x, far).item<f64>() == 18.25 / 4);
  CHECK(nn::l1_loss(x, far, nn::LossReduction::sum).item<f64>() == 6.5);
  CHECK(values_of(nn::huber_loss(x, far, 2, each)) == Values{4, 0, 0.125, 4});
  CHECK(values_of(nn::smooth_l1_loss(x, far, 2, each)) == Values{2, 0, 0.0625, 2});
  check_near(values_of(nn::kl_divergence(x, flags / 2, each)), {0, -ln2 / 2 - 0.5, -ln2 / 2 - 0.25, 0}, 1e-12);
  check_near(values_of(nn::binary_cross_entropy_with_logits(of({900, 900, 0, -900}), flags, of({3}), each)),
             {900, 0, 3 * ln2, 0}, 1e-12);
  const Tensor entropy = nn::binary_cross_entropy(x, flags, each);
  check_near(values_of(entropy), {0, 0, ln2, 100}, 1e-12);
  sum(entropy).backward();
  check_near(values_of(x.grad()), {0, 0, -2, 1e12}, 1e-12);

  const Tensor scores = -counting_tensor(client, {3, 2}, DType::f64);
  const auto labels = [&](i32 last) { return Tensor::from(client, std::vector<i32>{1, -100, last}); };
  CHECK(nn::nll_loss(scores, labels(0), {.weights = of({3, 1})}).item<f64>() == (1 + 3 * 4) / 4.0);
  CHECK_THROWS_AS(nn::nll_loss(scores, labels(-1)).item<f64>(), AssertionError);
}

TEST_CASE("modules refuse bad sizes", "[modules]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const Tensor x = Tensor::zeros(client, {2, 3, 4});
  CHECK_FAILS(nn::Convolution(client, 3, 4, {3}, {.groups = 2}), ArgumentError, "Convolution", "2 groups");
  CHECK_FAILS(nn::GroupNorm(client, 2, 3), ArgumentError, "GroupNorm", "3 channels");
  CHECK_FAILS(nn::Embedding(client, 3, 2, {.padding_index = 3}), ArgumentError, "padding index 3");
  CHECK_FAILS(nn::Dropout(1.5), ArgumentError, "1.5");
  CHECK_FAILS(nn::LayerNorm(client, {5}, {.is_affine = false})(x), ArgumentError, "f32[2, 3, 4]", "[5]");
  CHECK_FAILS(nn::MultiheadAttention(client, 4, 3), ArgumentError, "3 heads");
  CHECK_FAILS(nn::MultiheadAttention(client, 8, 2)(x), ArgumentError, "[batch, time, 8]");
  CHECK_FAILS(nn::MultiheadAttention(client, 4, 2)(x, {.dropout = 0.5}), ArgumentError, "evaluation");
  CHECK_FAILS(nn::Lstm(client, 5, 2)(x), ArgumentError, "Lstm", "[time, batch, 5]");
  CHECK_FAILS(nn::Gru(client, 4, 2)(x, x), ArgumentError, "Gru", "[1, 3, 2]");
  CHECK_FAILS(nn::mse_loss(x, x[0]), ArgumentError, "mse_loss", "f32[3, 4]");
  CHECK_FAILS(nn::init::xavier_uniform(x[0][0]), ArgumentError, "xavier_uniform", "f32[4]");
}

TEST_CASE("modules and losses match PyTorch's, name for name", "[.pytorch][modules]") {
  if (!PyTorchComparison::is_there_or_skip()) return;
  const ComputeClient client = each_device();
  PyTorchComparison comparison(client);
  const Tensor x = uniform_tensor(client, {3, 4, 8}, 1, DType::f32).set_requires_grad();
  const auto record = [&](const std::string& expression, NamedTensors inputs, const std::function<Tensor()>& call) {
    inputs.push_back({"x", x});
    std::vector<PyTorchComparison::Named> values;
    std::vector<PyTorchComparison::Named> gradients;
    for (const auto& [name, tensor] : inputs) values.push_back({name, tensor.detach().clone().device_tensor()});
    const Tensor y = call();
    const Tensor given = uniform_tensor(client, y.shape(), 2, DType::f32);
    y.backward(given);
    for (const auto& [name, tensor] : inputs) {
      if (tensor.requires_grad()) gradients.push_back({name, tensor.grad().device_tensor()});
      tensor.clear_grad();
    }
    comparison.add(expression, values, y.device_tensor());
    comparison.add_gradients(given.device_tensor(), gradients);
  };
  const auto compare = [&](const std::string& python, const auto& module) {
    NamedTensors inputs;
    std::string state;
    for (const auto& [name, tensor] : nn::state(module)) {
      if (tensor.requires_grad()) nn::init::uniform(tensor, -0.5, 0.5);
      inputs.push_back({"p" + std::to_string(inputs.size()), tensor});
      state += "'" + name + "': " + inputs.back().name + (tensor.requires_grad() ? ", " : ".detach(), ");
    }
    const std::string call = "torch.func.functional_call(torch.nn." + python + ", {" + state + "}, x, strict=True)";
    if constexpr (requires { module(x).output; }) {
      record(call + "[0]", inputs, [&] { return module(x).output; });
    } else {
      record(call, inputs, [&] { return module(x); });
    }
  };
  compare("Linear(8, 5)", nn::Linear(client, 8, 5));
  compare("Conv1d(4, 6, 3, groups=2)", nn::Convolution(client, 4, 6, {3}, {.groups = 2}));
  compare("ConvTranspose1d(4, 6, 3, groups=2)", nn::TransposedConvolution(client, 4, 6, {3}, {.groups = 2}));
  compare("AvgPool1d(2)", nn::AveragePool({.window = {2}}));
  compare("PReLU(4)", nn::Prelu(client, 4));
  compare("LayerNorm((4, 8))", nn::LayerNorm(client, {4, 8}));
  compare("RMSNorm(8)", nn::RmsNorm(client, {8}));
  compare("BatchNorm1d(4)", nn::BatchNorm(client, 4));
  compare("GroupNorm(2, 4)", nn::GroupNorm(client, 2, 4));
  compare("InstanceNorm1d(4)", nn::InstanceNorm(client, 4));
  compare("LSTM(8, 3, 2, bidirectional=True).double()", nn::Lstm(client, 8, 3, {.layers = 2, .bidirectional = true}));
  compare("GRU(8, 3, 1, False, True).double()", nn::Gru(client, 8, 3, {.has_bias = false, .batch_first = true}));
  compare("TransformerEncoderLayer(8, 2, 12, 0, batch_first=True)",
          nn::TransformerBlock(client, 8, 2, {.feed_forward = 12, .dropout = 0}));
  compare("TransformerEncoderLayer(8, 2, 12, 0, 'gelu', 1e-3, True, True, False)",
          nn::TransformerBlock(client, 8, 2, {12, 0, nn::Activation::gelu, 1e-3, true, false}));

  const Tensor t = uniform_tensor(client, x.shape(), 3, DType::f32, 0, 1).set_requires_grad();
  const NamedTensors target{{"t", t}};
  record("F.mse_loss(x, t)", target, [&] { return nn::mse_loss(x, t); });
  record("F.huber_loss(x, t, delta=0.5)", target, [&] { return nn::huber_loss(x, t, 0.5); });
  record("F.smooth_l1_loss(x, t)", target, [&] { return nn::smooth_l1_loss(x, t); });
  record("F.kl_div(x, t, reduction='sum')", target, [&] { return nn::kl_divergence(x, t, nn::LossReduction::sum); });
  record("F.binary_cross_entropy(x.abs(), t)", target, [&] { return nn::binary_cross_entropy(abs(x), t); });
  record("F.binary_cross_entropy_with_logits(x, t)", target,
         [&] { return nn::binary_cross_entropy_with_logits(x, t); });
  const Tensor labels = Generator(1).integers(client, {3, 8}, 0, 4);
  record("F.nll_loss(x, t, ignore_index=2)", {{"t", labels}},
         [&] { return nn::nll_loss(x, labels, {.ignored_label = 2}); });
  comparison.check();
}

}  // namespace
}  // namespace ruda::test::networks
