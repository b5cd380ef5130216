#pragma once

#include "harness/cuda.hpp"

// CUB's stable sorts, on `peer_stream()`. As in CUB, each only sets `bytes` if `scratch` is null.
namespace bench::peers {

void sort_keys(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count);

/// Both arrays hold the keys and then the values.
void sort_pairs(void* scratch, std::size_t& bytes, const std::uint32_t* pairs, std::uint32_t* sorted, int count);

/// By comparing.
void merge_sort(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count);

/// It waits for the device, and so cannot be captured.
void sort_segments(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count,
                   const int* offsets, int segments);

}  // namespace bench::peers
