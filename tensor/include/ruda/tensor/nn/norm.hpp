#pragma once

#include <ruda/tensor/tensor.hpp>

// `(x - mean) / sqrt(variance + epsilon) * weight + bias`. Each tensor has a float type of its own, so `f32` parameters
// go with `bf16` activations.
namespace ruda::nn {

/// What a batch norm has seen so far, with one element for each channel. It updates them in place, with no history.
struct RunningStatistics {
  Tensor mean;
  Tensor variance;

  /// The share that the batch's mean and unbiased variance get in the update.
  f64 momentum = 0.1;

  /// They are used in place of the batch's, and stay as they are, as in evaluation.
  bool frozen = false;
};

struct NormOptions {
  /// It is added to `x` first, by the same kernel. The sum has a type that holds both.
  Tensor residual{};

  /// By default 1e-5, but in an RMS norm the epsilon of `f32`, or of `f64` for that type.
  std::optional<f64> epsilon{};

  /// Only for a layer or RMS norm: how many of the last axes are normalised. By default those of the weight, or one.
  std::optional<usize> axes{};

  /// Only for a batch norm.
  std::optional<RunningStatistics> running{};

  /// The type of the result, by default that of `x`.
  std::optional<DType> output{};
};

/// Over the last axes, whose shape the weight and the bias have. An RMS norm takes the mean as zero.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, const NormOptions& options = {});
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const NormOptions& options = {});

struct NormWithSum {
  Tensor output;

  /// Of `x` and any residual. The norm's backward kernel also adds up its gradient.
  Tensor sum;
};

/// The same, for a residual stream that goes on past the norm.
NormWithSum layer_norm_with_sum(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormOptions& options);
NormWithSum rms_norm_with_sum(const Tensor& x, const Tensor& weight, const NormOptions& options);

// For these, `x` is `[batch, channels, ...]`, and the weight and the bias are `[channels]`.

/// Over each channel.
Tensor batch_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {}, const NormOptions& options = {});

/// Over each sample's part of each of `groups` equal sets of neighbouring channels.
Tensor group_norm(const Tensor& x, usize groups, const Tensor& weight = {}, const Tensor& bias = {},
                  const NormOptions& options = {});

/// The same with a group for each channel.
Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                     const NormOptions& options = {});

}  // namespace ruda::nn
