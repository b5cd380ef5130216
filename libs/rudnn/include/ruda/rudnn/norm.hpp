#pragma once

#include <optional>

#include <ruda/rudnn/row_tiling.hpp>
#include <ruda/runtime/client.hpp>

// `(x - mean) / sqrt(variance + epsilon) * weight + bias`. The norms differ in which elements share their statistics.
// Each tensor has any strides, and a type of its own among `f16`, `bf16`, `f32` and `f64`. Every run gives the same
// bits.
namespace ruda::dnn {

/// What a batch norm has seen so far, with one element for each channel.
struct RunningStatistics {
  DeviceTensor mean;
  DeviceTensor variance;

  /// The share that the batch's mean and unbiased variance get in the update.
  f64 momentum = 0.1;

  /// They are used in place of the batch's, and stay as they are.
  bool frozen = false;
};

struct NormOptions {
  /// They have the shape of the normalised axes in a layer or RMS norm, and are `[channels]` in the others.
  std::optional<DeviceTensor> weight{};
  std::optional<DeviceTensor> bias{};

  /// It is added to `x` first, and the rounded sum is normalised. That is written to `sum`, which may be `x` or the
  /// residual, or else to a new tensor of a type that holds both.
  std::optional<DeviceTensor> residual{};
  std::optional<DeviceTensor> sum{};

  /// By default 1e-5, but in an RMS norm the epsilon of `f32`, or of `f64` for that type.
  std::optional<f64> epsilon{};

  /// Only for a layer or RMS norm: how many of the last axes are normalised. By default one.
  std::optional<usize> axes{};

  /// Only for a batch norm.
  std::optional<RunningStatistics> running{};

  RowTiling tiling{};
};

/// An instance norm is a group norm.
enum class Norm : u8 { layer, rms, batch, frozen_batch, group };

/// All that the backward pass needs. Its tensors must stay as they are until then.
struct NormState {
  Norm norm;

  /// `x` itself, or its sum with the residual.
  DeviceTensor input;

  /// Of `f32`, or of `f64` for that type. They have the axes that are not normalised, or are `[batch, groups]`. An RMS
  /// norm has no mean.
  std::optional<DeviceTensor> mean;
  DeviceTensor inverse_deviation;

  std::optional<DeviceTensor> weight{};
  std::optional<DeviceTensor> bias{};
  std::optional<DType> residual_dtype{};
};

/// The output has the type of `x`, and its axes lie in memory in the same order.
struct NormResult {
  DeviceTensor output;
  NormState state;
};

// A given `output` may overlap `x` and the residual.

/// Over the last axes.
NormResult layer_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options = {});
NormState layer_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                          const NormOptions& options = {});

/// The same, as if the mean were zero.
NormResult rms_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options = {});
NormState rms_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                        const NormOptions& options = {});

/// Over each channel of `x`, which is `[batch, channels, ...]`.
NormResult batch_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options = {});
NormState batch_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                          const NormOptions& options = {});

/// Over each sample's part of each of `groups` equal sets of neighbouring channels.
NormResult group_norm(const ComputeClient& client, const DeviceTensor& x, usize groups,
                      const NormOptions& options = {});
NormState group_norm_into(const ComputeClient& client, const DeviceTensor& x, usize groups, const DeviceTensor& output,
                          const NormOptions& options = {});

/// The same with a group for each channel.
NormResult instance_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options = {});
NormState instance_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                             const NormOptions& options = {});

struct NormBackwardOptions {
  /// What other uses of the state's `input` add to its gradient, such as the next residual connection.
  std::optional<DeviceTensor> input_gradient{};

  RowTiling tiling{};
};

struct NormGradients {
  DeviceTensor x;
  std::optional<DeviceTensor> weight{};
  std::optional<DeviceTensor> bias{};

  /// The same numbers as `x`, and the same tensor unless the types differ.
  std::optional<DeviceTensor> residual{};
};

/// The gradients of all that the forward call of any norm was given. That of `x` has the type of `output_gradient`.
NormGradients norm_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const NormState& state,
                            const NormBackwardOptions& options = {});

/// Those for which there is a tensor. Those of `x` and the residual may overlap the inputs of their shape.
void norm_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const NormState& state,
                        const NormGradients& gradients, const NormBackwardOptions& options = {});

}  // namespace ruda::dnn
