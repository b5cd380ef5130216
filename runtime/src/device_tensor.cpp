#include <ruda/runtime/device_tensor.hpp>

#include <algorithm>
#include <numeric>
#include <vector>

#include <ruda/ir/error.hpp>
#include <ruda/runtime/quantisation.hpp>

#include "support/format.hpp"
#include "wide_integer.hpp"

namespace ruda {
namespace {

using detail::fail;
using detail::WideInteger;

/// A tensor's layout in a form that is easy to edit.
struct Layout {
  explicit Layout(const DeviceTensor& of)
      : tensor(of),
        shape(of.shape().begin(), of.shape().end()),
        strides(of.strides().begin(), of.strides().end()),
        offset(of.offset()) {}

  /// Moves the origin along an axis. An empty tensor has no elements to move among.
  void advance(usize axis, usize steps) {
    if (tensor.element_count() != 0 && steps < shape[axis]) offset += steps * static_cast<usize>(strides[axis]);
  }

  DeviceTensor view() const { return {tensor.storage(), tensor.dtype(), Shape(shape), Strides(strides), offset}; }

  const DeviceTensor& tensor;
  std::vector<usize> shape;
  std::vector<i64> strides;
  usize offset;
};

usize axis_of(std::string_view op, const DeviceTensor& tensor, int axis) {
  try {
    return detail::checked_axis(axis, tensor.rank());
  } catch (const ArgumentError&) {
    fail<ArgumentError>("{}: {} has no axis {}", op, to_string(tensor), axis);
  }
}

}  // namespace

DeviceTensor::DeviceTensor(RawBuffer storage, DType dtype, const Shape& shape, const Strides& strides, usize offset)
    : storage_(std::move(storage)), dtype_(dtype), shape_(shape), strides_(strides), offset_(offset) {
  storage_.check_holds(size_of(dtype), size_of(dtype));
  if (strides.size() != shape.rank()) {
    fail<ArgumentError>("DeviceTensor: the shape {} and the strides {} differ in rank", to_string(shape),
                        to_string(strides));
  }
  const usize available = storage_.size_bytes() / size_of(dtype);
  const bool is_empty = shape.element_count() == 0;
  auto lowest = static_cast<i64>(offset);
  auto highest = lowest;
  bool fits = offset <= available;
  for (usize axis = 0; axis < rank() && !is_empty; ++axis) {
    i64 span = 0;
    fits = fits && !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &span);
    i64& end = span < 0 ? lowest : highest;
    fits = fits && !__builtin_add_overflow(end, span, &end);
  }
  reach_ = {static_cast<usize>(lowest), static_cast<usize>(highest) + (is_empty ? 0 : 1)};
  if (!fits || lowest < 0 || reach_.end > available) {
    fail<ArgumentError>("DeviceTensor: {} with strides {} and offset {} does not fit in {} elements", to_string(*this),
                        to_string(strides), offset, available);
  }
}

DeviceTensor::DeviceTensor(const RawBuffer& storage, DType dtype, const Shape& shape)
    : DeviceTensor(storage, dtype, shape, shape.contiguous_strides()) {
  if (element_count() * size_of(dtype) != storage.size_bytes()) {
    fail<ArgumentError>("DeviceTensor: {} has {} elements, but the buffer has {}", to_string(*this), element_count(),
                        storage.size_bytes() / size_of(dtype));
  }
}

DeviceTensor::DeviceTensor(RawBuffer storage, const Shape& shape, std::shared_ptr<const Quantisation> quantisation)
    : storage_(std::move(storage)),
      dtype_(DType::u8),
      shape_(shape),
      offset_(0),
      quantisation_(std::move(quantisation)) {
  if (!is_quantised()) throw ArgumentError("DeviceTensor: a quantised tensor needs its quantisation parameters");
}

void DeviceTensor::refuse_quantised() const {
  fail<ArgumentError>("{} is quantised, and has no plain elements; dequantise it, or use an op of ruda::quant",
                      to_string(*this));
}

bool DeviceTensor::is_contiguous() const {
  const Strides& steps = strides();
  usize expected = 1;
  for (usize axis = rank(); axis-- > 0;) {
    const usize extent = shape_.begin()[axis];
    if (extent != 1 && static_cast<usize>(steps.begin()[axis]) != expected) return element_count() == 0;
    expected *= extent;
  }
  return true;
}

DeviceTensor DeviceTensor::slice(int axis, WideInteger begin, WideInteger end, WideInteger step) const {
  const usize at = axis_of("slice", *this, axis);
  if (begin.negative || end.negative || begin.bits > end.bits || end.bits > shape_[at] || step.negative ||
      step.bits == 0) {
    fail<ArgumentError>("slice: cannot take {} to {} in steps of {} along axis {} of {}", to_string(begin),
                        to_string(end), to_string(step), axis, to_string(*this));
  }
  if (is_quantised()) return quantisation_->slice(at, begin.bits, end.bits, step.bits);
  Layout layout(*this);
  layout.advance(at, begin.bits);
  layout.shape[at] = begin.bits == end.bits ? 0 : (end.bits - begin.bits - 1) / step.bits + 1;
  if (layout.shape[at] > 1 && element_count() != 0) layout.strides[at] *= static_cast<i64>(step.bits);
  return layout.view();
}

DeviceTensor DeviceTensor::select(int axis, WideInteger index) const {
  const usize at = axis_of("select", *this, axis);
  if (index.negative || index.bits >= shape_[at]) {
    fail<ArgumentError>("select: {} has no index {} along axis {}", to_string(*this), to_string(index), axis);
  }
  if (is_quantised()) return quantisation_->select(at, index.bits);
  Layout layout(*this);
  layout.advance(at, index.bits);
  layout.shape.erase(layout.shape.begin() + static_cast<i64>(at));
  layout.strides.erase(layout.strides.begin() + static_cast<i64>(at));
  return layout.view();
}

DeviceTensor DeviceTensor::permute(std::span<const int> axes) const {
  std::vector<bool> is_taken(rank());
  for (const int axis : axes) is_taken[axis_of("permute", *this, axis)] = true;
  if (axes.size() != rank() || std::ranges::count(is_taken, false) != 0) {
    fail<ArgumentError>("permute: [{}] does not name each axis of {} once", detail::join(axes), to_string(*this));
  }
  if (is_quantised()) return quantisation_->permute(axes);
  Layout layout(*this);
  for (usize to = 0; to < rank(); ++to) {
    layout.shape[to] = shape_[axes[to]];
    layout.strides[to] = strides_[axes[to]];
  }
  return layout.view();
}

DeviceTensor DeviceTensor::transpose(int first, int second) const {
  std::vector<int> axes(rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis_of("transpose", *this, first)], axes[axis_of("transpose", *this, second)]);
  return permute(axes);
}

DeviceTensor DeviceTensor::flip(int axis) const {
  const usize at = axis_of("flip", *this, axis);
  if (shape_[at] <= 1 || element_count() == 0) return *this;
  Layout layout(*this);
  layout.advance(at, shape_[at] - 1);
  layout.strides[at] = -layout.strides[at];
  return layout.view();
}

DeviceTensor DeviceTensor::expand(const Shape& shape) const {
  if (is_quantised()) refuse_quantised();
  std::vector<i64> strides(shape.rank());
  for (int axis = -1; axis >= -static_cast<int>(rank()); --axis) {
    if (shape.rank() < rank() || (shape_[axis] != shape[axis] && shape_[axis] != 1)) {
      fail<ArgumentError>("expand: cannot broadcast {} to {}", to_string(*this), to_string(shape));
    }
    if (shape_[axis] == shape[axis]) strides.end()[axis] = strides_[axis];
  }
  return {storage_, dtype_, shape, Strides(strides), offset_};
}

DeviceTensor DeviceTensor::reshape(const Shape& shape) const {
  if (shape.element_count() != element_count()) {
    fail<ArgumentError>("reshape: {} has {} elements, but {} has {}", to_string(*this), element_count(),
                        to_string(shape), shape.element_count());
  }
  if (is_quantised()) return quantisation_->reshape(shape);
  if (is_contiguous()) return {storage_, dtype_, shape, shape.contiguous_strides(), offset_};

  // From the innermost axis out, each new axis is cut from a run of evenly spaced elements, and a run grows by the
  // next old axis where that continues it.
  std::vector<i64> strides(shape.rank());
  usize old_axis = rank();
  usize run = 1;
  i64 stride = 1;
  for (usize axis = shape.rank(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      --old_axis;
      if (shape_[old_axis] == 1) continue;
      if (run == 1) stride = strides_[old_axis];
      if (strides_[old_axis] != stride * static_cast<i64>(run)) {
        fail<ArgumentError>("reshape: {} with strides {} cannot be viewed as {}; copy it first", to_string(*this),
                            to_string(strides_), to_string(shape));
      }
      run *= shape_[old_axis];
    }
    strides[axis] = stride;
    stride *= static_cast<i64>(shape[axis]);
    run /= shape[axis];
  }
  return {storage_, dtype_, shape, Strides(strides), offset_};
}

std::string to_string(const DeviceTensor& tensor) {
  const std::string type = tensor.is_quantised() ? tensor.quantisation()->name() : std::string(name_of(tensor.dtype()));
  return type + to_string(tensor.shape());
}

}  // namespace ruda
