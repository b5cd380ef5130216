#pragma once

#include <ruda/rudnn/cross_entropy.hpp>
#include <ruda/tensor/tensor.hpp>

namespace ruda::nn {

using dnn::LossReduction;

struct CrossEntropyOptions {
  /// That of the classes. By default 1, or 0 in a vector.
  std::optional<int> axis{};

  LossReduction reduction = LossReduction::mean;

  /// It has no loss, no gradient and no weight.
  i64 ignored_label = -100;

  /// One for each class. They get no gradient.
  Tensor weights{};

  /// The share of each target, from 0 to 1, that is spread evenly over all classes.
  f64 smoothing = 0;

  /// It multiplies the loss, as when gradients are accumulated. Doing so afterwards costs a pass over the logits.
  f64 scale = 1;
};

/// Minus the log-softmax of `logits` at the targets, in `f32`, or `f64` for such logits. The targets are integer labels
/// without the axis of the classes, or probabilities with it. A label that is neither a class nor ignored makes the
/// next wait throw `AssertionError`.
Tensor cross_entropy(Tensor logits, const Tensor& targets, const CrossEntropyOptions& options = {});

}  // namespace ruda::nn
