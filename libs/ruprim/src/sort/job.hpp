#pragma once

#include <ruda/ruprim/sort.hpp>

#include "common/argument_list.hpp"
#include "common/checks.hpp"

// A sort as its kernels see it: lists that lie one after another in contiguous memory.
#pragma GCC visibility push(hidden)
namespace ruda::prim::sorting {

inline constexpr u32 digit_bits = 8;
inline constexpr u32 digit_count = 1U << digit_bits;

/// Turns a key's bits into a code, an unsigned integer whose order is the one wanted. The kernels take these as
/// run-time values, so one serves all keys of a size, in both directions.
struct KeyCode {
  KeyCode(DType dtype, bool descending);

  /// The code that is `count` of this one's bits, from `first` up.
  KeyCode part(u32 first, u32 count) const;

  u32 digits() const { return std::max(static_cast<u32>(divide_up(bits, digit_bits)), 1U); }
  KeyCode digit(u32 index) const { return part(index * digit_bits, std::min(digit_bits, bits - index * digit_bits)); }

  void append_to(ArgumentList& arguments) const;

  /// What decides a kernel's code.
  struct Form {
    DType word;  ///< The unsigned integer of a key's size.
    bool is_float;

    friend auto operator<=>(const Form&, const Form&) = default;
  };

  Form form;
  u32 bits;
  u32 shift = 0;
  u64 flip = 0;  ///< Applied after the shift.
  u64 sign = 0;
  u64 infinity = 0;  ///< The largest magnitude that is not a NaN.
  u64 last_key = 0;  ///< None has a higher digit, at any place.
};

/// Where some of a sort's items come from and go to.
struct Flow {
  /// Values without any items here are the keys' indices.
  ItemTensor from;

  /// Keys without any items here are not wanted. It is `from` itself, or apart from all inputs.
  ItemTensor to;

  void append_to(ArgumentList& arguments) const { arguments.add(from.words(), to.words()); }
};

inline bool is_absent(const ItemTensor& items) { return items.words().element_count() == 0; }

struct Job {
  ComputeClient client;
  Flow keys;
  std::optional<Flow> values;

  /// The lists are rows of this length, unless there are segments. It is the longest that any can be.
  usize length;
  std::optional<DeviceTensor> segments;

  /// The order is either a code's or a user's.
  std::optional<KeyCode> code;
  std::optional<TracedFunction> less;
  bool descending = false;

  usize count() const { return keys.from.element_count(); }
  ItemTensor empty(usize items, const ItemType& type) const { return ItemTensor::empty(client, {items}, type); }
};

/// Lists that are cut into tiles, each the work of one group.
struct Tiles {
  /// Rows.
  Tiles(usize rows, usize row_length, usize tile_size);

  /// The segments of a table that `plan_segments` made.
  Tiles(const DeviceTensor& entries, const DeviceTensor& counters, usize tile_size);

  void append_to(ArgumentList& arguments) const;

  usize size;
  usize most;  ///< How many tiles there may be.
  usize length = 0;
  u32 per_row = 0;
  std::vector<DeviceTensor> table;
};

/// What the device finds out about segments. The long ones are in `tiles`. Each short one belongs to the window in
/// which it starts, and `windows` has each window's first segment. If the offsets are bad, neither has any work.
struct SegmentPlan {
  DeviceTensor offsets;
  DeviceTensor windows;
  DeviceTensor is_bad;
  Tiles tiles;
};

/// A segment is short if it is no longer than a window.
SegmentPlan plan_segments(const Job& job, usize window, usize tile_size);

/// Sorts by the code's digits, from the lowest up.
void radix_sort(const Job& job, const SortTiling& tiling, const std::function<Tiles(usize tile_size)>& cut);

/// The longest list that one group can sort.
usize group_capacity(const Job& job);

/// Sorts rows within that capacity, and writes the first `kept` items of each.
void sort_short_rows(const Job& job, usize kept);

/// The same for segments, whose window is half of the capacity.
void sort_short_segments(const Job& job, const SegmentPlan& plan);

/// Sorts tiles of that capacity by `less`, and merges them.
void merge_sort(const Job& job, const Tiles& tiles);

/// Writes the first `kept` items of each row's order, with equal keys in the order of their indices.
void select_first(const Job& job, usize kept);

}  // namespace ruda::prim::sorting
#pragma GCC visibility pop
