#pragma once

#include <algorithm>

#include "operands.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::sparse {

inline constexpr u32 entry_units = 128;

/// The launch of a kernel that calls `Rows::for_each_entry`.
struct EntryGrid {
  /// A plane searches once for all its rounds, so it takes more of them as soon as there are planes enough.
  EntryGrid(const ComputeClient& client, usize rows, usize entries, u32 most_rounds = 8) {
    const usize busy_units = usize{4096} * library::device_of(client).multiprocessors;
    rounds = static_cast<u32>(std::clamp<usize>(entries / busy_units, 1, most_rounds));
    const usize units = std::max({divide_up(entries, rounds), rows / 16, usize{1}});
    grid = {.groups = divide_up(units, entry_units), .units = entry_units};
  }

  EntryGrid(const ComputeClient& client, const CsrMatrix& matrix)
      : EntryGrid(client, matrix.shape()[0], matrix.entry_count()) {}

  u32 rounds;
  Grid grid;
};

}  // namespace ruda::sparse
#pragma GCC visibility pop
