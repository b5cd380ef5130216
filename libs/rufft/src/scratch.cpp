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

void in_parts_with_scratch(
    const ComputeClient& client, const DeviceTensor& in, const DeviceTensor& out, AxisSet whole_axes,
    const Shape& shape, DType dtype,
    const std::function<void(const DeviceTensor&, const DeviceTensor&, const DeviceTensor&)>& body) {
  std::vector<usize> inner_first(shape.rank());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, [&](usize axis) { return std::abs(out.strides()[axis]); });

  // A part takes all of the inner batch axes, some of one, and one index of each outer one.
  std::vector<usize> extents(shape.begin(), shape.end());
  usize room = part_bytes / size_of(dtype);
  for (const usize axis : inner_first) room /= whole_axes[axis] ? shape[axis] : 1;
  std::vector<i64> strides(shape.rank());
  usize size = 1;
  usize parts = 1;
  for (const usize axis : inner_first) {
    if (!whole_axes[axis]) {
      extents[axis] = divide_up(shape[axis], divide_up(shape[axis], std::max<usize>(room, 1)));
      room /= shape[axis];
      parts *= divide_up(shape[axis], extents[axis]);
    }
    strides[axis] = static_cast<i64>(size);
    size *= extents[axis];
  }
  const DeviceTensor scratch(client.empty_tensor(Shape(extents), dtype).storage(), dtype, Shape(extents),
                             Strides(strides));

  for (usize part = 0; part < parts; ++part) {
    std::array<DeviceTensor, 3> views{in, out, scratch};
    usize rest = part;
    for (const usize axis : inner_first) {
      const usize count = divide_up(shape[axis], extents[axis]);
      if (count == 1) continue;
      const usize begin = rest % count * extents[axis];
      const usize end = std::min(begin + extents[axis], shape[axis]);
      const auto along = static_cast<int>(axis);
      views = {views[0].slice(along, begin, end), views[1].slice(along, begin, end),
               views[2].slice(along, 0, end - begin)};
      rest /= count;
    }
    body(views[0], views[1], views[2]);
  }
}

}  // namespace ruda::fft
