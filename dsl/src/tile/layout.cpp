#include "tile/layout.hpp"

#include <numeric>

#include <ruda/ir/hardware.hpp>

namespace ruda::detail::tile {
namespace {

using ir::Op;

Handle load_at(const SharedMatrix& tile, const Val<u32>& offset, u32 known, u32 lanes) {
  const Handle index = Index(cast<usize>(Val<u32>(Adopt{}, {tile.start}) + offset) + known).handle;
  return trace::emit(Op::load, ir::Type::of(tile.dtype, lanes), {tile.memory, index}, {});
}

/// Each box has `sides` on all axes but the last, and makes `height` rows of one panel.
void walk_boxes(const SharedMatrix& tile, Handle view, const Indices& corner, std::vector<u32> sides, u32 height,
                const std::function<void(const Place&, const Box&)>& use) {
  const u32 width = panel_width(tile);
  if (tile.is_transposed || tile.stored_columns < width) {
    trace::refuse("a tile is copied as it is stored and in whole panels, not transposed or as a narrower column_block",
                  {});
  }
  sides.push_back(width);
  const Handle map = trace::tensor_map(view, sides, tile.swizzle, {});
  for (u32 column = 0; column < tile.stored_columns; column += width) {
    for (u32 row = 0; row < tile.stored_rows; row += height) {
      Indices moved = corner;
      for (const auto& [index, step] : {std::pair(moved.handles.end() - 2, row), {moved.handles.end() - 1, column}}) {
        *index = Index(Val<usize>(Adopt{}, {*index}) + step).handle;
      }
      use({load_plain(tile, plain_offset(tile, row, column)), {}}, trace::box_at(map, moved));
    }
  }
}

}  // namespace

u32 panel_width(const SharedMatrix& tile) { return ir::row_bytes(tile.swizzle) / bytes_of(tile.dtype); }

u32 plain_offset(const SharedMatrix& tile, u32 row, u32 column) {
  const u32 width = panel_width(tile);
  column += tile.first_column;
  return (column / width * tile.panel_rows + row) * width + column % width;
}

Handle load_plain(const SharedMatrix& tile, u32 plain) { return load_at(tile, 0, plain, 1); }

Handle load_stored(const SharedMatrix& tile, const Val<u32>& row, u32 row_base, const Val<u32>& column, u32 column_base,
                   u32 lanes) {
  const u32 width = panel_width(tile);
  const u32 chunks = ir::row_bytes(tile.swizzle) / chunk_bytes;
  const u32 known = tile.first_column + column_base;
  const Val<u32> across = column + known % width;
  const Val<u32> twist = row % 8 / (8 / chunks) * (width / chunks);
  return load_at(tile, (across / width * tile.panel_rows + row) * width + (across % width ^ twist),
                 (known / width * tile.panel_rows + row_base) * width, lanes);
}

Place matrix_rows(const SharedMatrix& tile, bool is_k_contiguous, const Val<u32>& line, u32 line_base, u32 k,
                  bool is_k_first, u32 blocks) {
  const Val<u32> within = UNIT_POS_PLANE % 8;
  const Val<u32> low = UNIT_POS_PLANE / 8 % 2;
  const Val<u32> high = UNIT_POS_PLANE / 16;
  const Val<u32> lines = line + (is_k_first ? high : low) % blocks * 8;
  const Val<u32> depth = (is_k_first ? low : high) * (chunk_bytes / bytes_of(tile.dtype));
  return {is_k_contiguous ? load_stored(tile, lines + within, line_base, depth, k)
                          : load_stored(tile, depth + within, k, lines, line_base),
          {}};
}

Val<u32> plane_row() { return UNIT_POS_TEAM / plane_size * plane_rows; }
Val<u32> first_row() { return plane_row() + UNIT_POS_PLANE / 4; }
Val<u32> first_column(const RegisterMatrix& tile) { return UNIT_POS_PLANE % 4 * (tile.columns == 1 ? 0U : 2U); }

u32 row_slot(const RegisterMatrix& tile, u32 i) {
  return tile.columns == 1 ? i : i / tile.block_size() * 2 + i / 2 % 2;
}
u32 row_offset(const RegisterMatrix& tile, u32 i) {
  return row_slot(tile, i) / 2 * team_rows + row_slot(tile, i) % 2 * 8;
}

u32 column_offset(const RegisterMatrix& tile, u32 i) {
  return tile.columns == 1 ? 0 : i % tile.block_size() / 4 * 8 + i % 2;
}

Handle zero_of(DType dtype) { return trace::emit(Op::constant, ir::Type::of(dtype), {}, {}); }

void for_each_box(const SharedMatrix& tile, Handle view, const Indices& corner,
                  const std::function<void(const Place&, const Box&)>& use) {
  constexpr u32 max_side = 256;
  u32 height = std::min(tile.stored_rows, max_side);
  while (tile.stored_rows % height != 0) height -= 8;
  std::vector<u32> sides(corner.handles.size() - 2, 1);
  sides.push_back(height);
  walk_boxes(tile, view, corner, sides, height, use);
}

void for_each_panel(const SharedMatrix& tile, Handle view, const Indices& corner, std::span<const u32> sides,
                    const std::function<void(const Place&, const Box&)>& use) {
  if (sides.size() + 1 != corner.handles.size() ||
      std::accumulate(sides.begin(), sides.end(), u64{1}, std::multiplies{}) != tile.stored_rows) {
    trace::refuse(format("a box needs a side for each of the corner's first {} indices, whose product is the tile's "
                         "{} rows",
                         corner.handles.size() - 1, tile.stored_rows),
                  {});
  }
  walk_boxes(tile, view, corner, {sides.begin(), sides.end()}, tile.stored_rows, use);
}

void for_each_run(const SharedMatrix& tile, u32 width, const std::function<void(Val<u32>, Val<u32>)>& use) {
  const u32 per_row = tile.stored_columns / width;
  const u32 runs = tile.stored_rows * per_row;
  for_<u32>(0, (runs + team_size - 1) / team_size, [&](const Val<u32>& round) {
    const Val<u32> run = round * team_size + UNIT_POS_TEAM;
    if_(runs % team_size == 0 ? Val<bool>(true) : run < runs, [&] { use(run / per_row, run % per_row * width); });
  });
}

void begin_writing() {
  if_target(Feature::bulk_copy, [] { wait_bulk_sources(); });
  sync_team();
}

void fence_writes() {
  if_target(Feature::bulk_copy, [] { async_fence(); }).else_([] { if_target(Feature::wgmma, [] { async_fence(); }); });
}

Handle words_of(Handle vector, u32 first, u32 count, DType dtype) {
  Tracer& tracer = Tracer::at({});
  const usize bytes = tracer.inst(tracer.value(vector)).type.bytes();
  const Handle all = trace::emit(Op::bit_cast, ir::Type::of(DType::u32, bytes / 4), {vector}, {});
  std::vector<Handle> words;
  for (u32 i = 0; i < count; ++i) words.push_back(trace::extract(all, first + i, {}));
  return trace::emit(Op::bit_cast, ir::Type::of(dtype, usize{4} * count / size_of(dtype)),
                     {trace::vector(ir::Type::of(DType::u32, count), words, {})}, {});
}

Region::Region(Handle view, const Indices& corner)
    : view_(view), corner_(corner.handles), row_axis_(corner_.size() - 2) {
  Tracer& tracer = Tracer::at({});
  if (corner_.size() < 2) tracer.refuse("a tile's corner needs at least a row and a column, as in {row, column}");
  tracer.index_view(tracer.resolve(view), corner_.size());
  element_ = tracer.inst(tracer.resolve(view)).type.element();
}

Val<usize> Region::extent(usize axis) const { return {Adopt{}, {trace::extent(Op::len, view_, axis, {})}}; }

Val<bool> Region::has(const Val<usize>& row, const Val<usize>& column) const {
  std::vector<Val<bool>> inside{(origin(row_axis_) + row < extent(row_axis_)) &
                                (origin(row_axis_ + 1) + column < extent(row_axis_ + 1))};
  for (usize axis = 0; axis < row_axis_; ++axis) inside.push_back(inside.back() & (origin(axis) < extent(axis)));
  return inside.back();
}

Val<bool> Region::has_all(u32 rows, u32 columns) const { return has(0, 0) & has(rows - 1, columns - 1); }

Val<usize> Region::rest_of_row(const Val<usize>& row, const Val<usize>& column) const {
  return select(has(row, column), extent(row_axis_ + 1) - (origin(row_axis_ + 1) + column), 0);
}

void Region::for_each_inside(const Val<usize>& row, const Val<usize>& column, u32 lanes, bool is_transposed,
                             const std::function<void(u32, Handle)>& use) const {
  const auto is_inside = [&](u32 lane) { return is_transposed ? has(column + lane, row) : has(row, column + lane); };
  const auto move = [&](u32 lane) { use(lane, is_transposed ? load(column + lane, row) : load(row, column, lane)); };
  if_(is_inside(0) & is_inside(lanes - 1), [&] {
    for (u32 lane = 0; lane < lanes; ++lane) move(lane);
  }).else_([&] {
    for (u32 lane = 0; lane < lanes; ++lane) if_(is_inside(lane), [&] { move(lane); });
  });
}

Handle Region::load(const Val<usize>& row, const Val<usize>& column, u32 further) const {
  std::vector operands{view_};
  operands.insert(operands.end(), corner_.begin(), corner_.end() - 2);
  operands.push_back(Index(origin(row_axis_) + row).handle);
  operands.push_back(Index(origin(row_axis_ + 1) + column + further).handle);
  return trace::emit(Op::load, element_, operands, {});
}

}  // namespace ruda::detail::tile
