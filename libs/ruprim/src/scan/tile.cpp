#include "scan/tile.hpp"

#include <algorithm>
#include <bit>

namespace ruda::prim::scanning {

Tile Tile::choose(std::string_view op, const DeviceInfo& device, usize held_bytes, Load load, u32 width,
                  const ScanTiling& wanted) {
  // A tile keeps its items while it waits for earlier tiles, so the more a GPU holds, the busier its memory stays.
  const usize budget = device.is_gpu() ? 128 : 64;
  const auto items = static_cast<u32>(std::max<usize>(std::bit_floor(budget / std::max<usize>(held_bytes, 4)), 1));
  Tile tile{device.is_gpu() ? 256U : 64U, items, width, load == Load::heavy ? 3U : 4U};
  if (held_bytes > 16) {
    tile.units = std::min(tile.units, held_bytes <= budget ? 128U : 64U);
    tile.groups = 1;
  } else if (load == Load::paired) {
    tile.items = static_cast<u32>(budget * 5 / 4 / held_bytes / 2 * 2);
  } else if (load == Load::light && device.max_shared_bytes >= usize{220} << 10) {
    tile.items += items / 2;
  }

  if (wanted.units != 0) tile.units = wanted.units;
  if (wanted.items != 0) tile.items = wanted.items;
  if (wanted.units != 0 || wanted.items != 0 || wanted.min_groups != 0) tile.groups = wanted.min_groups;
  if (tile.units % plane_size != 0 || tile.units > device.max_units || tile.items > max_items ||
      tile.units * tile.items > max_positions) {
    refuse(op, format("a tiling of {} units with {} items is impossible: a group has whole planes, at most {} units, "
                      "and at most {} items in each and {} in all",
                      tile.units, tile.items, device.max_units, max_items, max_positions));
  }
  return tile;
}

Tree::Tree(const Tile& tile, const ItemType& type)
    : radix_bits(static_cast<u32>(std::countr_zero(std::max(tile.rows(), 8U)))),
      words(static_cast<u32>(divide_up(type.size(), sizeof(u32)))),
      entry_slots(words * tile.width) {}

void launch_pass(const ComputeClient& client, const Program& kernel, const Tile& tile, const ItemType& type,
                 std::vector<Argument> arguments, usize positions, usize columns, const Preparation& prepare) {
  const usize tiles = tile.count_for(positions);
  const usize strips = divide_up(columns, tile.width);
  const Grid grid{.groups = tiles * strips, .units = tile.units};
  const Buffer<u64> tree = client.empty<u64>(Tree(tile, type).slots(tiles, strips));
  if (prepare) {
    prepare(tree);
  } else if (tiles > 1) {
    library::launch(client, clear_kernel(), Grid::cover(tree.size()), std::array<Argument, 1>{tree});
  }
  const std::array counts{static_cast<u32>(strips), static_cast<u32>(tiles)};
  arguments.insert(arguments.end(), {tree, counts[0], counts[1]});
  library::launch(client, kernel, grid, arguments);
}

}  // namespace ruda::prim::scanning
