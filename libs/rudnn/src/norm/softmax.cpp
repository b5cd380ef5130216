#include <ruda/rudnn/softmax.hpp>

#include "common/arithmetic.hpp"
#include "norm/formulas.hpp"
#include "rows/operands.hpp"

namespace ruda::dnn {
namespace {

using namespace rows;

void forward(const ComputeClient& client, const Formula& formula, const DeviceTensor& x, const DeviceTensor& output,
             int axis, const RowTiling& tiling) {
  CheckedOperands(client, formula.name, "x", x, tiling).output("the output", output);
  Pass(client, formula, arithmetic_of(x.dtype()), x.shape(), AxisSet().set(require_axis(formula.name, x, axis)))
      .add(Role::input, "x", x)
      .add(Role::output, "output", output)
      .run(tiling);
}

void backward(const ComputeClient& client, const Formula& formula, const DeviceTensor& output_gradient,
              const DeviceTensor& output, const DeviceTensor& gradient, int axis, const RowTiling& tiling) {
  CheckedOperands(client, formula.name, "the output", output, tiling)
      .input("the output's gradient", output_gradient)
      .output("the gradient", gradient);
  const AxisSet axes = AxisSet().set(require_axis(formula.name, output, axis));
  Pass(client, formula, arithmetic_of(output.dtype()), output.shape(), axes)
      .add(Role::input, "output", output)
      .add(Role::input, "output gradient", output_gradient)
      .add(Role::output, "gradient", gradient)
      .run(tiling);
}

}  // namespace

void softmax_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output, int axis,
                  const RowTiling& tiling) {
  forward(client, formulas::softmax, x, output, axis, tiling);
}

void log_softmax_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output, int axis,
                      const RowTiling& tiling) {
  forward(client, formulas::log_softmax, x, output, axis, tiling);
}

void softmax_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& output,
                           const DeviceTensor& gradient, int axis, const RowTiling& tiling) {
  backward(client, formulas::softmax_backward, output_gradient, output, gradient, axis, tiling);
}

void log_softmax_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& output, const DeviceTensor& gradient, int axis,
                               const RowTiling& tiling) {
  backward(client, formulas::log_softmax_backward, output_gradient, output, gradient, axis, tiling);
}

DeviceTensor softmax(const ComputeClient& client, const DeviceTensor& x, int axis) {
  DeviceTensor output = empty_in_order_of(client, x);
  softmax_into(client, x, output, axis);
  return output;
}

DeviceTensor log_softmax(const ComputeClient& client, const DeviceTensor& x, int axis) {
  DeviceTensor output = empty_in_order_of(client, x);
  log_softmax_into(client, x, output, axis);
  return output;
}

DeviceTensor softmax_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DeviceTensor& output, int axis) {
  DeviceTensor gradient = empty_in_order_of(client, output);
  softmax_backward_into(client, output_gradient, output, gradient, axis);
  return gradient;
}

DeviceTensor log_softmax_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                  const DeviceTensor& output, int axis) {
  DeviceTensor gradient = empty_in_order_of(client, output);
  log_softmax_backward_into(client, output_gradient, output, gradient, axis);
  return gradient;
}

}  // namespace ruda::dnn
