#include <algorithm>

#include <ruda/dsl/tile/pipeline.hpp>

#include "tile/layout.hpp"

// Filling a stage of a pipeline.
namespace ruda {

using namespace detail;
using namespace detail::tile;

namespace {

/// Has the team copy the first `rows` of a region, and fill the rest of the tile with zeros.
void copy_rows(const SharedMatrix& tile, const Region& region, const Val<usize>& rows) {
  const u32 lanes = chunk_bytes / bytes_of(tile.dtype);
  for_each_run(tile, lanes, [&](const Val<u32>& row, const Val<u32>& column) {
    copy_async({load_stored(tile, row, 0, column, 0), {}}, {region.load(row, column), {}}, lanes,
               select(row < rows, region.rest_of_row(row, column), 0));
  });
}

}  // namespace

void ProducerStage::load(const SharedMatrix& tile, Handle view, const Indices& corner, bool is_together) const {
  const LinePin pin(corner.where);
  const Region region(view, corner);
  if_target(Feature::bulk_copy, [&] {
    full_.expect(tile.stored_rows * tile.stored_columns * bytes_of(tile.dtype));
    const u32 groups = is_together ? pin->function().bounds.cluster_size() : 1;
    if (groups == 1) {
      return for_each_box(tile, view, corner,
                          [&](const Place& place, const Box& box) { bulk_load(place, box, full_); });
    }
    const u32 rows = tile.stored_rows / groups;
    Indices own = corner;
    Handle& row = own.handles.end()[-2];
    row = Index(Val<usize>(Adopt{}, {row}) + GROUP_POS_CLUSTER * rows).handle;
    for_each_box(tile.block(true, GROUP_POS_CLUSTER, rows), view, own,
                 [&](const Place& place, const Box& box) { bulk_multicast(place, box, full_, (1U << groups) - 1); });
  }).else_([&] { copy_rows(tile, region, ~usize{0}); });
}

void ProducerStage::load_box(const SharedMatrix& tile, Handle view, const Indices& corner,
                             std::span<const u32> sides) const {
  const LinePin pin(corner.where);
  const Region checked(view, corner);
  full_.expect(tile.stored_rows * tile.stored_columns * bytes_of(tile.dtype));
  for_each_panel(tile, view, corner, sides, [&](const Place& place, const Box& box) { bulk_load(place, box, full_); });
}

void ProducerStage::load_until(const SharedMatrix& tile, Handle view, const Indices& corner, const Index& row_end) {
  const LinePin pin(corner.where);
  if (std::ranges::count(pin->denied_features, Feature::bulk_copy) == 0) {
    pin->refuse("load_until needs Feature::bulk_copy among the kernel's KernelOptions::without");
  }
  const Region region(view, corner);
  const Val<usize> first(Adopt{}, {corner.handles.end()[-2]});
  copy_rows(tile, region, max(Val<usize>(Adopt{}, {row_end.handle}), first) - first);
}

void ProducerStage::load_run(DType dtype, Handle to, const Index& first, Handle view, const Indices& corner,
                             u32 count) const {
  const LinePin pin(corner.where);
  const u32 lanes = chunk_bytes / bytes_of(dtype);
  if (count % lanes != 0) pin->refuse(format("load_run copies a multiple of {} elements, not {}", lanes, count));
  const Region region(view, corner);
  const auto place = [&](const Val<usize>& further) -> Place {
    const Handle index = Index(Val<usize>(Adopt{}, {first.handle}) + further).handle;
    return {trace::emit(ir::Op::load, ir::Type::of(dtype), {to, index}, {}), {}};
  };
  if_target(Feature::bulk_copy, [&] {
    full_.expect(count * bytes_of(dtype));
    bulk_load(place(0), {region.load(0, 0), {}}, count, full_);
  }).else_([&] {
    for_(UNIT_POS_TEAM * lanes, count, team_size * lanes,
         [&](const Val<u32>& i) { copy_async(place(i), {region.load(0, i), {}}, lanes); });
  });
}

}  // namespace ruda
