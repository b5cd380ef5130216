#include "index/lookup.hpp"

#include <algorithm>

namespace ruda::prim::walk {
namespace {

template <class T>
ItemType vector_of(usize lanes) {
  return lanes == 2 ? ItemType::of<Vector<T, 2>>()
                    : (lanes == 4 ? ItemType::of<Vector<T, 4>>() : ItemType::of<Vector<T, 8>>());
}

ItemType vector_of(DType dtype, usize lanes) {
  return dtype == DType::f32 ? vector_of<f32>(lanes)
                             : (dtype == DType::f16 ? vector_of<f16>(lanes) : vector_of<bf16>(lanes));
}

}  // namespace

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

usize Lookup::merge_neighbours(usize most_bytes) {
  walk.simplify(0, walk.rank, values);
  const usize last = walk.rank - 1;
  std::vector<Operand>& operands = walk.operands;
  usize size = operands[table].type.size();
  const auto stays_together = [&] {
    const u64 bits = operands[values].memory.raw().address() | operands[table].memory.raw().address() |
                     operands[table].memory.size();
    return size < most_bytes && bits % (2 * size) == 0 && walk.extents[last] % 2 == 0 &&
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
  return size;
}

void Lookup::widen() {
  const DType carrier = carrier_of(merge_neighbours(codegen::vector_alignment));
  walk.operands[values].type = walk.operands[table].type = carrier;
}

void Lookup::vectorise(usize most_bytes) {
  const DType dtype = indexed_.dtype();
  const usize lanes = merge_neighbours(most_bytes) / size_of(dtype);
  Operand& to = walk.operands[table];
  if (lanes > 1) walk.operands[values].type = to.type = vector_of(dtype, lanes);
  // The hardware adds a lone half in a loop, which is slow where indices repeat.
  if (to.type.size() == 2 && indexed_.is_contiguous() && (to.memory.raw().address() | to.memory.size()) % 4 == 0)
    to.type = vector_of(dtype, 2);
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
