#pragma once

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

  friend auto operator<=>(const Access&, const Access&) = default;
};

/// All that decides a kernel's code. Unit `u` of those that share a row has its runs `u`, `u + team()` and so on.
struct Plan {
  Signature signature;
  std::vector<Access> accesses{};
  bool has_blocks = false;
  bool is_shared = false;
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

  friend auto operator<=>(const Plan&, const Plan&) = default;
};

/// It takes each number, and each tensor's memory and first three strides, in the order of the slots. The strides count
/// runs, or the elements of a repeated operand. Then come the count of all rows, the rows of a block, the runs of a row
/// and those of a segment. With column sums, each cluster takes many rows, and gives one row of partial sums.
Program trace_resident(const Plan& plan);

inline constexpr u32 total_columns = 8;
inline constexpr u32 total_units = 256;

/// Adds up the rows of partial sums, `total_columns` to a group. It takes their matrix and a vector for each result.
Program trace_totals(DType arithmetic, const std::vector<DType>& results);

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
