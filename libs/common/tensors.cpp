#include "common/tensors.hpp"

#include <algorithm>
#include <numeric>

namespace ruda::common {

void require_float_tensor(const ComputeClient& client, std::string_view op, std::string_view name,
                          const DeviceTensor& tensor) {
  require_on(client, op, name, tensor);
  if (is_float(tensor.dtype())) return;
  refuse(op, format("{} is {}, but must hold f16, bf16, f32 or f64", name, to_string(tensor)));
}

void require_tensor(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& tensor,
                    const Shape& shape, DType dtype) {
  require_on(client, op, name, tensor);
  if (tensor.shape() == shape && tensor.dtype() == dtype) return;
  refuse(op, format("{} is {}, but must be {}{}", name, to_string(tensor), name_of(dtype), to_string(shape)));
}

DeviceTensor empty_in_order_of(const ComputeClient& client, const DeviceTensor& model, const Shape& shape,
                               DType dtype) {
  if (model.is_contiguous()) return client.empty_tensor(shape, dtype);
  // An axis that repeats, or has one element, says nothing about the order, and keeps its place.
  std::vector<int> places;
  for (int axis = 0; axis < static_cast<int>(model.rank()); ++axis) {
    if (model.shape()[axis] > 1 && model.strides()[axis] != 0) places.push_back(axis);
  }
  std::vector<int> sorted = places;
  std::ranges::sort(sorted, {}, [&](int axis) { return std::pair(-std::abs(model.strides()[axis]), axis); });
  std::vector<int> back(model.rank());
  std::iota(back.begin(), back.end(), 0);
  for (usize i = 0; i < places.size(); ++i) back[sorted[i]] = places[i];
  std::vector<usize> stored(back.size());
  for (usize axis = 0; axis < back.size(); ++axis) stored[back[axis]] = shape[axis];
  return client.empty_tensor(Shape(stored), dtype).permute(back);
}

}  // namespace ruda::common
