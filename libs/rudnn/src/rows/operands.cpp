#include "rows/operands.hpp"

#include <bit>

namespace ruda::dnn::rows {

CheckedOperands::CheckedOperands(const ComputeClient& client, std::string_view op, Name name, const DeviceTensor& main,
                                 const RowTiling& tiling)
    : client_(client), op_(op) {
  if (tiling.units > 1024 || (tiling.units % 32 != 0 && !std::has_single_bit(tiling.units)))
    refuse(op,
           format("the tiling has {} units, but needs a power of two or a multiple of 32, up to 1024", tiling.units));
  if (tiling.cluster > 8)
    refuse(op, format("the tiling has a cluster of {} groups, but 8 is the most", tiling.cluster));
  add({name, main, true, false}, main.shape());
}

CheckedOperands& CheckedOperands::input(Name name, const std::optional<DeviceTensor>& tensor) {
  return tensor ? add({name, *tensor, true, false}, entries_[0].tensor.shape()) : *this;
}

CheckedOperands& CheckedOperands::output(Name name, const std::optional<DeviceTensor>& tensor) {
  return tensor ? add({name, *tensor, true, true}, entries_[0].tensor.shape()) : *this;
}

CheckedOperands& CheckedOperands::input(Name name, const std::optional<DeviceTensor>& tensor, const Shape& shape) {
  return tensor ? add({name, *tensor, false, false}, shape) : *this;
}

CheckedOperands& CheckedOperands::output(Name name, const std::optional<DeviceTensor>& tensor, const Shape& shape) {
  return tensor ? add({name, *tensor, false, true}, shape) : *this;
}

CheckedOperands& CheckedOperands::integers(Name name, const DeviceTensor& tensor, const Shape& shape) {
  return add({name, tensor, false, false, false}, shape);
}

CheckedOperands& CheckedOperands::add(const Entry& entry, const Shape& shape) {
  const DeviceTensor& tensor = entry.tensor;
  if (entry.is_float) {
    require_float_tensor(client_, op_, entry.name, tensor);
  } else if (!is_integer(tensor.dtype())) {
    refuse(op_, format("{} is {}, but must hold integers", entry.name, to_string(tensor)));
  }
  if (tensor.shape() != shape) {
    refuse(op_, format("{} is {}, but must have the shape {}, because {} is {}", entry.name, to_string(tensor),
                       to_string(shape), entries_[0].name, to_string(entries_[0].tensor)));
  }
  entry.is_written ? require_output(client_, op_, entry.name, tensor) : require_on(client_, op_, entry.name, tensor);
  for (const Entry& other : entries_) {
    const bool may_replace = entry.is_whole && other.is_whole && !other.is_written;
    if (entry.is_written && !may_replace) require_apart(op_, entry.name, tensor, other.name, other.tensor);
  }
  entries_.push_back(entry);
  return *this;
}

std::optional<DeviceTensor> reshaped(const std::optional<DeviceTensor>& tensor, const Shape& shape) {
  return tensor ? std::optional(tensor->reshape(shape)) : std::nullopt;
}

Shape without(const Shape& shape, AxisSet axes) {
  Shape left;
  for (usize axis = 0; axis < shape.rank(); ++axis) {
    if (!axes[axis]) left.push_back(shape[axis]);
  }
  return left;
}

}  // namespace ruda::dnn::rows
