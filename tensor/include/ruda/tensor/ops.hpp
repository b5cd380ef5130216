#pragma once

// `Tensor` and all its ops.

#include <ruda/tensor/autodiff.hpp>
#include <ruda/tensor/fusion.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/matmul.hpp>
#include <ruda/tensor/random.hpp>
#include <ruda/tensor/reductions.hpp>
#include <ruda/tensor/softmax.hpp>
#include <ruda/tensor/tensor.hpp>
