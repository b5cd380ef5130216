#include "map/elementwise.hpp"

#include <algorithm>
#include <bit>

namespace ruda::prim::walk {
namespace {

const Program& map_kernel(const MapKernel& kernel, const Code& code) {
  static library::Kernels<MapKernel> kernels;
  return kernels.get(kernel, [&] { return trace_map(kernel, code); });
}

bool is_tensor(const Operand& operand) {
  return operand.source == Source::memory && (operand.role == Role::input || operand.role == Role::output);
}

/// Goes through the leader's memory upwards, so that its neighbours can move together.
void walk_forwards(Walk& walk, usize leader) {
  for (usize axis = 0; axis < walk.rank; ++axis) {
    if (walk.operands[leader].strides[axis] >= 0) continue;
    for (Operand& operand : walk.operands) {
      operand.origin += operand.strides[axis] * static_cast<i64>(walk.extents[axis] - 1);
      operand.strides[axis] = -operand.strides[axis];
    }
  }
}

bool turns(const Operand& operand, usize axis, usize last) {
  return is_tensor(operand) && operand.role == Role::input && operand.strides[last] != 0 &&
         distance(operand, axis) < distance(operand, last);
}

/// The axis along which an input has its nearest neighbours, if that is not the last.
std::optional<usize> crossing_axis(const Walk& walk) {
  for (const Operand& operand : walk.operands) {
    usize nearest = walk.rank - 1;
    for (usize axis = 0; axis + 1 < walk.rank; ++axis) {
      if (turns(operand, axis, nearest)) nearest = axis;
    }
    if (nearest + 1 != walk.rank) return nearest;
  }
  return std::nullopt;
}

/// Scattered lanes cost a load little, because the cache gathers them, but a store writes each piece through.
u32 lanes_along_last(const Walk& walk, u32 most) {
  const usize last = walk.rank - 1;
  u32 lanes = most;
  for (const Operand& operand : walk.operands) {
    if (is_tensor(operand) && operand.strides[last] != 0) lanes = std::min(lanes, widest_run(operand.type));
  }
  const auto is_whole = [&](const Operand& operand) {
    return operand.role != Role::output ||
           (has_runs(walk, operand, last, lanes) && operand.memory.raw().address() % codegen::vector_alignment == 0);
  };
  const auto suits = [&] {
    return (last == 0 || walk.extents[last] % lanes == 0) && std::ranges::all_of(walk.operands, is_whole);
  };
  while (lanes > 1 && !suits()) lanes /= 2;
  return lanes;
}

Launch flat_launch(const Walk& walk, const Code& code, Share share) {
  const usize last = walk.rank - 1;
  const u32 lanes = share == Share::runs ? lanes_along_last(walk, codegen::vector_alignment) : 1;
  Binding binding(walk);
  usize loaded = 0;
  for (const Operand& operand : walk.operands) {
    binding.add(operand, last, lanes);
    if (is_tensor(operand) && operand.role == Role::input && operand.strides[last] != 0)
      loaded += lanes * operand.type.size();
  }
  // A unit needs 16 bytes of loads in flight to keep the memory busy.
  const u32 most_runs = lanes == 1 ? 8 : std::min(4U, 16 / lanes);
  u32 runs = std::min(most_runs, loaded == 0 ? 4 : static_cast<u32>(std::bit_ceil(divide_up(16, loaded))));
  // A gather waits twice for each element, first for its index.
  const bool gathers = loaded != 0 && walk.operands[0].role == Role::output;
  if (share != Share::runs) runs = share == Share::one_point ? 1 : (gathers ? 8 : 4);

  std::array extents = walk.extents;
  extents[last] /= lanes;
  const usize count = walk.count() / lanes;
  binding.add_extents(std::span(extents).first(walk.rank));
  binding.add(count);
  binding.add(walk.extents[last] % lanes);
  const MapKernel kernel{.name = code.name, .id = code.id, .runs = runs, .signature = std::move(binding.signature)};
  return binding.finish(map_kernel(kernel, code), std::max<usize>(divide_up(count, units * runs), 1));
}

/// None if tiles would not pay.
std::optional<Launch> tiled_launch(const Walk& walk, const Code& code, Share share) {
  constexpr usize most_bytes = 32;
  const usize last = walk.rank - 1;
  const usize rows = walk.extents[last - 1];
  const usize columns = walk.extents[last];
  // Then the points of a group lie in a few lines of each operand anyway.
  if (columns < 16 || rows * columns < 2048) return std::nullopt;

  std::vector<bool> is_turned;
  usize bytes = 0;
  u32 row_lanes = 4;
  for (const Operand& operand : walk.operands) {
    is_turned.push_back(turns(operand, last - 1, last) && bytes + operand.type.size() <= most_bytes);
    if (!is_turned.back()) continue;
    bytes += operand.type.size();
    row_lanes = std::min(row_lanes, widest_run(operand.type));
    while (row_lanes > 1 && (rows % row_lanes != 0 || !has_runs(walk, operand, last - 1, row_lanes))) row_lanes /= 2;
  }
  if (bytes == 0) return std::nullopt;
  const u32 column_lanes = share == Share::runs ? lanes_along_last(walk, 4) : 1;

  const u32 side = bytes <= 8 ? 64 : 32;
  u32 tile_rows = rows <= 4 ? 4 : (rows <= 16 ? 16 : (columns <= 16 ? side * side / 16 : side));
  // Where rows of the output start within a sector, each edge of a tile costs a partial write, so tiles are wider.
  const Operand& output = *std::ranges::find(walk.operands, Role::output, &Operand::role);
  if (columns >= 256 && output.strides[last - 1] * static_cast<i64>(output.type.size()) % 32 != 0)
    tile_rows = std::min(tile_rows, static_cast<u32>(std::max<usize>(std::bit_floor(64 / bytes), 16)));
  const u32 tile_columns = side * side / tile_rows;
  Binding binding(walk);
  for (usize i = 0; i < walk.operands.size(); ++i)
    binding.add(walk.operands[i], is_turned[i] ? last - 1 : last, is_turned[i] ? row_lanes : column_lanes);
  std::array tiles = walk.extents;
  tiles[last - 1] = divide_up(rows, tile_rows);
  tiles[last] = divide_up(columns, tile_columns);
  binding.add_extents(std::span(tiles).first(walk.rank));
  binding.add(rows);
  binding.add(columns);
  const MapKernel kernel{code.name, code.id, 1, tile_rows, tile_columns, std::move(binding.signature)};
  return binding.finish(map_kernel(kernel, code), walk.count(0, last - 1) * tiles[last - 1] * tiles[last]);
}

}  // namespace

Launch prepare(Walk& walk, const Code& code, Share share) {
  if (walk.count() == 0) return {};
  const auto output = std::ranges::find(walk.operands, Role::output, &Operand::role);
  const bool has_outputs = output != walk.operands.end();
  const usize leader = has_outputs ? static_cast<usize>(output - walk.operands.begin()) : 0;
  walk_forwards(walk, leader);
  walk.simplify(0, walk.rank, leader);
  if (const std::optional<usize> crossing = crossing_axis(walk)) {
    walk.move_axis(*crossing, walk.rank - 2);
    if (auto tiled = has_outputs && share != Share::one_point ? tiled_launch(walk, code, share) : std::nullopt)
      return std::move(*tiled);
  }
  return flat_launch(walk, code, share);
}

void run(const ComputeClient& client, Walk& walk, const Code& code, Share share) {
  prepare(walk, code, share)(client, walk);
}

}  // namespace ruda::prim::walk
