#include "scan/tile.hpp"

#include <algorithm>
#include <bit>

namespace ruda::prim::scanning {

Tile Tile::choose(std::string_view op, const DeviceInfo& device, usize held_bytes, u32 run, u32 width,
                  const ScanTiling& wanted) {
  // A tile keeps its items while it waits for earlier tiles, so a GPU stays busy only if most registers hold items.
  const usize budget = device.is_gpu() ? 128 : 64;
  const auto items = static_cast<u32>(std::max<usize>(std::bit_floor(budget / std::max<usize>(held_bytes, 4)), 1));
  const bool is_large = device.is_gpu() && held_bytes <= budget;
  Tile tile{is_large ? 256U : 64U,
            items,
            run,
            width,
            held_bytes <= 16 ? 4U : 1U,
            wanted.trial ^ 2,
            wanted.ahead == 1   ? 0
            : wanted.ahead != 0 ? wanted.ahead
                                : device.multiprocessors};
  if (wanted.units != 0) tile.units = wanted.units;
  if (wanted.items != 0) tile.items = wanted.items;
  if (wanted.units != 0 || wanted.items != 0 || wanted.groups != 0) tile.groups = wanted.groups;
  if (tile.units % plane_size != 0 || tile.units > device.max_units || u64{tile.units} * tile.items > max_positions) {
    refuse(op,
           format("a tiling of {} units with {} items is impossible: a group has whole planes, at most {} units and "
                  "at most {} items",
                  tile.units, tile.items, device.max_units, max_positions));
  }
  tile.run = std::min(run, tile.items & -tile.items);
  return tile;
}

Tree::Tree(const Tile& tile, const ItemType& type)
    : radix_bits(static_cast<u32>(std::countr_zero(std::max(tile.rows(), 8U)))),
      words(static_cast<u32>(divide_up(type.size(), sizeof(u32)))),
      entry_slots(words * tile.width),
      trial(tile.trial) {}

Buffer<u64> Tree::allocate(const ComputeClient& client, usize tiles, usize strips) const {
  if (tiles == 1) return {};
  usize entries = 0;
  for (usize level = tiles; level != 0; level >>= radix_bits) entries += level;
  const usize count = first_slot + entries * strips * entry_slots;
  if ((trial & 3) == 0) return client.zeros<u64>(count);
  const Buffer<u64> slots = client.empty<u64>(count);
  library::launch(client, clear_kernel((trial & 2) != 0), Grid::cover(count), std::array<Argument, 1>{slots});
  return slots;
}

void launch_pass(const ComputeClient& client, const Program& kernel, const Tile& tile, const ItemType& type,
                 std::vector<Argument> arguments, usize positions, usize columns) {
  const usize tiles = tile.count_for(positions);
  const usize strips = divide_up(columns, tile.width);
  const Grid grid{.groups = tiles * strips, .units = tile.units};
  const Buffer<u64> tree = Tree(tile, type).allocate(client, tiles, strips);
  const std::array counts{static_cast<u32>(strips), static_cast<u32>(tiles)};
  arguments.insert(arguments.end(), {tree, counts[0], counts[1], tile.ahead});
  library::launch(client, kernel, grid, arguments);
}

}  // namespace ruda::prim::scanning
