#pragma once

#include <ruda/rudnn/experts.hpp>
#include <ruda/runtime/program.hpp>

// A plane takes each token, or each row.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::layers {

inline constexpr u32 expert_planes = 4;
inline constexpr usize max_experts = 1024;

struct Router {
  DType dtype;
  u32 held;  ///< Experts for each lane.
  ExpertScoring scoring;
  bool normalises;
  std::optional<DType> bias_dtype{};

  friend auto operator<=>(const Router&, const Router&) = default;
};

/// Takes `logits, experts, weights` and any bias.
const Program& route_kernel(const Router& router);

/// Takes `logits, experts, weights`, the weights' gradient and that of the logits.
const Program& route_backward_kernel(const Router& router);

/// Takes the output's gradient, `x, weights, slots`, and the gradients of `x` and of the weights.
const Program& combine_backward_kernel(DType dtype, DType weight_dtype, u32 run);

}  // namespace ruda::dnn::layers
#pragma GCC visibility pop
