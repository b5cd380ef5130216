#pragma once

#include <ruda/rudnn/activation_functions.hpp>
#include <ruda/runtime/client.hpp>

// Elementwise ops on floats with any strides, computed in `f32` or `f64`. A call's tensors have one shape and type. A
// new result has the layout of the input, and a given one may overlap any input.
namespace ruda::dnn {

/// An activation with its parameter: `Activation::gelu`, or `{Activation::leaky_relu, 0.2}`.
struct ActivationOptions {
  ActivationOptions(Activation chosen, std::optional<f64> given = {}) : activation(chosen), parameter(given) {}

  Activation activation;
  std::optional<f64> parameter;
};

DeviceTensor activate(const ComputeClient& client, const DeviceTensor& x, const ActivationOptions& options);
void activate_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                   const ActivationOptions& options);

/// The gradient of `x`.
DeviceTensor activate_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                               const ActivationOptions& options);
void activate_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                            const DeviceTensor& gradient, const ActivationOptions& options);

/// `activation(gate) * x`: GLU with `sigmoid`, SwiGLU with `silu`, GEGLU with `gelu`. The two may be halves of one
/// tensor.
DeviceTensor gated_unit(const ComputeClient& client, const DeviceTensor& gate, const DeviceTensor& x,
                        const ActivationOptions& options);
void gated_unit_into(const ComputeClient& client, const DeviceTensor& gate, const DeviceTensor& x,
                     const DeviceTensor& out, const ActivationOptions& options);

struct GatedUnitGradients {
  DeviceTensor gate;
  DeviceTensor x;
};

GatedUnitGradients gated_unit_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const DeviceTensor& gate, const DeviceTensor& x,
                                       const ActivationOptions& options);
void gated_unit_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DeviceTensor& gate, const DeviceTensor& x, const GatedUnitGradients& gradients,
                              const ActivationOptions& options);

/// A leaky ReLU that learns its slopes: one for all, or a vector with one for each channel along axis 1.
DeviceTensor prelu(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& slopes);

struct PreluGradients {
  DeviceTensor x;
  DeviceTensor slopes;
};

PreluGradients prelu_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                              const DeviceTensor& slopes);

}  // namespace ruda::dnn

namespace ruda::detail {

/// The parameter, its default, or 0. One that does not suit the activation is an `ArgumentError` of `op`.
f64 checked_parameter(std::string_view op, const dnn::ActivationOptions& options);

}  // namespace ruda::detail
