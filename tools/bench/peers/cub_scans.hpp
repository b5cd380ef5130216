#pragma once

#include "harness/cuda.hpp"

// CUB's single-pass algorithms, on `peer_stream()`. As in CUB, each only sets `bytes` if `scratch` is null.
namespace bench::peers {

/// `count` words in, and the results out.
struct Words {
  void* scratch;
  std::size_t& bytes;
  const std::uint32_t* x;
  std::uint32_t* out;
  int count;
};

void inclusive_sum(const Words& words);
void inclusive_sum_of_rows(const Words& words, int columns);
void sum_segments(const Words& words, const int* offsets, int segments);

// Each counts its results in `found`. Values follow `count` places after their keys, in `x` and in `out`.

void select_odd(const Words& words, std::int64_t* found);
void partition_odd(const Words& words, std::int64_t* found);  ///< The even ones go to the end, in reverse.
void unique(const Words& words, std::int64_t* found);
void encode_runs(const Words& words, std::int64_t* found);
void sum_by_key(const Words& words, std::int64_t* found);

// In 256 bins: of `count` bytes, and of floats from 0 to 1.

void count_bytes(const Words& words, std::uint32_t* counts);
void count_floats(const Words& words, std::uint32_t* counts);

void lower_bounds(const Words& words, const std::uint32_t* sorted, int length);

}  // namespace bench::peers
