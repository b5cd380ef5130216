#include "index/lookup.hpp"

#include <algorithm>

namespace ruda::prim::walk {

Lookup::Lookup(std::string_view name, std::span<const usize> shape, const DeviceTensor& moved,
               const DeviceTensor& indexed, Role table_role)
    : op(name), walk(shape), indexed_(indexed) {
  walk.operands.reserve(8);
  walk.add(table_role == Role::table ? Role::output : Role::input, moved, moved.dtype());
  const i64 origin = walk.add(table_role, indexed, indexed.dtype()).origin;
  walk.add_position().origin = origin;
}

void Lookup::follow(usize axis, usize table_axis) {
  if (walk.extents[axis] > 1) walk.operands[base].strides[axis] = indexed_.strides()[table_axis];
}

void Lookup::index_along(usize table_axis) {
  const usize extent = indexed_.shape()[table_axis];
  if (extent == 0 && walk.count() != 0)
    refuse(op, format("{} has no elements to take along axis {}", to_string(indexed_), table_axis));
  axes_.push_back({extent, extent > 1 ? indexed_.strides()[table_axis] : 0});
}

void Lookup::widen() {
  walk.simplify(0, walk.rank, values);
  const usize last = walk.rank - 1;
  std::vector<Operand>& operands = walk.operands;
  usize size = operands[table].type.size();
  const auto stays_together = [&] {
    const u64 bits = operands[values].memory.raw().address() | operands[table].memory.raw().address() |
                     operands[table].memory.size();
    return size < codegen::vector_alignment && bits % (2 * size) == 0 && walk.extents[last] % 2 == 0 &&
           has_runs(walk, operands[values], last, 2) && has_runs(walk, operands[base], last, 2) &&
           std::ranges::all_of(axes_, [](const Axis& axis) { return axis.stride % 2 == 0; }) &&
           std::all_of(operands.begin() + first_index, operands.end(),
                       [&](const Operand& index) { return index.strides[last] == 0; });
  };
  for (; stays_together(); size *= 2) {
    walk.extents[last] /= 2;
    for (Axis& axis : axes_) axis.stride /= 2;
    for (const Slot slot : {values, base}) {
      operands[slot].origin /= 2;
      for (usize axis = 0; axis < last; ++axis) operands[slot].strides[axis] /= 2;
    }
  }
  operands[values].type = operands[table].type = carrier_of(size);
}

void Lookup::add_axes() {
  for (const auto& [extent, stride] : axes_) {
    walk.add(Role::input, Value(static_cast<i64>(extent)));
    walk.add(Role::input, Value(stride));
  }
}

Lookup::Form Lookup::form() const {
  return {static_cast<u32>(axes_.size()), indexed_.reach().end - indexed_.reach().begin > ~u32{0}};
}

}  // namespace ruda::prim::walk
