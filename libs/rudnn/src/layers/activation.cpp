#include <ruda/rudnn/activation.hpp>

#include <cmath>

#include <ruda/ruprim/reduce.hpp>

#include "common/tensors.hpp"
#include "layers/activation.hpp"

namespace ruda::dnn {
namespace {

using layers::activation_function;
using layers::Use;

struct Named {
  std::string_view name;
  const DeviceTensor& tensor;
};

void apply(const ComputeClient& client, std::string_view op, Use use, const ActivationOptions& options,
           std::initializer_list<Named> inputs, std::initializer_list<Named> outputs) {
  const auto& [first_name, first] = *inputs.begin();
  require_float_tensor(client, op, first_name, first);
  std::vector<prim::Input> read{ruda::detail::checked_parameter(op, options)};
  for (const auto& [name, tensor] : inputs) {
    require_tensor(client, op, name, tensor, first.shape(), first.dtype());
    read.emplace_back(tensor);
  }
  std::vector<ItemTensor> written;
  for (const auto& [name, tensor] : outputs) {
    require_tensor(client, op, name, tensor, first.shape(), first.dtype());
    require_output(client, op, name, tensor);
    if (!written.empty()) require_apart(op, name, tensor, outputs.begin()->name, outputs.begin()->tensor);
    written.emplace_back(tensor);
  }
  prim::map_into(client, activation_function(options.activation, use, first.dtype()), read, written);
}

/// With the rank of `x`, so that they broadcast to it.
DeviceTensor spread_slopes(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                           const DeviceTensor& slopes) {
  require_float_tensor(client, op, "x", x);
  require_float_tensor(client, op, "slopes", slopes);
  std::vector<usize> shape(x.rank(), 1);
  if (slopes.element_count() != 1 && x.rank() >= 2) shape[1] = x.shape()[1];
  if (slopes.rank() > 1 || slopes.element_count() != Shape(shape).element_count()) {
    refuse(op, format("slopes is {}, but must be one number, or a vector with one for each channel of {}",
                      to_string(slopes), to_string(x)));
  }
  return slopes.reshape(Shape(shape));
}

}  // namespace

DeviceTensor activate(const ComputeClient& client, const DeviceTensor& x, const ActivationOptions& options) {
  DeviceTensor out = empty_in_order_of(client, x);
  activate_into(client, x, out, options);
  return out;
}

void activate_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                   const ActivationOptions& options) {
  apply(client, "activate", Use::forward, options, {{"x", x}}, {{"out", out}});
}

DeviceTensor activate_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                               const ActivationOptions& options) {
  DeviceTensor gradient = empty_in_order_of(client, x);
  activate_backward_into(client, output_gradient, x, gradient, options);
  return gradient;
}

void activate_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                            const DeviceTensor& gradient, const ActivationOptions& options) {
  apply(client, "activate_backward", Use::backward, options, {{"x", x}, {"the output's gradient", output_gradient}},
        {{"the gradient", gradient}});
}

DeviceTensor gated_unit(const ComputeClient& client, const DeviceTensor& gate, const DeviceTensor& x,
                        const ActivationOptions& options) {
  DeviceTensor out = empty_in_order_of(client, x);
  gated_unit_into(client, gate, x, out, options);
  return out;
}

void gated_unit_into(const ComputeClient& client, const DeviceTensor& gate, const DeviceTensor& x,
                     const DeviceTensor& out, const ActivationOptions& options) {
  apply(client, "gated_unit", Use::gated, options, {{"the gate", gate}, {"x", x}}, {{"out", out}});
}

GatedUnitGradients gated_unit_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const DeviceTensor& gate, const DeviceTensor& x,
                                       const ActivationOptions& options) {
  GatedUnitGradients gradients{empty_in_order_of(client, gate), empty_in_order_of(client, x)};
  gated_unit_backward_into(client, output_gradient, gate, x, gradients, options);
  return gradients;
}

void gated_unit_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DeviceTensor& gate, const DeviceTensor& x, const GatedUnitGradients& gradients,
                              const ActivationOptions& options) {
  apply(client, "gated_unit_backward", Use::gated_backward, options,
        {{"the gate", gate}, {"x", x}, {"the output's gradient", output_gradient}},
        {{"the gate's gradient", gradients.gate}, {"the gradient of x", gradients.x}});
}

DeviceTensor prelu(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& slopes) {
  const DeviceTensor spread = spread_slopes(client, "prelu", x, slopes);
  DeviceTensor out = empty_in_order_of(client, x);
  prim::map_into(client, activation_function(Activation::leaky_relu, Use::forward, x.dtype()), {spread, x}, {out});
  return out;
}

PreluGradients prelu_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                              const DeviceTensor& slopes) {
  const DeviceTensor spread = spread_slopes(client, "prelu_backward", x, slopes);
  require_tensor(client, "prelu_backward", "the output's gradient", output_gradient, x.shape(), x.dtype());
  PreluGradients gradients{empty_in_order_of(client, x), client.empty_tensor(slopes.shape(), slopes.dtype())};
  const std::vector<prim::Input> inputs{spread, x, output_gradient};
  prim::map_into(client, activation_function(Activation::leaky_relu, Use::backward, x.dtype()), inputs, {gradients.x});
  std::vector<int> shared;
  for (int axis = 0; axis < static_cast<int>(x.rank()); ++axis) {
    if (spread.shape()[axis] == 1) shared.push_back(axis);
  }
  prim::reduce_into(client, prim::Reduction::sum, inputs, shared, {gradients.slopes.reshape(spread.shape())},
                    {.before = activation_function(Activation::leaky_relu, Use::slope_share, x.dtype())});
  return gradients;
}

}  // namespace ruda::dnn

ruda::f64 ruda::detail::checked_parameter(std::string_view op, const dnn::ActivationOptions& options) {
  using namespace dnn;
  const auto& [activation, parameter] = options;
  const std::optional<f64> usual = default_parameter(activation);
  if (!parameter) return usual.value_or(0);
  const f64 given = *parameter;
  if (!usual) refuse(op, format("the activation has no parameter, but is given {}", given));
  const bool divides = activation == Activation::celu || activation == Activation::softplus;
  if (!std::isfinite(given) || (divides && given == 0))
    refuse(op, format("the parameter is {}, but must be finite{}", given, divides ? " and not 0" : ""));
  return given;
}
