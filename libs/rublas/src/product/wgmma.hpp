#pragma once

#include "product/tiled.hpp"

// What the choice of a wgmma kernel and its code agree on.
#pragma GCC visibility push(hidden)
namespace ruda::blas::by_wgmma {

/// How an output leaves the registers. `TiledKernel::flags` has two bits for each.
enum class Exit : u8 {
  bulk,    ///< Through shared memory and bulk stores.
  staged,  ///< Through shared memory, from which each plane stores neighbouring elements of a row.
  direct,
};

constexpr u32 consumer_teams(const Tiling& tiling) { return tiling.rows == 64 && tiling.turns != 2 ? 1 : 2; }

/// A group's shared memory, less its barriers. What the stages leave of it is for the outputs.
inline constexpr usize shared_bytes = usize{226} * 1024;
inline constexpr usize min_staging_bytes = usize{16} * 1024;  ///< For each team.

constexpr usize stage_bytes(const Tiling& tiling, DType factor) {
  return usize{tiling.rows + tiling.columns} * tiling.depth * size_of(factor);
}

void trace(const TiledKernel& kernel);

}  // namespace ruda::blas::by_wgmma
#pragma GCC visibility pop
