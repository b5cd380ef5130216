#include "core/layout.hpp"

#include <algorithm>

namespace ruda::tensors {
namespace {

constexpr AxisOrder in_order{0, 1, 2, 3, 4, 5, 6, 7};
static_assert(in_order.back() + 1 == ir::max_rank);

/// The same places under the fewest axes, from the innermost out.
struct Runs {
  explicit Runs(const Layout& layout) {
    for (usize axis = layout.rank(); axis-- > 0;) {
      const auto extent = static_cast<i64>(layout.extent(axis));
      if (extent == 1) continue;
      if (count != 0 && layout.strides[axis] == strides[count - 1] * extents[count - 1]) {
        extents[count - 1] *= extent;
        continue;
      }
      extents[count] = extent;
      strides[count++] = layout.strides[axis];
    }
  }

  /// The index along each run of a row-major one. A negative one has negative parts.
  std::array<i64, ir::max_rank> split(i64 index) const {
    std::array<i64, ir::max_rank> parts{};
    for (usize run = 0; run + 1 < count; ++run) {
      parts[run] = index % extents[run];
      index /= extents[run];
    }
    if (count != 0) parts[count - 1] = index;
    return parts;
  }

  usize count = 0;
  std::array<i64, ir::max_rank> extents{};
  std::array<i64, ir::max_rank> strides{};
};

}  // namespace

Layout Layout::row_major(const Shape& shape) { return dense(shape, in_order); }

Layout Layout::dense(const Shape& shape, const AxisOrder& order) {
  Layout layout{shape};
  if (shape.element_count() == 0) return layout;
  i64 stride = 1;
  for (usize i = shape.rank(); i-- > 0;) {
    const auto extent = static_cast<i64>(layout.extent(order[i]));
    layout.strides[order[i]] = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return layout;
}

Layout Layout::of(const DeviceTensor& tensor) {
  Layout layout{.offset = static_cast<i64>(tensor.offset())};
  for (usize axis = 0; axis < tensor.rank(); ++axis)
    layout.push_back(tensor.shape().begin()[axis], tensor.strides().begin()[axis]);
  return layout;
}

void Layout::push_back(usize extent, i64 stride) {
  shape.push_back(extent);
  strides[rank() - 1] = extent == 1 ? 0 : stride;
}

AxisSet Layout::repeated_axes() const {
  AxisSet axes = 0;
  for (usize axis = 0; axis < rank(); ++axis) {
    if (extent(axis) == 0) return 0;
    if (strides[axis] == 0 && extent(axis) > 1) axes |= 1U << axis;
  }
  return axes;
}

AxisOrder Layout::order() const {
  AxisOrder axes = in_order;
  for (usize i = 0; i < rank(); ++i) {
    for (usize j = i + 1; strides[axes[i]] != 0 && j < rank(); ++j) {
      if (std::abs(strides[axes[j]]) > std::abs(strides[axes[i]])) std::swap(axes[i], axes[j]);
    }
  }
  return axes;
}

std::array<i64, 2> Layout::reach() const {
  if (count() == 0) return {};
  std::array ends{offset, offset + 1};
  for (usize axis = 0; axis < rank(); ++axis)
    ends[strides[axis] < 0 ? 0 : 1] += strides[axis] * static_cast<i64>(extent(axis) - 1);
  return ends;
}

bool Layout::is_row_major() const { return count() == 0 || strides == row_major(shape).strides; }

Layout Layout::permuted(const AxisOrder& order) const {
  if (order == in_order) return *this;
  Layout result{.offset = offset};
  for (usize i = 0; i < rank(); ++i) result.push_back(extent(order[i]), strides[order[i]]);
  return result;
}

Layout Layout::expanded(const Shape& to) const {
  Layout result{.shape = to, .offset = offset};
  std::copy_n(strides.begin(), rank(), result.strides.begin() + static_cast<i64>(to.rank() - rank()));
  return result;
}

Layout Layout::collapsed(AxisSet axes) const {
  Layout result{.offset = offset};
  for (usize axis = 0; axis < rank(); ++axis) result.push_back(has(axes, axis) ? 1 : extent(axis), strides[axis]);
  return result;
}

Strides Layout::device_strides() const {
  if (count() == 0) return shape.contiguous_strides();
  std::array steps = strides;
  i64 inner = 1;
  for (usize axis = rank(); axis-- > 0;) {
    if (extent(axis) == 1) steps[axis] = inner;
    inner = std::max(std::abs(steps[axis]) * static_cast<i64>(extent(axis)), inner);
  }
  return Strides(std::span(steps).first(rank()));
}

DeviceTensor Layout::on(const RawBuffer& storage, DType dtype) const {
  return {storage, dtype, shape, device_strides(), count() == 0 ? 0 : static_cast<usize>(offset)};
}

std::optional<Layout> compose(const Layout& outer, const Layout& inner) {
  Layout result{.shape = outer.shape};
  if (outer.count() == 0) return result;
  const Runs runs(inner);
  std::array lowest = runs.split(outer.offset);
  std::array highest = lowest;
  result.offset = inner.offset;
  for (usize run = 0; run < runs.count; ++run) result.offset += lowest[run] * runs.strides[run];
  for (usize axis = 0; axis < outer.rank(); ++axis) {
    const std::array step = runs.split(outer.strides[axis]);
    for (usize run = 0; run < runs.count; ++run) {
      i64& end = (step[run] < 0 ? lowest : highest)[run];
      end += step[run] * static_cast<i64>(outer.extent(axis) - 1);
      // A step that carries into the next run is no stride.
      if (end < 0 || end >= runs.extents[run]) return std::nullopt;
      result.strides[axis] += step[run] * runs.strides[run];
    }
  }
  return result;
}

bool tile(std::vector<Layout> parts, const Layout& whole) {
  if (parts.empty() || whole.count() == 0 || !whole.is_dense()) return false;
  // Each part is a run of neighbours, repeated as the others are. Side by side, the runs must fill one period.
  std::ranges::sort(parts, {}, &Layout::offset);
  i64 next = whole.offset;
  std::optional<i64> period;
  usize count = 0;
  for (const Layout& part : parts) {
    const Runs runs(part.permuted(part.order()));
    const usize inner = runs.count != 0 && runs.strides[0] == 1 ? 1 : 0;
    const i64 own_period = runs.count > inner ? runs.strides[inner] : static_cast<i64>(whole.count());
    if (part.count() == 0 || part.offset != next || runs.count > inner + 1 || period.value_or(own_period) != own_period)
      return false;
    period = own_period;
    next += inner == 1 ? runs.extents[0] : 1;
    count += part.count();
  }
  return next - whole.offset == period && count == whole.count();
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  if (a == b || b.empty()) return a;
  if (a.empty()) return b;
  Shape both;
  for (usize from_end = std::max(a.rank(), b.rank()); from_end > 0; --from_end) {
    const auto extent = [&](const Shape& shape) { return shape.rank() < from_end ? 1 : *(shape.end() - from_end); };
    if (extent(a) != extent(b) && extent(a) != 1 && extent(b) != 1) return std::nullopt;
    both.push_back(extent(a) == 1 ? extent(b) : extent(a));
  }
  return both;
}

}  // namespace ruda::tensors
