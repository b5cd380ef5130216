#include <ruda/dsl/dsl.hpp>

#include "product/tiled.hpp"

namespace ruda::blas {

Fragment Tile::fragment(const Val<u32>& down, const Val<u32>& across) const {
  return {out_batch, cast<usize>(row + down), cast<usize>(column + across), row_end};
}

TiledKernel::TiledKernel(Parameters& parameters, const Product& product, const Tiling& chosen, u32 path_flags)
    : tiling(chosen),
      flags(path_flags),
      factors(product.factors),
      sum(product.sum),
      is_k_contiguous{blas::is_k_contiguous(product.a), blas::is_k_contiguous(product.b)},
      a(parameters.input(product.a.dtype(), "a")),
      b(parameters.input(product.b.dtype(), "b")),
      output(parameters, product.finish),
      table_(product.counts ? std::optional(parameters.input(DType::u32, "tiles")) : std::nullopt),
      splits_(parameters.value<u32>("splits")),
      split_depth_(parameters.value<u32>("split_depth")),
      band_(parameters.value<u32>("band")) {}

void TiledKernel::for_each_tile(const std::function<void(const Tile&)>& body) const {
  const Val<u32> batch = cast<u32>(a.shape(0));
  const Val<u32> m = cast<u32>(a.shape(is_k_contiguous[0] ? 1 : 2));
  const Val<u32> n = cast<u32>(b.shape(is_k_contiguous[1] ? 1 : 2));
  const Val<u32> k = cast<u32>(a.shape(is_k_contiguous[0] ? 2 : 1));
  const u32 rows = tiling.rows * tiling.cluster;
  const Val<u32> down = table_ ? cast<u32>(table_->shape(0)) : (m + (rows - 1)) / rows;
  const Val<u32> across = (n + (tiling.columns - 1)) / tiling.columns;

  for_(cast<u32>(CLUSTER_POS), down * across * batch * splits_, cast<u32>(CLUSTER_COUNT), [&](const Val<u32>& index) {
    // Walking down a band of tiles before moving right lets the groups that run together share the L2 cache.
    const Val<u32> matrix = index / (down * across);
    const Val<u32> within = index - matrix * down * across;
    const Val<u32> top = within / (band_ * across) * band_;
    const Val<u32> height = min(down - top, band_);
    const Val<u32> right = (within - top * across) / height;
    const Val<u32> below = top + (within - top * across - right * height);
    const Val<u32> split = matrix / batch;
    const Val<u32> own = matrix - split * batch;
    const Val<u32> k_begin = split * split_depth_ * tiling.depth;
    const Val<u32> k_end = min(k_begin + split_depth_ * tiling.depth, k);
    const Val<u32> column = right * tiling.columns;
    const Val<u32> lower = GROUP_POS_CLUSTER * tiling.rows;
    if (!table_) return body({own, own, matrix, below * rows + lower, m, column, k_begin, k_end});
    const auto field = [&](u32 which) { return table_->load({below, which}).to<u32>(); };
    const Val<u32> row = field(1);
    const Val<u32> row_end = field(2);
    if_(row < row_end, [&] { body({0, field(0), matrix, row + lower, row_end, column, k_begin, k_end}); });
  });
}

DeviceTensor make_tile_table(const ComputeClient& client, const Product& product, u32 rows, usize tiles_down) {
  // Each unit walks the groups until it comes to its tile.
  static const Kernel kernel{
      "blas.tile_table",
      {.parameters = {"counts", "all_rows", "tile_rows", "tiles"}},
      [](const View<i32>& counts, const Val<u32>& all_rows, const Val<u32>& tile_rows, View<u32>& tiles) {
    Var<usize> first_row = 0;
    Var<usize> first_tile = 0;
    Var<Vector<u32, 3>> found;
    Var<i32> least = 0;
    for_(0, counts.shape(0), [&](const Val<usize>& group) {
      least = min(least, counts(group));
      const Val<usize> end = min(first_row + cast<usize>(max(counts(group), 0)), cast<usize>(all_rows) + 1);
      const Val<usize> row = first_row + (ABSOLUTE_POS - first_tile) * tile_rows;
      if_((ABSOLUTE_POS >= first_tile) & (row < end),
          [&] { found = {cast<u32>(group), cast<u32>(row), min(cast<u32>(end), all_rows)}; });
      first_tile += (end - first_row + tile_rows - 1) / tile_rows;
      first_row = end;
    });
    assert_((least == 0) & (first_row == all_rows),
            "grouped_matmul: the counts must not be negative, and add up to the {} rows of a", all_rows);
    if_(ABSOLUTE_POS < tiles.shape(0), [&] {
      for (u32 field = 0; field < 3; ++field) tiles(ABSOLUTE_POS, field) = found[field];
    });
  }};
  DeviceTensor table = client.empty_tensor({tiles_down, 3}, DType::u32);
  const auto m = static_cast<u32>(product.m());
  library::launch(client, kernel, Grid::cover(tiles_down),
                  std::array<Argument, 4>{product.counts.value(), m, rows, table});
  return table;
}

}  // namespace ruda::blas
