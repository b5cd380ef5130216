#pragma once

#include <ruda/tensor/tensor.hpp>

// `exp(x) / sum(exp(x))` along one axis, and its logarithm, by ruDNN. Integers and bools give `f32`. Where every
// element along the axis is minus infinity, the probabilities are zero.
namespace ruda {

Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

}  // namespace ruda
