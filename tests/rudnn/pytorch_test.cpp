// Random cases of every op against PyTorch. `ruda_tests '[pytorch]' --rng-seed N` draws others.

#include "support/pytorch.hpp"

#include <ruda/rudnn/rudnn.hpp>
#include <ruda/ruprim/copy.hpp>

#include "rudnn/layers_reference.hpp"
#include "support/format.hpp"

namespace ruda::test::layers {
namespace {

using ruda::detail::format;

/// Draws a case's types, sizes, layouts and options.
class Cases : public PyTorchComparison {
 public:
  explicit Cases(const ComputeClient& on) : PyTorchComparison(on), client(on), engine_(Catch::rngSeed()) {}

  usize between(usize low, usize high) { return low + engine_() % (high - low + 1); }
  bool coin() { return between(0, 1) == 1; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  Shape sizes(usize count, usize low, usize high, Shape first = {}) {
    for (usize i = 0; i < count; ++i) first.push_back(between(low, high));
    return first;
  }

  /// Of this round's type, and often with its axes in another order.
  DeviceTensor floats(const Shape& shape, f64 reach = 1) {
    std::vector<int> order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    if (coin()) std::ranges::shuffle(order, engine_);
    return uniform_tensor(client, dtype, shape, engine_(), reach, order);
  }

  DeviceTensor integers(const Shape& shape, usize end) {
    Values values(shape.element_count());
    for (f64& value : values) value = static_cast<f64>(between(0, end - 1));
    return tensor_of(client, values, shape, DType::i64);
  }

  const ComputeClient client;
  DType dtype = DType::f32;

 private:
  std::mt19937 engine_;
};

void compare(int rounds, std::initializer_list<void (*)(Cases&)> families) {
  Cases cases(each_device());
  if (!Cases::is_there_or_skip()) return;
  for (int round = 0; round < rounds; ++round) {
    for (const auto family : families) {
      cases.dtype = std::array{DType::f32, DType::bf16, DType::f64, DType::f16}.at(round % 4);
      family(cases);
    }
  }
  cases.check();
}

void activations(Cases& c) {
  constexpr std::array expressions{"F.relu(x)",
                                   "F.relu6(x)",
                                   "F.relu(x) ** 2",
                                   "F.leaky_relu(x, 0.25)",
                                   "F.elu(x, 0.25)",
                                   "F.celu(x, 0.25)",
                                   "F.selu(x)",
                                   "F.gelu(x)",
                                   "F.gelu(x, approximate='tanh')",
                                   "F.silu(x)",
                                   "F.mish(x)",
                                   "F.sigmoid(x)",
                                   "F.logsigmoid(x)",
                                   "F.relu6(x + 3) / 6",
                                   "F.hardswish(x)",
                                   "F.tanh(x)",
                                   "F.softplus(x, 0.25)",
                                   "F.softsign(x)"};
  const DeviceTensor x = c.floats(c.sizes(2, 1, 40), 8);
  const DeviceTensor y = c.floats(x.shape());
  const DeviceTensor given = c.floats(x.shape());
  const usize gated = c.between(0, expressions.size() - 1);
  for (usize i = 0; i < expressions.size(); ++i) {
    const auto activation = static_cast<dnn::Activation>(i);
    const dnn::ActivationOptions options(activation,
                                         dnn::default_parameter(activation) ? std::optional(0.25) : std::nullopt);
    c.add(expressions.at(i), {{"x", x}}, dnn::activate(c.client, x, options));
    c.add_gradients(given, {{"x", dnn::activate_backward(c.client, given, x, options)}});
    if (i != gated) continue;
    c.add(format("{} * y", expressions.at(i)), {{"x", x}, {"y", y}}, dnn::gated_unit(c.client, x, y, options));
    const dnn::GatedUnitGradients gradients = dnn::gated_unit_backward(c.client, given, x, y, options);
    c.add_gradients(given, {{"x", gradients.gate}, {"y", gradients.x}});
  }
  const DeviceTensor slopes = c.floats({x.shape()[1]});
  c.add("F.prelu(x, slopes)", {{"x", x}, {"slopes", slopes}}, dnn::prelu(c.client, x, slopes));
  const dnn::PreluGradients gradients = dnn::prelu_backward(c.client, given, x, slopes);
  c.add_gradients(given, {{"x", gradients.x}, {"slopes", gradients.slopes}});
}

void embedding(Cases& c) {
  const DeviceTensor table = c.floats(c.sizes(2, 1, 40));
  const usize rows = table.shape()[0];
  const DeviceTensor indices = c.integers(c.sizes(2, 1, 9), rows);
  const dnn::EmbeddingOptions options{static_cast<i64>(c.between(0, rows - 1)), c.coin()};
  const DeviceTensor out = dnn::embedding(c.client, indices, table);
  c.add(format("F.embedding(indices, table, {})", *options.padding_index), {{"table", table}, {"indices", indices}},
        out);
  const DeviceTensor given = c.floats(out.shape());
  c.add_gradients(given, {{"table", dnn::embedding_backward(c.client, given, indices, rows, options)}});
}

void routing(Cases& c) {
  const DeviceTensor logits = c.floats(c.sizes(2, 4, 70), 3);
  const dnn::RoutingOptions options{c.between(1, 4),
                                    c.one_of({dnn::ExpertScoring::softmax, dnn::ExpertScoring::sigmoid}), c.coin()};
  const dnn::Routing routing = dnn::route(c.client, logits, options);
  const std::string best = format("x.sort(dim=1, descending=True, stable=True).indices[:, :{}]", options.k);
  const std::string weights =
      format("x.{}.gather(1, {})", options.scoring == dnn::ExpertScoring::softmax ? "softmax(1)" : "sigmoid()", best);
  c.add(options.normalises ? format("F.normalize({}, 1)", weights) : weights, {{"x", logits}}, routing.weights);
  c.add_result(best, routing.experts);
  const DeviceTensor given = prim::convert(c.client, c.floats(routing.weights.shape()), routing.weights.dtype());
  c.add_gradients(given, {{"x", dnn::route_backward(c.client, given, logits, routing, options)}});
}

TEST_CASE("activations, embeddings and routing agree with PyTorch", "[.pytorch]") {
  compare(4, {activations, embedding, routing});
}

DeviceTensor image(Cases& c, usize axes, usize shortest) {
  return c.floats(c.sizes(axes, shortest, axes == 3 ? 8 : 20, {c.between(1, 2), c.one_of<usize>({1, 3, 8})}));
}

void pooling(Cases& c) {
  const usize axes = c.between(1, 3);
  const DeviceTensor x = image(c, axes, 7);
  dnn::PoolOptions options;
  std::string maxima;
  std::string means;
  if (c.between(0, 2) == 0) {
    options.output_size = c.sizes(axes, 1, 9);
    maxima = format("F.adaptive_max_pool{}d(x, {}, True)", axes, to_string(options.output_size));
    means = format("F.adaptive_avg_pool{}d(x, {})", axes, to_string(options.output_size));
  } else {
    options = {c.sizes(axes, 1, 4), c.sizes(axes, 1, 3), {}, c.sizes(axes, 1, 2), c.coin(), c.coin()};
    for (const usize window : options.window) options.padding.push_back(c.between(0, window / 2));
    const std::string windows =
        format("x, {}, {}, {}", to_string(options.window), to_string(options.stride), to_string(options.padding));
    maxima = format("F.max_pool{}d({}, {}, bool({:d}), True)", axes, windows, to_string(options.dilation),
                    options.rounds_up);
    means =
        format("F.avg_pool{}d({}, bool({:d}), bool({:d}))", axes, windows, options.rounds_up, options.counts_padding);
  }
  const dnn::MaxPoolResult result = dnn::max_pool_with_indices(c.client, x, options);
  const DeviceTensor given = c.floats(result.output.shape());
  c.add(maxima + "[0]", {{"x", x}}, result.output);
  c.add_result(maxima + "[1]", result.indices);
  c.add_gradients(given, {{"x", dnn::max_pool_backward(c.client, given, result.indices, x.shape(), options)}});

  options.dilation = {};
  const DeviceTensor out = dnn::average_pool(c.client, x, options);
  c.add(means, {{"x", x}}, out);
  c.add_gradients(out, {{"x", dnn::average_pool_backward(c.client, out, x.shape(), options)}});
}

void interpolation(Cases& c) {
  const usize mode = c.between(0, 3);
  const usize axes = mode == 3 ? 2 : c.between(1, 3);
  const DeviceTensor x = image(c, axes, 2);
  dnn::InterpolateOptions options{.mode = static_cast<dnn::Interpolation>(mode),
                                  .aligns_corners = mode >= 2 && c.coin()};
  c.coin() ? void(options.size = c.sizes(axes, 1, 17)) : options.scale.push_back(c.one_of({0.625, 1.75, 2.0, 3.0}));
  const std::array names{"nearest", "nearest-exact", std::array{"linear", "bilinear", "trilinear"}.at(axes - 1),
                         "bicubic"};
  const std::string size =
      options.scale.empty() ? to_string(options.size) + ", None" : format("None, {}", options.scale[0]);
  // PyTorch's choice of the nearest element depends on the type, and ours is that for f32.
  const DeviceTensor out = dnn::interpolate(c.client, x, options);
  const bool is_rounded = mode < 2 && c.dtype != DType::f64;
  c.add(format("F.interpolate(x{}, {}, '{}', {})", is_rounded ? ".float()" : "", size, names.at(mode),
               options.aligns_corners ? "True" : "None"),
        {{"x", x}}, out);
  const DeviceTensor given = c.floats(out.shape());
  c.add_gradients(given, {{"x", dnn::interpolate_backward(c.client, given, x.shape(), options)}});
}

void grid_sampling(Cases& c) {
  const usize mode = c.between(1, 3);
  const usize padding = c.between(0, 2);
  const usize axes = mode == 3 ? 2 : c.between(2, 3);
  const DeviceTensor x = image(c, axes, 1);
  Shape points = c.sizes(axes, 1, 6, {x.shape()[0]});
  points.push_back(axes);
  const DeviceTensor grid = c.floats(points, c.one_of({1.2, 4.0}));
  const dnn::GridSampleOptions options{static_cast<dnn::Interpolation>(mode), static_cast<dnn::GridPadding>(padding),
                                       c.coin()};
  const DeviceTensor out = dnn::grid_sample(c.client, x, grid, options);
  c.add(format("F.grid_sample(x, grid, '{}', '{}', bool({:d}))",
               std::array{"nearest", "bilinear", "bicubic"}.at(mode - 1),
               std::array{"zeros", "border", "reflection"}.at(padding), options.aligns_corners),
        {{"x", x}, {"grid", grid}}, out);
  const DeviceTensor given = c.floats(out.shape());
  const dnn::GridSampleGradients gradients = dnn::grid_sample_backward(c.client, given, x, grid, options);
  c.add_gradients(given, {{"x", *gradients.x}, {"grid", *gradients.grid}});
}

TEST_CASE("pooling, interpolation and grid sampling agree with PyTorch", "[.pytorch]") {
  compare(24, {pooling, interpolation, grid_sampling});
}

void convolution(Cases& c) {
  const usize axes = c.between(1, 3);
  const dnn::ConvolutionOptions options{.stride = c.sizes(axes, 1, 2),
                                        .padding = c.sizes(axes, 0, 2),
                                        .dilation = c.sizes(axes, 1, 2),
                                        .groups = c.between(1, 3),
                                        .transposed = c.coin()};
  const usize channels = c.one_of<usize>({1, 3, 8, 16});
  const usize filters = c.one_of<usize>({1, 5, 8, 16});
  const DeviceTensor x = c.floats(c.sizes(axes, 5, axes == 3 ? 6 : 14, {c.between(1, 2), options.groups * channels}));
  const DeviceTensor weight = c.floats(c.sizes(
      axes, 1, 3,
      options.transposed ? Shape{options.groups * channels, filters} : Shape{options.groups * filters, channels}));
  dnn::ConvolutionOptions biased = options;
  biased.bias = c.floats({options.groups * filters});
  const DeviceTensor out = dnn::convolution(c.client, x, weight, biased);
  c.add(format("F.conv{}{}d(x, w, b, {}, {}, dilation={}, groups={})", options.transposed ? "_transpose" : "", axes,
               to_string(options.stride), to_string(options.padding), to_string(options.dilation), options.groups),
        {{"x", x}, {"w", weight}, {"b", *biased.bias}}, out);
  const DeviceTensor given = c.floats(out.shape());
  c.add_gradients(given, {{"x", dnn::convolution_backward_data(c.client, given, weight, x.shape(), options)},
                          {"w", dnn::convolution_backward_weight(c.client, given, x, weight.shape(), options)}});
}

TEST_CASE("convolutions agree with PyTorch", "[.pytorch]") { compare(12, {convolution}); }

void softmax(Cases& c) {
  const DeviceTensor x = c.floats(c.sizes(c.between(1, 3), 1, 40), 6);
  const auto axis = static_cast<int>(c.between(0, x.rank() - 1));
  const bool is_log = c.coin();
  const DeviceTensor out = (is_log ? dnn::log_softmax : dnn::softmax)(c.client, x, axis);
  c.add(format("x.{}softmax({})", is_log ? "log_" : "", axis), {{"x", x}}, out);
  const DeviceTensor given = c.floats(x.shape());
  c.add_gradients(given,
                  {{"x", (is_log ? dnn::log_softmax_backward : dnn::softmax_backward)(c.client, given, out, axis)}});
}

void norm(Cases& c) {
  const usize kind = c.between(0, 4);
  const usize groups = c.between(1, 3);
  const DeviceTensor x = c.floats(c.sizes(c.between(1, 2), 4, 20, {c.between(1, 3), groups * c.between(1, 5)}));
  const Shape each{x.shape()[kind < 2 ? -1 : 1]};
  dnn::NormOptions options{.weight = c.floats(each), .bias = c.floats(each), .epsilon = 1e-3};
  std::vector<Cases::Named> inputs{{"x", x}, {"w", *options.weight}, {"b", *options.bias}};
  if (kind == 2) {
    options.running = {prim::full(c.client, each, 2, c.dtype), prim::full(c.client, each, 3, c.dtype)};
    inputs.insert(inputs.end(), {{"mean", options.running->mean}, {"variance", options.running->variance}});
    options.running = {prim::convert(c.client, options.running->mean, c.dtype),
                       prim::convert(c.client, options.running->variance, c.dtype)};
  }
  const std::array expressions{
      format("F.layer_norm(x, w.shape, w, b, 1e-3)"), format("F.rms_norm(x, w.shape, w, 1e-3) + b"),
      format("F.batch_norm(x, mean.detach(), variance.detach(), w, b, True, 0.1, 1e-3)"),
      format("F.instance_norm(x, weight=w, bias=b, eps=1e-3)"), format("F.group_norm(x, {}, w, b, 1e-3)", groups)};
  const dnn::NormResult result =
      kind == 4 ? dnn::group_norm(c.client, x, groups, options)
                : std::array{dnn::layer_norm, dnn::rms_norm, dnn::batch_norm, dnn::instance_norm}.at(kind)(c.client, x,
                                                                                                           options);
  c.add(expressions.at(kind), inputs, result.output);
  const DeviceTensor given = c.floats(x.shape());
  const dnn::NormGradients gradients = dnn::norm_backward(c.client, given, result.state);
  c.add_gradients(given, {{"x", gradients.x}, {"w", *gradients.weight}, {"b", *gradients.bias}});
  if (!options.running) return;
  c.add_result("mean", options.running->mean);
  c.add_result("variance", options.running->variance);
}

void cross_entropy(Cases& c) {
  const usize classes = c.between(3, 200);
  const Shape places = c.sizes(c.between(1, 2), 2, 9);
  const DeviceTensor x =
      c.floats(places.rank() == 1 ? Shape{places[0], classes} : Shape{places[0], classes, places[1]}, 6);
  const DeviceTensor labels = c.integers(places, classes);
  const usize reduction = c.between(0, 2);
  const DeviceTensor weights = dnn::activate(c.client, c.floats({classes}), dnn::Activation::sigmoid);
  const dnn::CrossEntropyOptions options{.reduction = static_cast<dnn::LossReduction>(reduction),
                                         .ignored_label = c.client.read<i64>(labels)[0],
                                         .weights = weights,
                                         .smoothing = c.one_of({0.0, 0.125})};
  const DeviceTensor loss = dnn::cross_entropy(c.client, x, labels, options);
  c.add(format("F.cross_entropy(x, labels, w.detach(), ignore_index={}, reduction='{}', label_smoothing={})",
               options.ignored_label, std::array{"mean", "sum", "none"}.at(reduction), options.smoothing),
        {{"x", x}, {"labels", labels}, {"w", weights}}, loss);
  const DeviceTensor given = prim::convert(c.client, c.floats(loss.shape()), loss.dtype());
  c.add_gradients(given, {{"x", dnn::cross_entropy_backward(c.client, given, x, labels, options)}});
}

TEST_CASE("softmaxes, norms and cross-entropy agree with PyTorch", "[.pytorch]") {
  compare(12, {softmax, norm, cross_entropy});
}

void attention(Cases& c) {
  if (c.dtype == DType::f64) c.dtype = DType::f32;
  const usize batch = c.between(1, 2);
  const usize heads = c.between(1, 2);
  const usize keys = c.between(1, 150);
  const usize queries = c.between(1, std::min(keys, c.one_of<usize>({4, 150})));
  const usize size = c.one_of<usize>({8, 20, 64});
  const DeviceTensor q = c.floats({batch, heads * c.between(1, 3), queries, size}, 3);
  const DeviceTensor k = c.floats({batch, heads, keys, size});
  const DeviceTensor v = c.floats(k.shape());
  const dnn::AttentionOptions options{.causal = c.coin(), .window_before = c.between(0, 200), .aligns_ends = true};
  const std::string expression =
      format("F.scaled_dot_product_attention(q, k, v, visible({}, {}, {}, {}, {}), enable_gqa=True)", queries, keys,
             keys - queries, *options.window_before, options.causal ? 0 : keys);
  const dnn::AttentionResult result = dnn::attention(c.client, q, k, v, options);
  c.add(expression, {{"q", q}, {"k", k}, {"v", v}}, result.output);
  const DeviceTensor given = c.floats(q.shape());
  const dnn::AttentionGradients gradients = dnn::attention_backward(c.client, given, q, k, v, result, options);
  c.add_gradients(given, {{"q", gradients.q}, {"k", gradients.k}, {"v", gradients.v}});
  c.add_result(expression, dnn::decode_attention(c.client, q, {k, v, prim::full(c.client, {batch}, keys, DType::i32)},
                                                 {.causal = options.causal, .window_before = options.window_before}));
}

void rotary(Cases& c) {
  const DeviceTensor x = c.floats(c.sizes(4, 2, 12));
  const dnn::RotaryOptions options{.size = 2 * c.between(1, x.shape()[3] / 2),
                                   .interleaved = c.coin(),
                                   .offset = static_cast<i64>(c.between(0, 5000))};
  c.add(format("rotated(x, {}, {:d}, {})", *options.size, options.interleaved, options.offset), {{"x", x}},
        dnn::rotary_embedding(c.client, x, options));
  const DeviceTensor given = c.floats(x.shape());
  c.add_gradients(given, {{"x", dnn::rotary_embedding_backward(c.client, given, options)}});
}

TEST_CASE("attention, decoding and rotary embeddings agree with PyTorch", "[.pytorch]") {
  compare(8, {attention, rotary});
}

}  // namespace
}  // namespace ruda::test::layers
