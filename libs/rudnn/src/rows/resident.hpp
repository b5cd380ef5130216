#pragma once

#include <ruda/rudnn/row_tiling.hpp>

#include "rows/formula.hpp"

// What the host and the kernels that keep rows on the chip agree on. They see a pass as a box of
// `[blocks, rows, segments, elements]`, in which the last two axes make a row, and move `lanes` neighbouring elements,
// a *run*, at a time.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::rows {

/// How an operand's elements lie along a row.
struct Access {
  bool is_repeated = false;   ///< A segment has one, instead of neighbours.
  bool is_segmented = false;  ///< One segment does not go on where the one before it ends.
  bool moves_runs = false;    ///< A run is one access, instead of one for each element.

  friend auto operator<=>(const Access&, const Access&) = default;
};

/// All that decides a kernel's code. Unit `u` of those that share a row has its runs `u`, `u + team()` and so on.
struct Plan {
  Signature signature;
  std::vector<Access> accesses{};
  bool has_blocks = false;
  bool is_shared = false;

  /// Rows start and end anywhere. Runs are the aligned part of each, and the first units also take one element of the
  /// *edges* around that. Such rows are always in shared memory.
  bool has_edges = false;

  u32 lanes = 1;
  u32 units = 0;
  u32 rows = 1;
  u32 cluster = 1;
  u32 runs = 0;       ///< The most that a unit has.
  u32 sure_runs = 0;  ///< The least.
  u32 min_groups = 0;

  u32 team() const { return units * cluster; }
  u32 group_units() const { return units * rows; }

  /// Whether the operand is read once and kept.
  bool holds(usize slot) const { return signature.slots[slot].role == Role::input && !accesses[slot].is_repeated; }

  /// Whether the kernel takes the operand's memory as words of 32 bits, and whether as elements.
  bool takes_words(usize slot) const { return accesses[slot].moves_runs && !is_written(signature.slots[slot].role); }
  bool takes_elements(usize slot) const { return !takes_words(slot) || has_edges; }

  friend auto operator<=>(const Plan&, const Plan&) = default;
};

/// Whether the rows of such a plan can be in shared memory, and whether a row of that length is best kept there.
bool can_share(const DeviceInfo& device, const Plan& plan);
bool prefers_shared(const Plan& plan, const RowTiling& given, u32 length);

/// Fills in how units share out rows of that length, unless those fit nowhere. The count of rows plays no part.
bool choose_tiling(const DeviceInfo& device, const RowTiling& given, u32 length, Plan& plan);

/// It takes each number, and each tensor's memory and first three strides, in the order of the slots. Then come the
/// count of all rows, the rows of a block, and the lengths of a row and of a segment. With column sums, each cluster
/// takes many rows, and gives one row of partial sums.
Program trace_resident(const Plan& plan);

inline constexpr u32 total_columns = 8;
inline constexpr u32 total_units = 256;

/// Adds up the rows of partial sums, `total_columns` to a group. It takes their matrix and a vector for each result.
Program trace_totals(DType arithmetic, const std::vector<DType>& results);

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
