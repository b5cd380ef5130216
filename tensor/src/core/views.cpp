#include <algorithm>
#include <numeric>

#include "core/state.hpp"

namespace ruda {
namespace tensors {

Tensor view_of(const Tensor& tensor, const Layout& layout) {
  const std::shared_ptr<State>& whole = whole_of(tensor);
  Tensor view = tensor_of({whole->placed.node, layout});
  if (is_grad_enabled() || !whole->step) state_of(view).base = whole;
  return view;
}

namespace {

using detail::WideInteger;

/// A bound of a slice, within the extent.
usize bound_within(WideInteger bound, usize extent) {
  return bound.negative ? extent - std::min(0 - bound.bits, extent) : std::min(bound.bits, extent);
}

std::string text_of(WideInteger value) {
  return value.negative ? std::to_string(static_cast<i64>(value.bits)) : std::to_string(value.bits);
}

/// Each axis as it is, but `change` adds whatever takes the place of one.
template <class Change>
Tensor with_axis_changed(const Tensor& tensor, usize changed, Change change) {
  const Layout& old = layout_of(tensor);
  Layout layout{.offset = old.offset};
  for (usize axis = 0; axis < old.rank(); ++axis)
    axis == changed ? change(layout, old.strides[axis]) : layout.push_back(old.extent(axis), old.strides[axis]);
  return view_of(tensor, layout);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor Tensor::reshape(const Shape& shape) const {
  require_size("reshape", shape, dtype());
  if (shape.element_count() != element_count()) {
    refuse("reshape", format("{} has {} elements, but {} has {}", describe(*this), element_count(), to_string(shape),
                             shape.element_count()));
  }
  const Layout wanted = Layout::row_major(shape);
  const std::optional<Layout> layout = compose(wanted, layout_of(*this));
  return layout ? view_of(*this, *layout) : view_of(contiguous(), wanted);
}

Tensor Tensor::reshape(std::initializer_list<Integer> extents) const {
  const auto is_open = [](Integer extent) { return extent.negative && extent.bits == ~u64{0}; };
  const auto shape_with = [&](usize rest) {
    Shape shape;
    for (const Integer extent : extents) shape.push_back(is_open(extent) ? rest : extent);
    return shape;
  };
  const auto open = std::ranges::count_if(extents, is_open);
  if (open == 0) return reshape(shape_with(0));
  const usize known = shape_with(1).element_count();
  if (open > 1 || known == 0 || element_count() % known != 0) {
    std::vector<std::string> texts;
    for (const Integer extent : extents) texts.push_back(text_of(extent));
    refuse("reshape", format("no one extent for -1 gives [{}] the {} elements of {}", detail::join(texts),
                             element_count(), describe(*this)));
  }
  return reshape(shape_with(element_count() / known));
}

Tensor Tensor::flatten(int first, int last) const {
  if (rank() == 0) return unsqueeze(0).flatten(first, last);
  const usize from = axis_in("flatten", *this, first);
  const usize to = axis_in("flatten", *this, last);
  if (from > to) refuse("flatten", format("axis {} of {} comes after axis {}", first, describe(*this), last));
  std::vector<usize> extents(shape().begin(), shape().begin() + from);
  extents.push_back(std::accumulate(shape().begin() + from, shape().begin() + to + 1, usize{1}, std::multiplies{}));
  extents.insert(extents.end(), shape().begin() + to + 1, shape().end());
  return reshape(Shape(extents));
}

Tensor Tensor::squeeze(int axis) const {
  return shape()[axis_in("squeeze", *this, axis)] == 1 ? select(axis, 0) : view_of(*this, layout_of(*this));
}

Tensor Tensor::unsqueeze(int axis) const {
  const usize at = axis_in("unsqueeze", *this, axis, 1);
  if (rank() == ir::max_rank)
    refuse("unsqueeze", format("{} already has the most axes, {}", describe(*this), ir::max_rank));
  std::vector<usize> extents(shape().begin(), shape().end());
  extents.insert(extents.begin() + static_cast<i64>(at), 1);
  return reshape(Shape(extents));
}

Tensor Tensor::permute(const std::vector<int>& axes) const {
  AxisOrder order{};
  AxisSet named = 0;
  for (usize i = 0; i < std::min(axes.size(), rank()); ++i) {
    order[i] = static_cast<u8>(axis_in("permute", *this, axes[i]));
    named |= 1U << order[i];
  }
  if (axes.size() != rank() || named + 1 != 1U << rank())
    refuse("permute", format("[{}] does not name each axis of {} once", detail::join(axes), describe(*this)));
  return view_of(*this, layout_of(*this).permuted(order));
}

Tensor Tensor::transpose(int first, int second) const {
  AxisOrder order{};
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis_in("transpose", *this, first)], order[axis_in("transpose", *this, second)]);
  return view_of(*this, layout_of(*this).permuted(order));
}

Tensor Tensor::slice(int axis, Integer begin, Integer end, Integer step) const {
  const usize at = axis_in("slice", *this, axis);
  if (step.negative || step.bits == 0)
    refuse("slice", format("the step is {}, but must be positive; flip reverses an axis", text_of(step)));
  const usize first = bound_within(begin, shape()[at]);
  const usize past = bound_within(end, shape()[at]);
  const usize extent = past > first ? (past - first - 1) / step.bits + 1 : 0;
  return with_axis_changed(*this, at, [&](Layout& layout, i64 stride) {
    if (extent != 0) layout.offset += stride * static_cast<i64>(first);
    layout.push_back(extent, extent > 1 ? stride * static_cast<i64>(step.bits) : 0);
  });
}

Tensor Tensor::select(int axis, Integer index) const {
  const usize at = axis_in("select", *this, axis);
  const usize extent = shape()[at];
  if (index.negative ? 0 - index.bits > extent : index.bits >= extent)
    refuse("select", format("{} has no index {} along axis {}", describe(*this), text_of(index), axis));
  return with_axis_changed(*this, at, [&](Layout& layout, i64 stride) {
    layout.offset += stride * static_cast<i64>(bound_within(index, extent));
  });
}

Tensor Tensor::flip(int axis) const {
  const usize at = axis_in("flip", *this, axis);
  return with_axis_changed(*this, at, [&](Layout& layout, i64 stride) {
    layout.offset += stride * (static_cast<i64>(shape()[at]) - 1);
    layout.push_back(shape()[at], -stride);
  });
}

Tensor Tensor::expand(const Shape& shape) const {
  if (!broadcasts_to(this->shape(), shape))
    refuse("expand", format("cannot broadcast {} to {}", describe(*this), to_string(shape)));
  require_size("expand", shape, dtype());
  return view_of(*this, layout_of(*this).expanded(shape));
}

}  // namespace ruda
