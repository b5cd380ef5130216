#pragma once

// The ops of neural networks, in the namespace `ruda::nn`. They have PyTorch's meanings, and gradients unless they say
// otherwise. A tensor that is optional, such as a bias, is left out by passing an undefined one.

#include <ruda/tensor/nn/activation.hpp>
#include <ruda/tensor/nn/attention.hpp>
#include <ruda/tensor/nn/cross_entropy.hpp>
#include <ruda/tensor/nn/dropout.hpp>
#include <ruda/tensor/nn/embedding.hpp>
#include <ruda/tensor/nn/experts.hpp>
#include <ruda/tensor/nn/norm.hpp>
#include <ruda/tensor/nn/spatial.hpp>
#include <ruda/tensor/ops.hpp>
