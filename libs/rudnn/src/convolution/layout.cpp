#include "convolution/layout.hpp"

#include <numeric>

#include <ruda/ruprim/arrange.hpp>
#include <ruda/ruprim/copy.hpp>

namespace ruda::dnn::conv {
namespace {

int from_front(const DeviceTensor& tensor, int axis) {
  return axis < 0 ? axis + static_cast<int>(tensor.rank()) : axis;
}

/// With `count` axes from `first` on replaced by `extents`.
Shape replaced(const Shape& shape, usize first, usize count, const Shape& extents) {
  Shape result;
  for (usize axis = 0; axis < first; ++axis) result.push_back(shape[axis]);
  for (const usize extent : extents) result.push_back(extent);
  for (usize axis = first + count; axis < shape.rank(); ++axis) result.push_back(shape[axis]);
  return result;
}

}  // namespace

DeviceTensor move_axis(const DeviceTensor& tensor, int from, int to) {
  std::vector<int> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from_front(tensor, from));
  axes.insert(axes.begin() + from_front(tensor, to), from_front(tensor, from));
  return tensor.permute(axes);
}

DeviceTensor split_axis(const DeviceTensor& tensor, int axis, const Shape& extents) {
  return tensor.reshape(replaced(tensor.shape(), static_cast<usize>(from_front(tensor, axis)), 1, extents));
}

bool can_merge_axes(const DeviceTensor& tensor, usize first, usize count) {
  std::optional<i64> next;
  for (usize axis = first + count; axis-- > first;) {
    if (tensor.shape()[axis] == 1) continue;
    if (next && tensor.strides()[axis] != *next) return false;
    next = tensor.strides()[axis] * static_cast<i64>(tensor.shape()[axis]);
  }
  return true;
}

DeviceTensor merge_axes(const DeviceTensor& tensor, usize first, usize count) {
  usize extent = 1;
  for (usize axis = first; axis < first + count; ++axis) extent *= tensor.shape()[axis];
  return tensor.reshape(replaced(tensor.shape(), first, count, {extent}));
}

bool is_innermost(const DeviceTensor& tensor, usize axis) {
  for (usize other = 1; other < tensor.rank(); ++other) {
    if (other != axis && tensor.shape()[other] > 1 &&
        std::abs(tensor.strides()[other]) <= std::abs(tensor.strides()[axis])) {
      return false;
    }
  }
  return true;
}

bool is_aligned(const DeviceTensor& tensor) {
  const u32 lanes = chunk_lanes(tensor.dtype());
  for (usize axis = 0; axis + 1 < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1 && (tensor.strides()[axis] < 0 || tensor.strides()[axis] % lanes != 0)) return false;
  }
  return tensor.address() % chunk_bytes == 0 && tensor.strides()[-1] == 1 && tensor.shape()[-1] % lanes == 0;
}

DeviceTensor aligned(const ComputeClient& client, const DeviceTensor& tensor) {
  if (is_aligned(tensor)) return tensor;
  const u32 lanes = chunk_lanes(tensor.dtype());
  const usize rest = tensor.shape()[-1] % lanes;
  if (rest == 0) return prim::convert(client, tensor, tensor.dtype());
  std::vector<prim::Padding> padding(tensor.rank());
  padding.back().after = static_cast<i64>(lanes - rest);
  return prim::pad(client, tensor, padding);
}

}  // namespace ruda::dnn::conv
