#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ruda/tensor/tensor.hpp>

namespace ruda {

/// Elements on the host, in row-major order. They never change, so copies and views share them, on any thread.
class HostArray {
 public:
  /// Shares `bytes`, which `owner` keeps alive and which need no alignment. Throws `ArgumentError` unless they are as
  /// many as the shape needs.
  HostArray(std::shared_ptr<const void> owner, std::span<const std::byte> bytes, DType dtype, const Shape& shape);

  template <HasDType T>
    requires(!std::is_same_v<T, bool>)
  static HostArray from(std::vector<T> values, const Shape& shape) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    return {owner, std::as_bytes(std::span(*owner)), dtype_of<T>, shape};
  }

  template <HasDType T>
  static HostArray from(std::vector<T> values) {
    const Shape shape{values.size()};
    return from(std::move(values), shape);
  }

  /// An array with no axes.
  template <HasDType T>
  static HostArray scalar(T value) {
    const auto owner = std::make_shared<const T>(value);
    return {owner, std::as_bytes(std::span(owner.get(), 1)), dtype_of<T>, {}};
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  /// Views along the first axis, and under another shape. They throw `ArgumentError` on what is not there.
  HostArray operator[](usize index) const;
  HostArray slice(usize begin, usize end) const;
  HostArray reshape(const Shape& shape) const { return {owner_, bytes_, dtype_, shape}; }

  /// A copy of the elements. `T` must be the array's dtype.
  template <HasDType T>
    requires(!std::is_same_v<T, bool>)
  std::vector<T> to_vector() const {
    require_dtype(dtype_of<T>);
    std::vector<T> values(bytes_.size() / sizeof(T));
    if (!values.empty()) std::memcpy(static_cast<void*>(values.data()), bytes_.data(), bytes_.size());
    return values;
  }

  /// A copy on a device.
  Tensor to(const ComputeClient& client) const;

 private:
  void require_dtype(DType wanted) const;

  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
  DType dtype_;
  Shape shape_;
};

/// "f32[2, 3]".
std::string to_string(const HostArray& array);

}  // namespace ruda
