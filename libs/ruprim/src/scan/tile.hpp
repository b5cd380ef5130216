#pragma once

#include <ruda/dsl/position.hpp>
#include <ruda/ruprim/scan.hpp>

#include "scan/functions.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

/// What one group scans: some positions of `width` columns. Each plane has a stretch of the positions. Its lanes stand
/// in rows, one lane for each column.
struct Tile {
  static constexpr u32 max_items = 64;
  static constexpr u32 max_positions = 16384;

  /// How many registers a kernel needs besides those of its items.
  enum class Load : u8 {
    light,
    medium,
    heavy,
    paired,  ///< Keys and values take turns in the registers, and each has an exchange.
  };

  /// For items that take `held_bytes`. Throws if what is `wanted` is impossible.
  static Tile choose(std::string_view op, const DeviceInfo& device, usize held_bytes, Load load, u32 width = 1,
                     const ScanTiling& wanted = {});

  u32 planes() const { return units / plane_size; }
  u32 rows() const { return plane_size / width; }
  u32 plane_positions() const { return rows() * items; }
  u32 positions() const { return planes() * plane_positions(); }

  /// Even no positions have a tile.
  usize count_for(usize length) const { return std::max<usize>(divide_up(length, positions()), 1); }

  KernelOptions options() const { return {.max_units = units, .min_groups = groups}; }

  friend auto operator<=>(const Tile&, const Tile&) = default;

  u32 units;
  u32 items;  ///< Of a unit.
  u32 width;
  u32 groups;
};

// A tile learns what precedes it from a tree in global memory. The lowest level has the total of each tile, the next
// that of each `radix` tiles, and so on. So what precedes a tile is some entries of each level, as many as that digit
// of its number. The last tile of each block adds the block's entry. Unlike a chain of prefixes, this combines the
// totals in an order that no timing changes, and no tile waits for more steps than there are levels.
struct Tree {
  /// The counter that numbers the tiles has a line of the cache to itself.
  static constexpr u32 first_slot = 16;

  Tree(const Tile& tile, const ItemType& type);

  /// For `strips` of columns with `tiles` each. One tile needs none.
  usize slots(usize tiles, usize strips) const {
    return tiles == 1 ? 0 : first_slot + entries(tiles) * strips * entry_slots;
  }

  u32 radix() const { return 1U << radix_bits; }

  /// Room for all the levels, of which each takes all but a `radix`th of what the lower ones leave.
  template <class Count>
  Count entries(const Count& tiles) const {
    return tiles + tiles / (radix() - 1) + 1;
  }

  u32 radix_bits;

  /// A slot is 32 bits of one column's total and a mark that they are there, so nothing needs a fence.
  u32 words;
  u32 entry_slots;
};

/// Takes the tree's slots, with a unit for each.
const Program& clear_kernel();

/// Launches a kernel that clears the slots, and does whatever else the pass needs.
using Preparation = std::function<void(const Buffer<u64>& slots)>;

/// Launches a kernel that makes a pass in which items of `type` are combined.
void launch_pass(const ComputeClient& client, const Program& kernel, const Tile& tile, const ItemType& type,
                 std::vector<Argument> arguments, usize positions, usize columns = 1, const Preparation& prepare = {});

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
