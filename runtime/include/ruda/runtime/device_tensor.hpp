#pragma once

#include <initializer_list>
#include <memory>
#include <span>

#include <ruda/runtime/buffer.hpp>
#include <ruda/runtime/shape.hpp>

namespace ruda {

class Quantisation;

/// Storage, read through a shape, strides and a dtype. Every element is known to lie within the storage. The views
/// copy nothing, take negative axes from the end, and throw `ArgumentError` on what they cannot do.
///
/// A quantised tensor, which `ruda::quant` makes, has a shape and a device but no plain elements. Asking for its
/// storage, dtype or layout throws `ArgumentError`, so nothing takes its codes for the numbers that they stand for.
class DeviceTensor {
 public:
  /// `strides` and `offset` count elements.
  DeviceTensor(RawBuffer storage, DType dtype, const Shape& shape, const Strides& strides, usize offset = 0);

  /// Row-major, filling the storage exactly.
  DeviceTensor(const RawBuffer& storage, DType dtype, const Shape& shape);

  template <HasDType T>
  DeviceTensor(const Buffer<T>& buffer, const Shape& shape) : DeviceTensor(buffer.raw(), dtype_of<T>, shape) {}

  /// A quantised tensor of `shape`, whose codes lie in `storage`.
  DeviceTensor(RawBuffer storage, const Shape& shape, std::shared_ptr<const Quantisation> quantisation);

  bool is_quantised() const { return quantisation_ != nullptr; }

  /// Null for a plain tensor.
  const Quantisation* quantisation() const { return quantisation_.get(); }

  const RawBuffer& storage() const { return plain().storage_; }
  DType dtype() const { return plain().dtype_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return plain().strides_; }
  usize offset() const { return plain().offset_; }
  const DeviceInfo& device() const { return storage_.device(); }

  usize rank() const { return shape_.rank(); }
  usize element_count() const { return shape_.element_count(); }

  /// The device's address of the element at index zero.
  u64 address() const { return storage().address() + offset_ * size_of(dtype_); }

  /// Whether the elements are in row-major order with no gaps.
  bool is_contiguous() const;

  /// The elements from the lowest to the highest in the storage, gaps included.
  struct Reach {
    usize begin;
    usize end;
  };
  Reach reach() const { return plain().reach_; }

  /// Every `step`th index from `begin` up to `end` along one axis.
  DeviceTensor slice(int axis, detail::WideInteger begin, detail::WideInteger end, detail::WideInteger step = 1) const;

  /// Fixes one axis at `index`, and drops it.
  DeviceTensor select(int axis, detail::WideInteger index) const;

  /// Axis `i` of the result is axis `axes[i]` of this.
  DeviceTensor permute(std::span<const int> axes) const;
  DeviceTensor permute(std::initializer_list<int> axes) const { return permute(std::span(axes.begin(), axes.end())); }

  DeviceTensor transpose(int first = -2, int second = -1) const;
  DeviceTensor flip(int axis) const;

  /// Broadcasts to `shape`, as NumPy does.
  DeviceTensor expand(const Shape& shape) const;

  /// The same elements in row-major order under another shape, if strides can express that.
  DeviceTensor reshape(const Shape& shape) const;

 private:
  const DeviceTensor& plain() const {
    if (is_quantised()) refuse_quantised();
    return *this;
  }
  [[noreturn]] void refuse_quantised() const;

  RawBuffer storage_;
  DType dtype_;
  Shape shape_;
  Strides strides_;
  usize offset_;
  Reach reach_{};
  std::shared_ptr<const Quantisation> quantisation_;
};

/// "f32[2, 3]".
std::string to_string(const DeviceTensor& tensor);

}  // namespace ruda
