#include <ruda/ruprim/sort.hpp>

#include <algorithm>
#include <bit>

#include "index/lookup.hpp"

// The points of a scatter are entries times columns: along a column axis no index changes, and the table's element
// does. Only the entries are sorted, by their place in the table.
namespace ruda::prim::walk {
namespace {

usize length_of(const Operand& operand) { return operand.memory.size() / operand.type.size(); }

DeviceTensor places_within(const ComputeClient& client, usize count, const Operand& memory) {
  return client.empty_tensor({count}, length_of(memory) <= ~u32{0} ? DType::u32 : DType::u64);
}

/// Moves the axes of the entries to the front, in their order, and counts them.
usize separate_entries(Walk& walk) {
  usize entry_axes = 0;
  for (usize axis = 0; axis < walk.rank; ++axis) {
    const auto changes = [&](const Operand& index) { return index.strides[axis] != 0; };
    if (walk.operands[Lookup::base].strides[axis] == 0 ||
        std::any_of(walk.operands.begin() + Lookup::first_index, walk.operands.end(), changes)) {
      walk.move_axis(axis, entry_axes++);
    }
  }
  return entry_axes;
}

/// Where in the table each entry goes, in rising order, and where among the values it comes from.
SortedPairs<DeviceTensor, DeviceTensor> sort_entries(const ComputeClient& client, const Lookup& lookup,
                                                     usize entry_axes) {
  const Operand& table = lookup.walk.operands[Lookup::table];
  const Operand& values = lookup.walk.operands[Lookup::values];
  const usize count = lookup.walk.count(0, entry_axes);
  const SortedPairs<DeviceTensor, DeviceTensor> entries{places_within(client, count, table),
                                                        places_within(client, count, values)};

  Walk walk = lookup.walk;
  walk.rank = entry_axes;
  walk.operands[Lookup::values] = {Role::input, Source::position, DType::i64, {}, {}, values.origin, values.strides};
  walk.operands.erase(walk.operands.begin() + Lookup::table);
  walk.add(Role::input, Value(length_of(table)));
  for (const DeviceTensor& places : {entries.keys, entries.values})
    walk.add(Role::output, places.reshape(Shape(std::span(walk.extents).first(entry_axes))));
  run(client, walk, places_code(lookup), Share::points);
  sort_pairs_into(client, entries.keys, entries.values, entries.keys, entries.values,
                  {.end_bit = static_cast<u32>(std::bit_width(length_of(table)))});
  return entries;
}

}  // namespace

void write_sorted(const ComputeClient& client, Lookup& lookup, bool adds) {
  const usize entry_axes = separate_entries(lookup.walk);
  auto [keys, places] = sort_entries(client, lookup, entry_axes);

  // One axis of chunks takes the place of the entries'.
  Walk& points = lookup.walk;
  for (usize axis = 0; axis < entry_axes; ++axis) points.erase_axis(0);
  points.simplify(0, points.rank, Lookup::base);
  const usize columns = points.count();
  points.insert_axis(0, 1);
  const Operand& table = points.operands[Lookup::table];
  Operand values = points.operands[Lookup::values];
  values.role = Role::table;
  for (bool is_first = true;; is_first = false) {
    const usize count = keys.element_count();
    const usize chunks = points.extents[0] = divide_up(count, entries_per_chunk);
    const bool carries = adds && chunks > 1;
    Walk walk(std::span(points.extents).first(points.rank));
    walk.count_points(walk.add_position(), 0, walk.rank);
    walk.add_position().strides = points.operands[Lookup::base].strides;
    walk.add_position().strides = values.strides;
    walk.add_position().strides[0] = 1;
    for (const usize number : {count, columns, length_of(table)}) walk.add(Role::input, Value(number));
    walk.add(Role::table, keys);
    walk.operands.emplace_back(values).strides = {};
    walk.operands.push_back(table);
    if (is_first) walk.add(Role::table, places);
    if (carries) {
      keys = client.empty_tensor({chunks}, keys.dtype());
      walk.add(Role::written_table, keys);
      const Operand& sums =
          walk.add(Role::written_table, client.empty_tensor({chunks * columns}, sum_type(*table.type.dtype())));
      values.type = sums.type;
      values.memory = sums.memory;
      walk.count_points(values, 1, walk.rank);
    }
    run(client, walk, chunk_code(lookup.op, adds, is_first, carries), Share::one_point);
    if (!carries) return;
  }
}

}  // namespace ruda::prim::walk
