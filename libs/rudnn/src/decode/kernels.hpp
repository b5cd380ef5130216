#pragma once

#include <ruda/runtime/program.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::dnn::decode {

/// What decides the code that reads or writes a cache. Kernels take it as `keys, values, lengths` and any `pages`, and
/// if it `appends`, then the new `k, v`.
struct CacheForm {
  DType dtype;
  u32 key_size;
  u32 value_size;
  u32 page_size;  ///< 0 without pages.
  bool appends;

  friend auto operator<=>(const CacheForm&, const CacheForm&) = default;
};

/// The queries that share a head of the cache are its rows. A tile of rows has `splits` neighbouring groups, whose
/// planes take blocks of keys in turn, straight from memory. So any length is spread evenly.
struct Plan {
  CacheForm cache;
  bool uses_tensor_cores;
  u32 rows;  ///< Of a tile.
  u32 planes;
  u32 block;
  u32 cluster;       ///< The splits, if they merge among themselves, and else 1.
  bool gives_parts;  ///< It writes `f32[batch, heads, queries, splits, value size + 1]` for `merge_kernel`.

  friend auto operator<=>(const Plan&, const Plan&) = default;
};

/// Of splits that give parts, a sequence uses one for so many keys, or the fewest that it is told to. The others give
/// only a total of zero.
inline constexpr u32 keys_of_split = 1024;

inline constexpr u32 append_planes = 4;
inline constexpr u32 merge_planes = 8;

/// Takes the cache. A plane copies each position of each head.
const Program& append_kernel(const CacheForm& cache);

/// Takes the cache, `q`, the output, the scale times log2(e), and as `i32` the splits, the fewest to use, and how many
/// keys a query sees before and after its own.
const Program& attend_kernel(const Plan& plan);

/// Takes the parts and the output. A group merges 32 columns of one query, and each plane `held` parts.
const Program& merge_kernel(DType dtype, u32 held);

}  // namespace ruda::dnn::decode
#pragma GCC visibility pop
