#pragma once

#include "common/checks.hpp"

// Checks of a tensor's type and shape, and new tensors that follow another's layout.
#pragma GCC visibility push(hidden)
namespace ruda::common {

/// On the client's device, and of `f16`, `bf16`, `f32` or `f64`.
void require_float_tensor(const ComputeClient& client, std::string_view op, std::string_view name,
                          const DeviceTensor& tensor);

/// On the client's device, with exactly that shape and type.
void require_tensor(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& tensor,
                    const Shape& shape, DType dtype);

/// A new tensor with no gaps, whose axes lie in memory in the order of those of `model`. It has the same rank.
DeviceTensor empty_in_order_of(const ComputeClient& client, const DeviceTensor& model, const Shape& shape, DType dtype);

inline DeviceTensor empty_in_order_of(const ComputeClient& client, const DeviceTensor& model) {
  return empty_in_order_of(client, model, model.shape(), model.dtype());
}

}  // namespace ruda::common
#pragma GCC visibility pop
