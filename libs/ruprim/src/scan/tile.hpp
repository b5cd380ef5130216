#pragma once

#include <ruda/dsl/position.hpp>
#include <ruda/ruprim/scan.hpp>

#include "scan/functions.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

/// What one group scans: some positions of `width` columns. Each plane has a stretch of the positions. Its lanes stand
/// in rows, one lane for each column, and the rows take runs of neighbouring positions in turn.
struct Tile {
  static constexpr u32 max_positions = 16384;

  /// For items that take `held_bytes` of registers. Throws if what is `wanted` is impossible.
  static Tile choose(std::string_view op, const DeviceInfo& device, usize held_bytes, u32 run, u32 width,
                     const ScanTiling& wanted = {});

  u32 planes() const { return units / plane_size; }
  u32 rows() const { return plane_size / width; }
  u32 plane_positions() const { return rows() * items; }
  u32 positions() const { return planes() * plane_positions(); }

  /// How far one of a unit's items is from its first.
  u32 offset(usize item) const { return static_cast<u32>(item / run * rows() * run + item % run); }

  /// Even no positions have a tile.
  usize count_for(usize length) const { return std::max<usize>(divide_up(length, positions()), 1); }

  KernelOptions options() const { return {.max_units = units, .min_groups = groups}; }

  auto key() const { return std::tuple(units, items, run, width, groups, trial); }

  u32 units;
  u32 items;  ///< Of a unit.
  u32 run;
  u32 width;
  u32 groups;
  u32 trial;
  u32 ahead;
};

// A tile learns what precedes it from a tree in global memory. The lowest level has the total of each tile, the next
// that of each `radix` tiles, and so on. So what precedes a tile is some entries of each level, as many as that digit
// of its number. The last tile of each block adds the block's entry. Unlike a chain of prefixes, this combines the
// totals in an order that no timing changes, and no tile waits for more steps than there are levels.
struct Tree {
  /// The counter that numbers the tiles has a line of the cache to itself.
  static constexpr u32 first_slot = 16;

  Tree(const Tile& tile, const ItemType& type);

  /// Clears the memory for `strips` of columns with `tiles` each. One tile needs none.
  Buffer<u64> allocate(const ComputeClient& client, usize tiles, usize strips) const;

  u32 radix() const { return 1U << radix_bits; }

  u32 radix_bits;

  /// A slot is 32 bits of one column's total and a mark that they are there, so nothing needs a fence.
  u32 words;
  u32 entry_slots;
  u32 trial;
};

const Program& clear_kernel(bool overlaps);

/// Launches a kernel that makes a pass in which items of `type` are combined.
void launch_pass(const ComputeClient& client, const Program& kernel, const Tile& tile, const ItemType& type,
                 std::vector<Argument> arguments, usize positions, usize columns = 1);

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
