#pragma once

#include "product/product.hpp"

// What all paths share: cutting a product into tiles, grouped rows, splitting K, the epilogue and the cache of kernels.
// A path gives only the code for the tiles.
#pragma GCC visibility push(hidden)
namespace ruda::blas {

/// One piece of work. Its rows and columns may reach past the product's, where sums are not stored.
struct Tile {
  Val<u32> a_batch;
  Val<u32> b_batch;
  Val<u32> out_batch;
  Val<u32> row;
  Val<u32> row_end;  ///< Rows of `a` from here on may exist, but their sums are not to be written.
  Val<u32> column;
  Val<u32> k_begin;  ///< A multiple of the depth. So is `k_end`, unless it is K. They are never equal.
  Val<u32> k_end;

  /// For sums that lie from this far into the tile.
  Fragment fragment(const Val<u32>& down, const Val<u32>& across) const;
};

/// What a path's kernel is traced from.
class TiledKernel {
 public:
  TiledKernel(Parameters& parameters, const Product& product, const Tiling& chosen, u32 path_flags);

  /// Runs `body` on each tile of this group. The groups of a cluster get tiles that lie one below the other.
  void for_each_tile(const std::function<void(const Tile&)>& body) const;

  Tiling tiling;  ///< Without `splits` and `band`, which the code does not depend on.
  u32 flags;
  std::array<DType, 2> factors;
  DType sum;
  /// For `a` and `b`. The view of one is `[batch, lines, k]` if so, and else `[batch, k, lines]`.
  std::array<bool, 2> is_k_contiguous;
  AnyView a;
  AnyView b;
  Finisher output;

 private:
  std::optional<AnyView> table_;  // for grouped rows
  Val<u32> splits_;
  Val<u32> split_depth_;
  Val<u32> band_;
};

/// How to run a product.
struct TiledLaunch {
  /// Its code may depend only on what it is given, because that is the key under which it is kept.
  void (*body)(const TiledKernel&);
  std::string_view name;
  Tiling tiling;  ///< `rows`, `columns` and `depth` are needed. Other zeros count as 1.
  u32 units;
  u32 min_groups = 0;       ///< As in `KernelOptions`.
  u32 resident_groups = 0;  ///< If not zero, so many groups take tile after tile. Else each tile has its own.
  /// Gives `TiledKernel::flags`. With splits, it sees the product whose output is the workspace.
  u32 (*flags)(const Product&) = nullptr;
};

void launch_tiled(const ComputeClient& client, Product product, const TiledLaunch& launch);

/// How many tiles a product has before K is split. For grouped rows it is an upper bound.
usize count_tiles(const Product& product, u32 rows, u32 columns);

/// The most splits whose sums fit the workspace.
u32 max_splits(const Product& product);

/// For grouped rows: `[tiles down, 3]` of `u32`, with each tile's group, row and row end. Spare ones have no rows.
DeviceTensor make_tile_table(const ComputeClient& client, const Product& product, u32 rows, usize tiles_down);

}  // namespace ruda::blas
#pragma GCC visibility pop
