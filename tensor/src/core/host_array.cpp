#include <ruda/tensor/host_array.hpp>

#include "core/state.hpp"

namespace ruda {

using namespace tensors;

HostArray::HostArray(std::shared_ptr<const void> owner, std::span<const std::byte> bytes, DType dtype,
                     const Shape& shape)
    : owner_(std::move(owner)), bytes_(bytes), dtype_(dtype), shape_(shape) {
  require_size("HostArray", shape, dtype);
  const usize needed = shape.element_count() * size_of(dtype);
  if (bytes.size() != needed)
    refuse("HostArray", format("{} needs {} bytes, but there are {}", to_string(*this), needed, bytes.size()));
}

HostArray HostArray::operator[](usize index) const {
  if (shape_.empty() || index >= shape_[0]) refuse("HostArray", format("{} has no row {}", to_string(*this), index));
  const usize row_bytes = bytes_.size() / shape_[0];
  const Shape row(std::span(shape_.begin() + 1, shape_.end()));
  return {owner_, bytes_.subspan(index * row_bytes, row_bytes), dtype_, row};
}

HostArray HostArray::slice(usize begin, usize end) const {
  if (shape_.empty() || begin > end || end > shape_[0])
    refuse("HostArray", format("{} has no rows from {} up to {}", to_string(*this), begin, end));
  const usize row_bytes = bytes_.empty() ? 0 : bytes_.size() / shape_[0];
  Shape rows{end - begin};
  for (usize axis = 1; axis < shape_.rank(); ++axis) rows.push_back(shape_[axis]);
  return {owner_, bytes_.subspan(begin * row_bytes, (end - begin) * row_bytes), dtype_, rows};
}

Tensor HostArray::to(const ComputeClient& client) const {
  const RawBuffer buffer = client.empty_bytes(bytes_.size()).raw();
  client.write_bytes(buffer, bytes_);
  if (dtype_ != DType::boolean) return {client, DeviceTensor(buffer, dtype_, shape_)};
  // Kernels rely on a `bool` being 0 or 1, which bytes from a file need not be.
  return Tensor(client, DeviceTensor(buffer, DType::u8, shape_)) != 0;
}

void HostArray::require_dtype(DType wanted) const {
  if (wanted != dtype_) refuse("HostArray", format("cannot read {} as {}", to_string(*this), name_of(wanted)));
}

std::string to_string(const HostArray& array) { return std::string(name_of(array.dtype())) + to_string(array.shape()); }

}  // namespace ruda
