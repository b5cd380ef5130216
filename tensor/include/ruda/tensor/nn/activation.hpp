#pragma once

#include <ruda/rudnn/activation.hpp>
#include <ruda/tensor/tensor.hpp>

// Elementwise ops like those of <ruda/tensor/math.hpp>, which has `sigmoid` and `tanh`. So they fuse with their
// neighbours, and become the epilogue of a product.
namespace ruda::nn {

using dnn::Activation;
using dnn::ActivationOptions;

/// One that is chosen at run time.
Tensor activate(Tensor x, const ActivationOptions& options);

Tensor relu(Tensor x);
Tensor relu6(Tensor x);
Tensor squared_relu(Tensor x);
Tensor leaky_relu(Tensor x, f64 slope = 0.01);
Tensor elu(Tensor x, f64 alpha = 1);
Tensor celu(Tensor x, f64 alpha = 1);
Tensor selu(Tensor x);
Tensor gelu(Tensor x);
Tensor gelu_tanh(Tensor x);
Tensor silu(Tensor x);
Tensor mish(Tensor x);
Tensor log_sigmoid(Tensor x);
Tensor hard_sigmoid(Tensor x);
Tensor hard_swish(Tensor x);
Tensor softplus(Tensor x, f64 beta = 1);
Tensor softsign(Tensor x);

/// A leaky ReLU that learns its slopes: one for all, or a vector with one for each channel along axis 1.
Tensor prelu(Tensor x, const Tensor& slopes);

/// `activation(gate) * x`: SwiGLU with `silu`, and GEGLU with `gelu`.
Tensor gated_unit(Tensor gate, Tensor x, const ActivationOptions& options);

/// The same with the second half of an axis as the gate of the first.
Tensor glu(const Tensor& x, int axis = -1, const ActivationOptions& options = Activation::sigmoid);

}  // namespace ruda::nn
