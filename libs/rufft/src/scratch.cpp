#include "scratch.hpp"

#include <algorithm>
#include <numeric>

#include "common/checks.hpp"

namespace ruda::fft {
namespace {

/// Enough that the gaps between launches do not count.
constexpr usize part_bytes = usize{128} << 20;

}  // namespace

Shape with_extent(const Shape& shape, usize axis, usize extent) {
  Shape changed;
  for (usize i = 0; i < shape.rank(); ++i) changed.push_back(i == axis ? extent : shape[i]);
  return changed;
}

Parts::Parts(const DeviceTensor& model, AxisSet whole_axes, const Shape& shape, usize room)
    : shape_(shape), inner_first_(shape.rank()), extents_(shape.begin(), shape.end()) {
  std::iota(inner_first_.begin(), inner_first_.end(), 0);
  std::ranges::sort(inner_first_, {}, [&](usize axis) { return std::pair(std::abs(model.strides()[axis]), ~axis); });

  // A part takes all of the inner batch axes, some of one, and one index of each outer one.
  for (const usize axis : inner_first_) room /= whole_axes[axis] ? shape[axis] : 1;
  for (const usize axis : inner_first_) {
    if (whole_axes[axis]) continue;
    extents_[axis] = divide_up(shape[axis], divide_up(shape[axis], std::max<usize>(room, 1)));
    room /= shape[axis];
  }
}

usize Parts::count() const {
  usize parts = 1;
  for (const usize axis : inner_first_) parts *= divide_up(shape_[axis], extents_[axis]);
  return parts;
}

DeviceTensor Parts::part_of(DeviceTensor tensor, usize part) const {
  for (const usize axis : inner_first_) {
    const usize pieces = divide_up(shape_[axis], extents_[axis]);
    const usize begin = part % pieces * extents_[axis];
    if (pieces != 1)
      tensor = tensor.slice(static_cast<int>(axis), begin, std::min(begin + extents_[axis], shape_[axis]));
    part /= pieces;
  }
  return tensor;
}

DeviceTensor Parts::make_scratch(const ComputeClient& client, DType dtype) const {
  std::vector<i64> strides(shape_.rank());
  usize size = 1;
  for (const usize axis : inner_first_) {
    strides[axis] = static_cast<i64>(size);
    size *= extents_[axis];
  }
  return {client.empty_tensor({size}, dtype).storage(), dtype, Shape(extents_), Strides(strides)};
}

void in_parts_with_scratch(
    const ComputeClient& client, const DeviceTensor& in, const DeviceTensor& out, AxisSet whole_axes,
    const Shape& shape, DType dtype,
    const std::function<void(const DeviceTensor&, const DeviceTensor&, const DeviceTensor&)>& body) {
  const Parts parts(out, whole_axes, shape, part_bytes / size_of(dtype));
  const DeviceTensor whole = parts.make_scratch(client, dtype);
  for (usize part = 0; part < parts.count(); ++part) {
    const DeviceTensor to = parts.part_of(out, part);
    DeviceTensor scratch = whole;
    for (usize axis = 0; axis < shape.rank(); ++axis) {
      if (!whole_axes[axis]) scratch = scratch.slice(static_cast<int>(axis), 0, to.shape()[axis]);
    }
    body(parts.part_of(in, part), to, scratch);
  }
}

}  // namespace ruda::fft
