#include "autodiff/gradient_sum.hpp"

#include <algorithm>

#include <ruda/tensor/math.hpp>

#include "ops/reductions.hpp"

namespace ruda::tensors {
namespace {

/// Parts wait in case they turn out to tile the whole, but no more than this.
constexpr usize max_waiting_parts = 8;

std::vector<int> axes_in(const AxisOrder& order, usize rank) { return {order.begin(), order.begin() + rank}; }

/// From the gradient of a view that has each element of `whole` once.
Tensor rearranged(Tensor gradient, const Layout& view, const Layout& whole) {
  for (usize axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] < 0) gradient = gradient.flip(static_cast<int>(axis));
  }
  const AxisOrder order = whole.order();
  std::vector<int> back(whole.rank());
  for (usize i = 0; i < whole.rank(); ++i) back[order[i]] = static_cast<int>(i);
  return gradient.permute(axes_in(view.order(), view.rank())).reshape(whole.permuted(order).shape).permute(back);
}

}  // namespace

Tensor fitted(Tensor gradient, const Shape& shape, DType dtype) {
  if (is_complex(gradient.dtype()) && !is_complex(dtype)) gradient = real_part(std::move(gradient));
  if (gradient.shape() == shape) return gradient.to(dtype);
  const Layout spread = Layout::row_major(shape).expanded(gradient.shape());
  AxisSet axes = 0;
  for (usize axis = 0; axis < spread.rank(); ++axis) {
    const usize from_end = spread.rank() - axis;
    if (from_end > shape.rank() || *(shape.end() - from_end) != spread.extent(axis)) axes |= 1U << axis;
  }
  if (axes == 0 || gradient.element_count() == shape.element_count()) return gradient.reshape(shape).to(dtype);
  const DType summed = size_of(gradient.dtype()) > size_of(dtype) ? gradient.dtype() : dtype;
  return reduced(std::move(gradient), {prim::Reduction::sum, axes, summed}).reshape(shape).to(dtype);
}

void GradientSum::add_whole(Tensor gradient) {
  whole_ = whole_.is_defined() ? std::move(whole_) + std::move(gradient) : std::move(gradient);
}

void GradientSum::add(const Layout& layout, Tensor gradient) {
  const Layout place = layout.collapsed(layout.repeated_axes());
  gradient = fitted(std::move(gradient), place.shape, of_.dtype);
  if (place == of_.layout) return add_whole(std::move(gradient));
  if (place.count() == 0) return add_whole(Tensor::zeros(gradient.client(), of_.layout.shape, of_.dtype));
  if (place.count() == of_.layout.count() && of_.layout.is_dense())
    return add_whole(rearranged(std::move(gradient), place, of_.layout));
  places_.push_back(place);
  parts_.push_back(std::move(gradient));
  if (parts_.size() <= max_waiting_parts) return;
  // The sum so far counts as one more part, to which the others are then added in place.
  Tensor sum = joined_parts();
  places_ = {of_.layout};
  parts_ = {std::move(sum)};
}

Tensor GradientSum::joined_parts() {
  const Layout& whole = of_.layout;
  const bool has_sum = places_[0] == whole;
  const bool are_tiles = !has_sum && tile(places_, whole);
  const Placed& first = placed_of(parts_[0]);
  const i64 shift = first.layout.offset - places_[0].offset;
  bool are_in_place = are_tiles;
  for (usize i = 0; are_in_place && i < parts_.size(); ++i) {
    const auto& [node, layout] = placed_of(parts_[i]);
    are_in_place =
        node == first.node && layout == Layout{places_[i].shape, places_[i].strides, places_[i].offset + shift};
  }
  if (are_in_place) return tensor_of({first.node, {whole.shape, whole.strides, whole.offset + shift}});

  Tensor sum = has_sum ? parts_[0] : empty_with(parts_[0].client(), whole, of_.dtype);
  if (!has_sum && !are_tiles) sum.fill(0);
  for (usize i = has_sum ? 1 : 0; i < parts_.size(); ++i) {
    const Tensor part = part_of(sum, whole, places_[i]);
    are_tiles ? part.copy_from(std::move(parts_[i])) : part += std::move(parts_[i]);
  }
  return sum;
}

Tensor GradientSum::take() {
  if (!parts_.empty()) add_whole(joined_parts());
  parts_.clear();
  places_.clear();
  return take_whole();
}

}  // namespace ruda::tensors
