#include <ruda/tensor/nn/dropout.hpp>

#include <ruda/rudnn/dropout.hpp>

#include "nn/operands.hpp"

namespace ruda::nn {

Tensor dropout(const Tensor& x, f64 probability, const DropoutOptions& options) {
  const ComputeClient& client = x.client();
  if (probability == 0) {
    for (const int axis : options.shared_axes) axis_in("dropout", x, axis);
    return x;
  }
  const DeviceTensor elements = x.device_tensor();
  const DeviceTensor out = empty_in_order_of(client, elements);
  dnn::DropoutOptions call{.probability = probability, .shared_axes = options.shared_axes};
  options.generator.draw(client, [&](const prng::State& place) {
    call.random = place;
    return dnn::dropout_into(client, elements, out, call);
  });
  return with_gradient("dropout", {client, out}, {x}, {}, [call](const Backward& backward) {
    const Tensor& g = backward.gradient();
    return std::vector{Tensor(g.client(), dnn::dropout_backward(g.client(), g.device_tensor(), call))};
  });
}

}  // namespace ruda::nn
