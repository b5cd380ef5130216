#pragma once

#include <ruda/dsl/function.hpp>
#include <ruda/rudnn/activation_functions.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::dnn::layers {

/// What a map does with an activation `f`. Each takes the parameter of `f` first.
enum class Use : u8 {
  forward,         ///< Takes `x`.
  backward,        ///< Takes `x` and the output's gradient.
  gated,           ///< Takes the gate and `x`.
  gated_backward,  ///< Takes those and the output's gradient, and gives both gradients.
  slope_share,     ///< Takes what `backward` does, and gives its share of the gradient of a leaky ReLU's slope.
};

/// It computes in the arithmetic type of `dtype`.
const TracedFunction& activation_function(Activation activation, Use use, DType dtype);

}  // namespace ruda::dnn::layers
#pragma GCC visibility pop
