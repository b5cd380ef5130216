#include <ruda/tensor/softmax.hpp>

#include <ruda/rudnn/softmax.hpp>

#include "ops/types.hpp"

namespace ruda {

using namespace tensors;

namespace {

struct Softmax {
  const char* name;
  decltype(&dnn::softmax) forward;
  decltype(&dnn::softmax_backward) backward;
};

Tensor run(const Softmax& op, const Tensor& x, int axis) {
  if (kind_of(x.dtype()) <= Kind::integer) return run(op, x.to(DType::f32), axis);
  if (x.rank() == 0) return run(op, x.unsqueeze(0), static_cast<int>(axis_in(op.name, x, axis, 1)))[0];
  const Tensor result(x.client(), op.forward(x.client(), x.device_tensor(), axis));
  return with_gradient(op.name, result, {x}, {result}, [op, axis](const Backward& backward) {
    const Tensor& g = backward.gradient();
    return std::vector{
        Tensor(g.client(), op.backward(g.client(), g.device_tensor(), backward.saved[0].device_tensor(), axis))};
  });
}

}  // namespace

Tensor softmax(const Tensor& x, int axis) { return run({"softmax", dnn::softmax, dnn::softmax_backward}, x, axis); }

Tensor log_softmax(const Tensor& x, int axis) {
  return run({"log_softmax", dnn::log_softmax, dnn::log_softmax_backward}, x, axis);
}

}  // namespace ruda
