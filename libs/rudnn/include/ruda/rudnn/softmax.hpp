#pragma once

#include <ruda/rudnn/row_tiling.hpp>
#include <ruda/runtime/client.hpp>

// Softmaxes along one axis of a tensor of `f16`, `bf16`, `f32` or `f64` with any strides. Where every element along the
// axis is minus infinity, the probabilities are zero. A new result has the type of the last input, and its axes lie in
// memory in the same order. A given one may have any of the four types, and may overlap the inputs.
namespace ruda::dnn {

DeviceTensor softmax(const ComputeClient& client, const DeviceTensor& x, int axis = -1);
void softmax_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output, int axis = -1,
                  const RowTiling& tiling = {});

DeviceTensor log_softmax(const ComputeClient& client, const DeviceTensor& x, int axis = -1);
void log_softmax_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output, int axis = -1,
                      const RowTiling& tiling = {});

// The gradient of `x`, given the output of the forward call and its gradient.

DeviceTensor softmax_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DeviceTensor& output, int axis = -1);
void softmax_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& output,
                           const DeviceTensor& gradient, int axis = -1, const RowTiling& tiling = {});

DeviceTensor log_softmax_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                  const DeviceTensor& output, int axis = -1);
void log_softmax_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& output, const DeviceTensor& gradient, int axis = -1,
                               const RowTiling& tiling = {});

}  // namespace ruda::dnn
