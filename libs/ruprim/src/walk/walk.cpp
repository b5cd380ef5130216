#include "walk/walk.hpp"

#include <algorithm>
#include <bit>

namespace ruda::prim::walk {
namespace {

/// Calls `edit` with the extents, and with each operand's strides.
template <class Edit>
void for_each_list(Walk& walk, const Edit& edit) {
  edit(walk.extents);
  for (Operand& operand : walk.operands) edit(operand.strides);
}

}  // namespace

Walk::Walk(std::span<const usize> shape) : rank(shape.size()) {
  std::ranges::copy(shape, extents.begin());
  operands.reserve(4);
}

Operand& Walk::add(Role role, const DeviceTensor& tensor, const ItemType& type) {
  const auto [begin, end] = tensor.reach();
  const Buffer<std::byte> memory(tensor.storage().slice(begin, end, size_of(tensor.dtype())));
  Operand& operand = operands.emplace_back(Operand{role, Source::memory, type, memory});
  const bool is_words = !type.dtype();
  const auto items = [&](i64 elements) { return is_words ? elements / static_cast<i64>(type.word_count()) : elements; };
  operand.origin = items(static_cast<i64>(tensor.offset() - begin));
  if (role == Role::table || role == Role::written_table) return operand;
  const usize axes = tensor.rank() - (is_words ? 1 : 0);
  for (usize axis = 0; axis < axes; ++axis) {
    if (tensor.shape().begin()[axis] > 1) operand.strides[rank - axes + axis] = items(tensor.strides().begin()[axis]);
  }
  return operand;
}

Operand& Walk::add(Role role, const Value& value) {
  return operands.emplace_back(Operand{role, Source::value, value.type(), {}, value});
}

Operand& Walk::add_position(Role role) { return operands.emplace_back(Operand{role, Source::position, DType::i64}); }

void Walk::count_points(Operand& operand, usize first, usize last) const {
  for (usize axis = first; axis < last; ++axis) operand.strides[axis] = static_cast<i64>(count(axis + 1, last));
}

usize Walk::count(usize first, usize last) const {
  usize product = 1;
  for (usize axis = first; axis < last; ++axis) product *= extents[axis];
  return product;
}

void Walk::move_axis(usize from, usize to) {
  for_each_list(*this, [&](auto& list) {
    for (usize at = from; at < to; ++at) std::swap(list[at], list[at + 1]);
    for (usize at = from; at > to; --at) std::swap(list[at], list[at - 1]);
  });
}

void Walk::insert_axis(usize at, usize extent) {
  for (Operand& operand : operands) operand.strides[rank] = 0;
  extents[rank] = extent;
  move_axis(rank++, at);
}

void Walk::erase_axis(usize at) { move_axis(at, --rank); }

usize Walk::simplify(usize first, usize last, usize leader) {
  const usize points = count(first, last);
  for (usize axis = last; axis-- > first;) {
    if (extents[axis] != 1 && points != 0) continue;
    erase_axis(axis);
    --last;
  }
  if (first == last) insert_axis(last++, points);

  for (usize axis = first + 1; axis < last; ++axis) {
    usize to = axis;
    while (to > first && distance(operands[leader], to - 1) < distance(operands[leader], axis)) --to;
    if (to != axis) move_axis(axis, to);
  }
  for (usize axis = last - 1; axis > first; --axis) {
    const auto continues = [&](const Operand& operand) {
      return operand.strides[axis - 1] == operand.strides[axis] * static_cast<i64>(extents[axis]);
    };
    if (!std::ranges::all_of(operands, continues)) continue;
    extents[axis] *= extents[axis - 1];
    erase_axis(axis - 1);
    --last;
  }
  return last - first;
}

u32 widest_run(const ItemType& type) {
  const usize size = type.size();
  return std::has_single_bit(size) ? std::max(static_cast<u32>(codegen::vector_alignment / size), 1U) : 1;
}

bool has_runs(const Walk& walk, const Operand& operand, usize axis, u32 lanes) {
  i64 bits = operand.origin;
  for (usize other = 0; other < walk.rank; ++other) bits |= other == axis ? 0 : operand.strides[other];
  return operand.strides[axis] == 1 && (bits & (lanes - 1)) == 0;
}

std::optional<Shape> broadcast(std::span<const usize> a, std::span<const usize> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape(a.first(a.size() - b.size()));
  for (usize axis = 0; axis < b.size(); ++axis) {
    const usize extent = a.last(b.size())[axis];
    if (extent != b[axis] && extent != 1 && b[axis] != 1) return std::nullopt;
    shape.push_back(extent == 1 ? b[axis] : extent);
  }
  return shape;
}

usize axis_of(std::string_view op, std::span<const usize> shape, int axis) {
  const int rank = static_cast<int>(shape.size());
  if (axis < -rank || axis >= rank) refuse(op, format("the shape {} has no axis {}", to_string(Shape(shape)), axis));
  return static_cast<usize>(axis < 0 ? axis + rank : axis);
}

std::bitset<ir::max_rank> axes_of(std::string_view op, std::span<const usize> shape, const Axes& axes) {
  if (!axes.chosen()) return (1U << shape.size()) - 1;
  std::bitset<ir::max_rank> is_chosen;
  for (const int given : *axes.chosen()) {
    const usize axis = axis_of(op, shape, given);
    if (is_chosen[axis]) refuse(op, format("[{}] names axis {} twice", ruda::detail::join(*axes.chosen()), axis));
    is_chosen[axis] = true;
  }
  return is_chosen;
}

bool broadcasts_to(std::span<const usize> from, std::span<const usize> to) {
  return from.size() <= to.size() &&
         std::ranges::equal(from, to.last(from.size()), [](usize a, usize b) { return a == b || a == 1; });
}

}  // namespace ruda::prim::walk
