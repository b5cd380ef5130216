#include <ruda/nn/layers.hpp>

#include <ruda/nn/init.hpp>

#include "autodiff/saved.hpp"
#include "ops/types.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

/// As PyTorch starts the weights and biases of its products.
Tensor for_fan_in(const Factory& factory, const Shape& shape, usize fan_in) {
  const f64 bound = 1 / std::sqrt(static_cast<f64>(std::max<usize>(fan_in, 1)));
  return factory.uniform(shape, -bound, bound);
}

/// A weight of `[first, second / groups, taps...]`, and any bias.
std::pair<Tensor, Tensor> filters_for(std::string_view op, const Factory& factory, usize first, usize second,
                                      const Shape& taps, usize groups, std::optional<usize> biases) {
  if (groups == 0 || first % groups != 0 || second % groups != 0)
    refuse(op, format("{} groups do not divide both {} and {} channels", groups, first, second));
  if (taps.rank() < 1 || taps.rank() > 3)
    refuse(op, format("the taps, {}, need one to three spatial axes", to_string(taps)));
  Shape shape{first, second / groups};
  for (const usize extent : taps) shape.push_back(extent);
  const usize fan_in = second / groups * taps.element_count();
  Tensor weight = for_fan_in(factory, shape, fan_in);
  return {std::move(weight), biases ? for_fan_in(factory, {*biases}, fan_in) : Tensor()};
}

/// A norm's weight and bias.
std::pair<Tensor, Tensor> affine(const Factory& factory, const Shape& shape, const NormLayerOptions& options,
                                 bool by_default = true) {
  if (!options.is_affine.value_or(by_default)) return {};
  return {factory.full(shape, 1), options.has_bias ? factory.full(shape, 0) : Tensor()};
}

NormOptions over_last(std::string_view op, const Tensor& x, const Shape& shape, std::optional<f64> epsilon,
                      const Tensor& residual = {}) {
  if (x.rank() < shape.rank() || !std::equal(shape.begin(), shape.end(), x.shape().end() - shape.rank()))
    refuse(op, format("the shape of {} does not end with {}", describe(x), to_string(shape)));
  return {.residual = residual, .epsilon = epsilon, .axes = shape.rank()};
}

Tensor frozen_copy(const Tensor& x) { return x.is_defined() ? x.detach().clone().evaluate() : x; }

Tensor plain_weight(const Linear& layer, DType dtype) { return layer.weight.to(dtype); }
Tensor plain_weight(const QuantisedLinear& layer, DType dtype) { return quant::dequantise(layer.weight, dtype); }

}  // namespace

Linear::Linear(const Factory& factory, usize inputs, usize outputs, const LinearOptions& options)
    : weight(for_fan_in(factory, {outputs, inputs}, inputs)),
      bias(options.has_bias ? for_fan_in(factory, {outputs}, inputs) : Tensor()) {}

QuantisedLinear::QuantisedLinear(const Linear& layer, const quant::Scheme& scheme)
    : weight(quant::quantise(layer.weight.detach(), scheme)), bias(frozen_copy(layer.bias)) {}

Dropout::Dropout(f64 chance, DropoutOptions given) : probability(chance), options(std::move(given)) {
  if (!(chance >= 0 && chance <= 1)) refuse("Dropout", format("{} is no probability", chance));
}

template <class Base>
Lora<Base>::Lora(const Factory& factory, Base base, const LoraOptions& options)
    : base_layer(std::move(base)), lora_dropout(options.dropout) {
  if (options.rank == 0) refuse("Lora", "its rank is 0");
  const Shape& shape = base_layer.weight.shape();
  lora_A = Linear(factory, shape[1], options.rank, {.has_bias = false});
  lora_B.weight = factory.full({shape[0], options.rank}, 0);
  scale = options.alpha / static_cast<f64>(options.rank);
  freeze(base_layer);
}

template <class Base>
Tensor Lora<Base>::operator()(const Tensor& x) const {
  const Tensor base = base_layer(x);
  return (base + lora_B(lora_A(lora_dropout(x).to(lora_A.weight.dtype()))) * scale).to(base.dtype());
}

template <class Base>
Linear Lora<Base>::merged() const {
  const NoGrad no_history;
  DType dtype = base_layer.bias.is_defined() ? base_layer.bias.dtype() : lora_A.weight.dtype();
  if constexpr (std::is_same_v<Base, Linear>) dtype = base_layer.weight.dtype();
  const Tensor correction = matmul(lora_B.weight, lora_A.weight, {.output = widened(lora_A.weight.dtype())});
  Linear layer;
  layer.weight = (plain_weight(base_layer, widened(dtype)) + correction * scale).to(dtype).evaluate();
  layer.weight.set_requires_grad();
  if (base_layer.bias.is_defined()) layer.bias = frozen_copy(base_layer.bias).set_requires_grad();
  return layer;
}

template struct Lora<Linear>;
template struct Lora<QuantisedLinear>;

Embedding::Embedding(const Factory& factory, usize rows, usize size, const EmbeddingOptions& given)
    : weight(factory.normal({rows, size})), options(given) {
  if (!options.padding_index) return;
  const i64 index = *options.padding_index;
  if (index < -static_cast<i64>(rows) || index >= static_cast<i64>(rows))
    refuse("Embedding", format("the padding index {} is not among its {} rows", index, rows));
  init::constant(weight.detach()[index], 0);
}

Convolution::Convolution(const Factory& factory, usize channels, usize filters, const Shape& taps,
                         const ConvolutionOptions& given, bool has_bias)
    : options(given) {
  std::tie(weight, bias) = filters_for("Convolution", factory, filters, channels, taps, options.groups,
                                       has_bias ? std::optional(filters) : std::nullopt);
}

TransposedConvolution::TransposedConvolution(const Factory& factory, usize channels, usize filters, const Shape& taps,
                                             const ConvolutionOptions& given, bool has_bias)
    : options(given) {
  std::tie(weight, bias) = filters_for("TransposedConvolution", factory, channels, filters, taps, options.groups,
                                       has_bias ? std::optional(filters) : std::nullopt);
}

LayerNorm::LayerNorm(const Factory& factory, const Shape& shape, const NormLayerOptions& options)
    : normalised(shape), epsilon(options.epsilon) {
  std::tie(weight, bias) = affine(factory, shape, options);
}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, weight, bias, over_last("LayerNorm", x, normalised, epsilon));
}

NormWithSum LayerNorm::with_sum(const Tensor& x, const Tensor& residual) const {
  return layer_norm_with_sum(x, weight, bias, over_last("LayerNorm", x, normalised, epsilon, residual));
}

RmsNorm::RmsNorm(const Factory& factory, const Shape& shape, const NormLayerOptions& options)
    : weight(options.is_affine.value_or(true) ? factory.full(shape, 1) : Tensor()),
      normalised(shape),
      epsilon(options.epsilon) {}

Tensor RmsNorm::operator()(const Tensor& x) const {
  return rms_norm(x, weight, over_last("RmsNorm", x, normalised, epsilon));
}

NormWithSum RmsNorm::with_sum(const Tensor& x, const Tensor& residual) const {
  return rms_norm_with_sum(x, weight, over_last("RmsNorm", x, normalised, epsilon, residual));
}

BatchNorm::BatchNorm(const Factory& factory, usize channels, const NormLayerOptions& options, f64 share)
    : running_mean(Tensor::zeros(factory.client, {channels}, widened(factory.dtype)).evaluate()),
      running_var(Tensor::ones(factory.client, {channels}, widened(factory.dtype)).evaluate()),
      num_batches_tracked(Tensor::zeros(factory.client, {}, DType::i64).evaluate()),
      epsilon(options.epsilon),
      momentum(share) {
  std::tie(weight, bias) = affine(factory, {channels}, options);
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  const RunningStatistics running{running_mean, running_var, momentum, !mode.is_training};
  Tensor y = batch_norm(x, weight, bias, {.epsilon = epsilon, .running = running});
  if (mode.is_training && !is_recomputing()) num_batches_tracked += 1;
  return y;
}

GroupNorm::GroupNorm(const Factory& factory, usize group_count, usize channels, const NormLayerOptions& options)
    : groups(group_count), epsilon(options.epsilon) {
  if (groups == 0 || channels % groups != 0)
    refuse("GroupNorm", format("{} groups do not divide {} channels", groups, channels));
  std::tie(weight, bias) = affine(factory, {channels}, options);
}

InstanceNorm::InstanceNorm(const Factory& factory, usize channels, const NormLayerOptions& options)
    : epsilon(options.epsilon) {
  std::tie(weight, bias) = affine(factory, {channels}, options, /*by_default=*/false);
}

}  // namespace ruda::nn
