#pragma once

#include <ruda/rublas/matmul.hpp>

// Attention of a few new queries over cached keys and values. The lengths stay on the device, so a captured graph can
// be replayed as the cache grows. A length or a page that is out of range touches nothing outside the cache, and makes
// the client's next wait throw `AssertionError`.
namespace ruda::dnn {

struct KeyValueCache {
  /// `[batch, heads, capacity, head size]` of `f16`, `bf16` or `f32`, with any strides and head sizes up to 256. With
  /// `pages` they are `[pages, heads, page size, head size]`. Positions past a sequence's length may hold anything.
  DeviceTensor keys;
  DeviceTensor values;

  /// `i32[batch]`: each sequence's positions, the new ones included. So raise it before a step. No op changes it.
  DeviceTensor lengths;

  /// `i32[batch, most pages]`: each sequence's pages in order. Those past its length or before its window are not used.
  std::optional<DeviceTensor> pages{};
};

/// How the kernels cut up the work, for tuning. A zero leaves the choice to the library.
struct DecodeTiling {
  u32 planes = 0;   ///< In a group, up to 16.
  u32 block = 0;    ///< The keys of one plane's step, up to 64. On the tensor cores, a multiple of 16.
  u32 splits = 0;   ///< Groups that share one head's keys, up to 128.
  u32 merging = 0;  ///< 1 if a second kernel merges the splits, and 2 if up to 8 do so as a cluster.
};

struct DecodeOptions {
  /// By default one over the root of the head size of `q`.
  std::optional<f64> scale{};

  /// The last query has the position of the last key. It sees no later key, and at most so many before its own.
  bool causal = true;
  std::optional<usize> window_before{};

  /// `mma_sync`, or `registers`, which computes in `f32` throughout.
  blas::Path path = blas::Path::automatic;
  DecodeTiling tiling{};
};

/// Writes `k` and `v`, `[batch, heads, count, head size]`, to the last `count` positions of each sequence. If one is
/// shorter than that, its first rows are padding, and are left out.
void append_to_cache(const ComputeClient& client, const DeviceTensor& k, const DeviceTensor& v,
                     const KeyValueCache& cache);

/// `q` is `[batch, heads, queries, head size]`, and may have several heads for each of the cache's. The result's axes
/// lie in memory in the order of those of `q`. A query that sees no key gives zeros. Every run gives the same bits.
DeviceTensor decode_attention(const ComputeClient& client, const DeviceTensor& q, const KeyValueCache& cache,
                              const DecodeOptions& options = {});

/// First appends a key and a value for each query. For few queries, the same kernel does so.
DeviceTensor decode_attention(const ComputeClient& client, const DeviceTensor& q, const DeviceTensor& k,
                              const DeviceTensor& v, const KeyValueCache& cache, const DecodeOptions& options = {});

}  // namespace ruda::dnn
