#pragma once

#include <ruda/rudnn/experts.hpp>
#include <ruda/tensor/tensor.hpp>

// The steps of a mixture of experts, in order. Each token has `k` slots, and none is ever dropped. Nothing waits for
// the device. An expert or a row that is out of range makes the next wait throw `AssertionError`.
namespace ruda::nn {

using dnn::ExpertScoring;

struct RoutingOptions {
  /// Experts for each token.
  usize k = 1;
  ExpertScoring scoring = ExpertScoring::softmax;

  /// Divides a token's weights by their sum.
  bool normalises = true;

  /// Floats, `[experts]`, that are added to the scores for the choice, but not to the weights.
  Tensor bias{};
};

/// Both are `[tokens, k]`, best first.
struct Routing {
  Tensor experts;  ///< `i32`.
  Tensor weights;  ///< `f32`, or `f64` for such logits.
};

/// Chooses by `logits`, `[tokens, experts]`, among at most 1024 experts.
Routing route(const Tensor& logits, const RoutingOptions& options);

/// Gives each slot a row, in the order of the experts and then of the tokens. All are `i32`.
struct ExpertGroups {
  Tensor counts;  ///< `[experts]`: the rows of each.
  Tensor rows;    ///< `[tokens, k]`: the row of each slot.
  Tensor slots;   ///< `[tokens * k]`: the slot of each row, as `token * k + j`.
};

/// `experts` is `[tokens, k]` of any integers below `count`.
ExpertGroups group_by_expert(const Tensor& experts, usize count);

/// Copies each token of `x`, `[tokens, size]`, to its rows of `[tokens * k, size]`.
Tensor dispatch(const Tensor& x, const ExpertGroups& groups);

/// Multiplies consecutive groups of the rows of `a`, `[rows, inputs]`, each by its own matrix of `b`,
/// `[groups, inputs, outputs]`. `counts` has each group's rows as `i32`.
Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& counts);

/// Sums each token's rows of `x`, `[tokens * k, size]`, times its `weights`, `[tokens, k]`.
Tensor combine(const Tensor& x, const Tensor& weights, const ExpertGroups& groups);

}  // namespace ruda::nn
