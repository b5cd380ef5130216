#pragma once

#include <optional>

#include <ruda/rudnn/row_tiling.hpp>
#include <ruda/runtime/client.hpp>

// Minus the log-softmax of `logits` at each label. The logits are of `f16`, `bf16`, `f32` or `f64`. The labels are
// integers, and have the same shape without the axis of the classes. All have any strides. A label that is neither a
// class nor ignored gives NaN, and makes the client's next wait throw `AssertionError`.
namespace ruda::dnn {

enum class LossReduction : u8 {
  mean,  ///< The sum over that of the labels' weights, which is NaN if all are ignored.
  sum,
  none,  ///< The loss has the shape of the labels.
};

struct CrossEntropyOptions {
  /// That of the classes. By default 1, or 0 in a vector.
  std::optional<int> axis{};

  LossReduction reduction = LossReduction::mean;

  /// It has no loss, no gradient and no weight.
  i64 ignored_label = -100;

  /// One for each class.
  std::optional<DeviceTensor> weights{};

  /// The share of each target, from 0 to 1, that is spread evenly over all classes.
  f64 smoothing = 0;

  /// It multiplies the gradient before that is rounded, and leaves the loss as it is.
  f64 gradient_scale = 1;

  RowTiling tiling{};
};

struct CrossEntropyResult {
  DeviceTensor loss;

  /// Of the logits, for the sum of the elements of `loss`.
  DeviceTensor gradient;
};

/// The loss, of `f32`, or of `f64` for such logits.
DeviceTensor cross_entropy(const ComputeClient& client, const DeviceTensor& logits, const DeviceTensor& labels,
                           const CrossEntropyOptions& options = {});

/// The loss and its gradient together. That has the type of the logits, and its axes lie in memory in the same order.
CrossEntropyResult cross_entropy_with_gradient(const ComputeClient& client, const DeviceTensor& logits,
                                               const DeviceTensor& labels, const CrossEntropyOptions& options = {});

/// The same into tensors of any of the four types. The gradient may be written over the logits.
void cross_entropy_with_gradient_into(const ComputeClient& client, const DeviceTensor& logits,
                                      const DeviceTensor& labels, const CrossEntropyResult& result,
                                      const CrossEntropyOptions& options = {});

/// The gradient of the logits, given that of the loss.
DeviceTensor cross_entropy_backward(const ComputeClient& client, const DeviceTensor& loss_gradient,
                                    const DeviceTensor& logits, const DeviceTensor& labels,
                                    const CrossEntropyOptions& options = {});
void cross_entropy_backward_into(const ComputeClient& client, const DeviceTensor& loss_gradient,
                                 const DeviceTensor& logits, const DeviceTensor& labels, const DeviceTensor& gradient,
                                 const CrossEntropyOptions& options = {});

}  // namespace ruda::dnn
