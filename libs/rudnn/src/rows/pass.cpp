#include "rows/pass.hpp"

namespace ruda::dnn::rows {

Shape collapsed(const Shape& shape, AxisSet axes) {
  Shape left;
  for (const usize extent : shape) left.push_back(axes[left.rank()] ? 1 : extent);
  return left;
}

Pass& Pass::add(Role role, Name name, const std::optional<DeviceTensor>& tensor) {
  if (!tensor) return *this;
  signature.slots.push_back({name, role, tensor->dtype()});
  operands.push_back({tensor});
  return *this;
}

Pass& Pass::add_number(Name name, f64 value) {
  signature.slots.push_back({name, Role::number, signature.arithmetic});
  operands.push_back({.number = value});
  return *this;
}

Pass& Pass::add_position(Name name) {
  signature.slots.push_back({name, Role::position, DType::i32});
  operands.emplace_back();
  return *this;
}

void Pass::run(const RowTiling& tiling) const {
  const bool reduces = signature.formula->lift != nullptr;
  if (!reduces || tiling.place == RowPlace::memory || !try_resident(*this, tiling)) run_composed(*this);
}

}  // namespace ruda::dnn::rows
