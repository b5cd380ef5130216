#pragma once

#include "sort/job.hpp"

// The kernels of the sorts, each traced at its first use. A `Flow`, a `KeyCode` and `Tiles` stand for what they append.
#pragma GCC visibility push(hidden)
namespace ruda::prim::sorting {

inline constexpr u32 plan_units = 256;

/// Takes `offsets, windows, table, counters, count, window, tile_size`, with a unit for each offset and each window. A
/// row of the table is a segment's start and length, and which of its tiles this is. The counters start as zeros, and
/// end as the number of rows and whether the offsets are bad.
const Program& plan_kernel(DType offset_dtype);

/// The types of a sort's values.
struct ValueTypes {
  ItemType from;
  ItemType to;

  friend auto operator<=>(const ValueTypes&, const ValueTypes&) = default;
};

inline std::optional<ValueTypes> types_of(const std::optional<Flow>& values) {
  if (!values) return std::nullopt;
  return ValueTypes{values->from.type(), values->to.type()};
}

/// Counts every digit of the keys of the lists that have more than one radix tile.
struct DigitCount {
  KeyCode::Form key;
  DType counter;
  u32 digits;
  u32 copies;  ///< Of the bins in shared memory, so that fewer lanes meet in a bank.
  bool has_table;

  static constexpr u32 units = 512;
  static constexpr u32 items = 8;

  friend auto operator<=>(const DigitCount&, const DigitCount&) = default;
};

/// Takes `keys, bins, code, tiles, tiles.size`.
const Program& digit_count_kernel(const DigitCount& count);

/// Moves every item to its place by one digit.
struct RadixPass {
  KeyCode::Form key;
  std::optional<ValueTypes> values;
  DType counter;  ///< It holds a list's length, and two more bits.
  SortTiling tiling;
  bool has_table;

  /// The keys' array has each value after its key, and the values' is not used. Both are then of one type.
  bool joins_input = false;
  bool joins_output = false;

  /// Larger values are fetched by their indices, and do not pass through shared memory.
  static constexpr usize largest_staged_value = 8;

  /// What stands for a value in shared memory.
  ItemType staged() const { return values->from.size() <= largest_staged_value ? values->from : DType::u16; }

  u32 tile_size() const { return tiling.units * tiling.items; }

  usize shared_bytes() const {
    return tile_size() * (size_of(key.word) + (values ? staged().size() : 0)) +
           (tiling.units / 32 + 3) * digit_count * sizeof(u32);
  }

  friend auto operator<=>(const RadixPass&, const RadixPass&) = default;
};

/// Takes `keys, [values], bins, statuses, tickets, pass, passes, code, tiles`. The statuses have `tiling.window` rows
/// of `digit_count` and then one for each whole tile, and they and the tickets are zeros before the first pass.
const Program& radix_pass_kernel(const RadixPass& pass);

/// What the kernels of merge sorts have in common.
struct Merging {
  ItemType key;
  std::optional<ValueTypes> values;
  std::optional<KeyCode::Form> code;
  std::optional<ir::Hash> less;
  bool descending;
  u32 units;
  u32 items;

  u32 tile_size() const { return units * items; }

  friend auto operator<=>(const Merging&, const Merging&) = default;
};

/// Which lists a group sorts, and what its kernel takes after `keys, [values], [code]`.
enum class Lists : u8 {
  rows,       ///< As many as fit: `length, kept, units_per_row`.
  window,     ///< The short segments of a window: `offsets, windows, is_bad`.
  row_tile,   ///< `tiles`.
  table_tile  ///< `tiles`.
};

struct GroupSort {
  Merging merging;
  Lists lists;
  bool gives_indices = false;
  DType offset_dtype = DType::u64;

  friend auto operator<=>(const GroupSort&, const GroupSort&) = default;
};

const Program& group_sort_kernel(const GroupSort& sort, const std::optional<TracedFunction>& less);

/// Both take `..., splits, run_tiles, shortest, tiles`, and leave out the lists that are no longer than `shortest`. For
/// each tile of two merged runs, the first finds how many items before it come from the first run: a unit for each
/// tile, and `keys.from` in front. The second merges: a group for each tile, and `keys, [values]` in front.
const Program& split_kernel(const Merging& merging, bool has_table, const TracedFunction& less);
const Program& merge_kernel(const Merging& merging, bool has_table, const TracedFunction& less);

/// Top-k finds the code of a row's last wanted key digit by digit, from the highest, and then collects the keys. A row
/// has `GROUP_COUNT / rows` groups, and each of their planes takes `span` neighbouring keys.
enum class Selection : u8 { narrow, count, collect };

inline constexpr u32 selection_units = digit_count;
inline constexpr u32 selection_items = 8;

/// A row's words, which start as zeros, in the order of `RowState`.
inline constexpr u32 selection_state_words = digit_count + 4;

/// All take `keys, states, code, length, kept, span, groups_per_row`. Then `narrow` takes the digit's `shift`, `count`
/// takes `counts`, two for each plane, and `collect` takes `counts, kept_keys, indices`.
const Program& selection_kernel(KeyCode::Form key, Selection step);

}  // namespace ruda::prim::sorting
#pragma GCC visibility pop
