#pragma once

#include <ruda/tensor/nn/cross_entropy.hpp>

// The losses besides `cross_entropy`, as in `torch.nn.functional`. They fuse, and give `f32` for halves. The target has
// the shape of `x`, unless it holds labels: broadcasting would hide a mistake.
namespace ruda::nn {

Tensor mse_loss(const Tensor& x, const Tensor& target, LossReduction reduction = LossReduction::mean);
Tensor l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction = LossReduction::mean);

/// Half the squared error up to `delta`, and linear beyond. The second is that over `beta`.
Tensor huber_loss(const Tensor& x, const Tensor& target, f64 delta = 1, LossReduction reduction = LossReduction::mean);
Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, f64 beta = 1,
                      LossReduction reduction = LossReduction::mean);

/// Of probabilities, whose logarithms count as at least -100. One outside [0, 1] gives NaN.
Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, LossReduction reduction = LossReduction::mean);

/// Of logits. `positive_weights` broadcast to them, and multiply the term for a target of 1.
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const Tensor& positive_weights = {},
                                        LossReduction reduction = LossReduction::mean);

/// `target * (log(target) - x)`, where `x` has log-probabilities. The mean is over all elements.
Tensor kl_divergence(const Tensor& x, const Tensor& target, LossReduction reduction = LossReduction::mean);

struct NllOptions {
  LossReduction reduction = LossReduction::mean;
  i64 ignored_label = -100;

  /// One for each class.
  Tensor weights{};
};

/// Minus `x`, `[batch, classes, ...]`, at the integer labels, `[batch, ...]`. One that is neither a class nor ignored
/// makes the next wait throw `AssertionError`.
Tensor nll_loss(const Tensor& x, const Tensor& labels, const NllOptions& options = {});

}  // namespace ruda::nn
