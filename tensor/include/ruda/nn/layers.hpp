#pragma once

#include <ruda/nn/module.hpp>
#include <ruda/tensor/nn.hpp>

// Modules around the ops of <ruda/tensor/nn.hpp>, with the names, shapes and first values that PyTorch gives their
// parameters. A default-constructed one has no tensors, and is there to be assigned to.
namespace ruda::nn {

struct LinearOptions {
  bool has_bias = true;
};

struct Linear {
  Linear() = default;
  Linear(const Factory& factory, usize inputs, usize outputs, const LinearOptions& options = {});

  Tensor operator()(Tensor x) const { return linear(std::move(x), weight, bias); }

  BOOST_HANA_DEFINE_STRUCT(Linear, (Tensor, weight), (Tensor, bias));
};

/// A frozen copy of a linear layer, whose input still gets a gradient.
struct QuantisedLinear {
  QuantisedLinear() = default;
  QuantisedLinear(const Linear& layer, const quant::Scheme& scheme);

  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }

  BOOST_HANA_DEFINE_STRUCT(QuantisedLinear, (QuantisedTensor, weight), (Tensor, bias));
};

/// Does nothing in evaluation.
struct Dropout {
  Dropout() = default;
  explicit Dropout(f64 chance, DropoutOptions given = {});

  Tensor operator()(const Tensor& x) const { return dropout(x, mode.is_training ? probability : 0, options); }

  BOOST_HANA_DEFINE_STRUCT(Dropout, (Mode, mode));
  f64 probability = 0.5;
  DropoutOptions options;
};

struct LoraOptions {
  usize rank = 8;

  /// The correction is scaled by `alpha / rank`.
  f64 alpha = 8;

  /// Of the correction's input.
  f64 dropout = 0;
};

/// Freezes a `Linear` or a `QuantisedLinear`, and learns a correction of low rank that starts as zero.
template <class Base>
struct Lora {
  Lora() = default;
  Lora(const Factory& factory, Base base, const LoraOptions& options = {});

  Tensor operator()(const Tensor& x) const;

  /// A new layer that has the correction in its weight.
  Linear merged() const;

  BOOST_HANA_DEFINE_STRUCT(Lora, (Base, base_layer), (Dropout, lora_dropout), (Linear, lora_A), (Linear, lora_B));
  f64 scale = 1;
};

extern template struct Lora<Linear>;
extern template struct Lora<QuantisedLinear>;

struct Embedding {
  Embedding() = default;

  /// The row of a `padding_index` starts as zeros.
  Embedding(const Factory& factory, usize rows, usize size, const EmbeddingOptions& given = {});

  Tensor operator()(const Tensor& indices) const { return embedding(indices, weight, options); }

  BOOST_HANA_DEFINE_STRUCT(Embedding, (Tensor, weight));
  EmbeddingOptions options;
};

/// `taps` has an extent for each spatial axis, so `{3, 3}` makes PyTorch's `Conv2d`.
struct Convolution {
  Convolution() = default;
  Convolution(const Factory& factory, usize channels, usize filters, const Shape& taps,
              const ConvolutionOptions& given = {}, bool has_bias = true);

  Tensor operator()(const Tensor& x) const { return convolution(x, weight, bias, options); }

  BOOST_HANA_DEFINE_STRUCT(Convolution, (Tensor, weight), (Tensor, bias));
  ConvolutionOptions options;
};

struct TransposedConvolution {
  TransposedConvolution() = default;
  TransposedConvolution(const Factory& factory, usize channels, usize filters, const Shape& taps,
                        const ConvolutionOptions& given = {}, bool has_bias = true);

  Tensor operator()(const Tensor& x) const { return transposed_convolution(x, weight, bias, options); }

  BOOST_HANA_DEFINE_STRUCT(TransposedConvolution, (Tensor, weight), (Tensor, bias));
  ConvolutionOptions options;
};

struct MaxPool {
  MaxPool() = default;
  explicit MaxPool(const PoolOptions& given) : options(given) {}

  Tensor operator()(const Tensor& x) const { return max_pool(x, options); }

  BOOST_HANA_DEFINE_STRUCT(MaxPool);
  PoolOptions options;
};

struct AveragePool {
  AveragePool() = default;
  explicit AveragePool(const PoolOptions& given) : options(given) {}

  Tensor operator()(const Tensor& x) const { return average_pool(x, options); }

  BOOST_HANA_DEFINE_STRUCT(AveragePool);
  PoolOptions options;
};

/// The one activation with parameters. The others are functions.
struct Prelu {
  Prelu() = default;
  explicit Prelu(const Factory& factory, usize slopes = 1, f64 slope = 0.25) : weight(factory.full({slopes}, slope)) {}

  Tensor operator()(Tensor x) const { return prelu(std::move(x), weight); }

  BOOST_HANA_DEFINE_STRUCT(Prelu, (Tensor, weight));
};

struct NormLayerOptions {
  /// By default the op's.
  std::optional<f64> epsilon{};

  /// Whether it has a weight and a bias. By default all but an instance norm do.
  std::optional<bool> is_affine{};

  /// False leaves out only the bias. An RMS norm never has one.
  bool has_bias = true;
};

/// Over the last axes, which have `shape`.
struct LayerNorm {
  LayerNorm() = default;
  LayerNorm(const Factory& factory, const Shape& shape, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const;

  /// Of `x + residual`, in one kernel.
  NormWithSum with_sum(const Tensor& x, const Tensor& residual) const;

  BOOST_HANA_DEFINE_STRUCT(LayerNorm, (Tensor, weight), (Tensor, bias));
  Shape normalised;
  std::optional<f64> epsilon;
};

struct RmsNorm {
  RmsNorm() = default;
  RmsNorm(const Factory& factory, const Shape& shape, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  NormWithSum with_sum(const Tensor& x, const Tensor& residual) const;

  BOOST_HANA_DEFINE_STRUCT(RmsNorm, (Tensor, weight));
  Shape normalised;
  std::optional<f64> epsilon;
};

/// In training it updates its running statistics, which are `f32` for halves, and in evaluation it uses them.
/// `share` is their momentum.
struct BatchNorm {
  BatchNorm() = default;
  BatchNorm(const Factory& factory, usize channels, const NormLayerOptions& options = {}, f64 share = 0.1);

  Tensor operator()(const Tensor& x) const;

  BOOST_HANA_DEFINE_STRUCT(BatchNorm, (Tensor, weight), (Tensor, bias), (Tensor, running_mean), (Tensor, running_var),
                           (Tensor, num_batches_tracked), (Mode, mode));
  std::optional<f64> epsilon;
  f64 momentum = 0.1;
};

struct GroupNorm {
  GroupNorm() = default;
  GroupNorm(const Factory& factory, usize group_count, usize channels, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const { return group_norm(x, groups, weight, bias, {.epsilon = epsilon}); }

  BOOST_HANA_DEFINE_STRUCT(GroupNorm, (Tensor, weight), (Tensor, bias));
  usize groups = 1;
  std::optional<f64> epsilon;
};

struct InstanceNorm {
  InstanceNorm() = default;
  InstanceNorm(const Factory& factory, usize channels, const NormLayerOptions& options = {});

  Tensor operator()(const Tensor& x) const { return instance_norm(x, weight, bias, {.epsilon = epsilon}); }

  BOOST_HANA_DEFINE_STRUCT(InstanceNorm, (Tensor, weight), (Tensor, bias));
  std::optional<f64> epsilon;
};

}  // namespace ruda::nn
