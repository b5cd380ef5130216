#include <ruda/dsl/debug.hpp>
#include <ruda/ir/hardware.hpp>

#include "tile/layout.hpp"

namespace ruda::detail {
namespace {

using namespace tile;

Swizzle widest_swizzle(u32 row_bytes) {
  return row_bytes % 128 == 0 ? Swizzle::bytes128 : (row_bytes % 64 == 0 ? Swizzle::bytes64 : Swizzle::bytes32);
}

Handle allocate(DType dtype, u32 count, u32 rows, u32 columns, Where where) {
  const u64 row_bytes = columns * size_of(dtype);
  if (dtype == DType::boolean || rows == 0 || rows % 8 != 0 || columns == 0 || row_bytes % 32 != 0 || rows > 1U << 16 ||
      columns > 1U << 16) {
    trace::refuse(
        format("a SharedTile has a multiple of 8 rows of numbers, each a multiple of 32 bytes, not {} by {} of {}",
               rows, columns, name_of(dtype)),
        where);
  }
  return trace::allocate({ir::Kind::shared, dtype, 1, 1, true}, u64{count} * rows * columns, {}, where,
                         8 * ir::row_bytes(widest_swizzle(static_cast<u32>(row_bytes))));
}

/// `index`, held below `count`. That also shows the compiler that the tile's own accesses need no checks.
Val<u32> bounded(const Index& index, u32 count, std::string_view what) {
  const Val<usize> wide(Adopt{}, {index.handle});
  assert_(wide < count, format("{} {{}} of a tile that has {}", what, count), wide);
  return cast<u32>(min(wide, count - 1));
}

Handle moved(Handle start, const Val<u32>& steps, u32 size) {
  return (Val<u32>(Adopt{}, {start}) + steps * size).handles()[0];
}

}  // namespace

SharedMatrix::SharedMatrix(DType type, u32 count, u32 row_count, u32 column_count, Where where)
    : dtype(type),
      swizzle(widest_swizzle(column_count * bytes_of(type))),
      memory(allocate(type, count, row_count, column_count, where)),
      start(trace::integer(DType::u32, 0, where)),
      stored_rows(row_count),
      stored_columns(column_count),
      panel_rows(row_count) {}

SharedMatrix SharedMatrix::among(u32 count, const Index& index) const {
  const LinePin pin(index.where);
  const Val<usize> wide(Adopt{}, {index.handle});
  assert_(wide < count, format("tile {{}} of {} SharedTiles", count), wide);
  SharedMatrix one = *this;
  one.start = moved(start, cast<u32>(min(wide, count - 1)), stored_rows * stored_columns);
  return one;
}

SharedMatrix SharedMatrix::block(bool of_rows, const Index& index, u32 count) const {
  const LinePin pin(index.where);
  const u32 whole = of_rows ? rows() : columns();
  const std::string_view what = of_rows ? "row_block" : "column_block";
  const u32 width = panel_width(*this);
  const bool cuts_panels = of_rows != is_transposed;
  const u32 step = cuts_panels ? 8 : 32 / bytes_of(dtype);
  if (count == 0 || whole % count != 0 || count % step != 0 ||
      (!cuts_panels && count % width != 0 && width % count != 0)) {
    pin->refuse(format("a {} of {} does not suit a tile with {}: it must divide that, and be a multiple of {}{}", what,
                       count, whole, step, cuts_panels ? "" : format(" that divides or is a multiple of {}", width)));
  }
  SharedMatrix part = *this;
  (cuts_panels ? part.stored_rows : part.stored_columns) = count;
  if (cuts_panels || count % width == 0) {
    part.start = moved(start, bounded(index, whole / count, what), count * (cuts_panels ? width : panel_rows));
    return part;
  }
  const ir::Inst& known = pin->inst(pin->value(index.handle));
  if (known.op != ir::Op::constant || known.attr(ir::Attr::bits) >= whole / count) {
    pin->refuse(format("a {} of fewer than {} needs a host index below {}", what, width, whole / count));
  }
  const u32 column = first_column + known.attr<u32>(ir::Attr::bits) * count;
  part.start = moved(start, column / width, width * panel_rows);
  part.first_column = column % width;
  return part;
}

SharedMatrix SharedMatrix::windows(u32 first, u32 row_count, u32 count, u32 step, Where where) const {
  const LinePin pin(where);
  if (is_transposed || (count > 1 && stored_columns != panel_width(*this))) {
    pin->refuse("windows are of a tile that is not transposed, and several are of one that is a single panel wide");
  }
  if (row_count == 0 || count == 0 || (first | row_count | step) % 8 != 0 ||
      u64{first} + row_count + u64{count - 1} * step > stored_rows) {
    pin->refuse(
        format("{} windows of {} rows, from row {} in steps of {}, do not suit a tile with {}: they must lie "
               "within it, at multiples of 8",
               count, row_count, first, step, stored_rows));
  }
  SharedMatrix part = *this;
  part.start = moved(start, first, panel_width(*this));
  part.stored_rows = row_count;
  part.stored_columns *= count;
  if (count > 1) part.panel_rows = step;
  return part;
}

Handle SharedMatrix::element(const Index& row, const Index& column) const {
  const LinePin pin(row.where);
  const Val<u32> down = bounded(row, rows(), "row");
  const Val<u32> across = bounded(column, columns(), "column");
  return load_stored(*this, is_transposed ? across : down, 0, is_transposed ? down : across, 0);
}

void SharedMatrix::sync(Where where) {
  const LinePin pin(where);
  fence_writes();
  sync_team();
}

void SharedMatrix::load(Handle view, const Indices& corner) const {
  const LinePin pin(corner.where);
  const Region region(view, corner);
  const u32 lanes = chunk_bytes / bytes_of(dtype);
  begin_writing();
  for_each_run(*this, lanes, [&](const Val<u32>& row, const Val<u32>& column) {
    const Handle run = load_stored(*this, row, 0, column, 0, lanes);
    const Handle values = trace::declare_var(trace::convert(zero_of(dtype), ir::Type::of(dtype, lanes), {}), {});
    region.for_each_inside(row, column, lanes, is_transposed, [&](u32 lane, Handle element) {
      trace::assign(trace::extract(values, lane, {}), element, {});
    });
    trace::assign(run, values, {});
  });
  sync({});
}

void SharedMatrix::store(Handle view, const Indices& corner) const {
  const LinePin pin(corner.where);
  const Region region(view, corner);
  const u32 lanes = chunk_bytes / bytes_of(dtype);
  for_each_run(*this, lanes, [&](const Val<u32>& row, const Val<u32>& column) {
    const Handle run = load_stored(*this, row, 0, column, 0, lanes);
    region.for_each_inside(row, column, lanes, is_transposed, [&](u32 lane, Handle element) {
      trace::assign(element, trace::extract(run, lane, {}), {});
    });
  });
}

void SharedMatrix::store_async(Handle view, const Indices& corner) const {
  const LinePin pin(corner.where);
  const Region checked(view, corner);
  if_target(Feature::bulk_copy, [&] {
    if_(UNIT_POS_TEAM == 0, [&] {
      for_each_box(*this, view, corner, [](const Place& place, const Box& box) { bulk_store(box, place); });
      commit_bulk_stores();
    });
  }).else_([&] { store(view, corner); });
}

void SharedMatrix::store_box(Handle view, const Indices& corner, std::span<const u32> sides) const {
  const LinePin pin(corner.where);
  const Region checked(view, corner);
  if_(UNIT_POS_TEAM == 0, [&] {
    for_each_panel(*this, view, corner, sides, [](const Place& place, const Box& box) { bulk_store(box, place); });
    commit_bulk_stores();
  });
}

}  // namespace ruda::detail
