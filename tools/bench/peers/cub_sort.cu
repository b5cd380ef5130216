#include "peers/cub_sort.hpp"

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>

namespace bench::peers {

void sort_keys(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count) {
  require(cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, sorted, count, 0, 32, peer_stream()));
}

void sort_pairs(void* scratch, std::size_t& bytes, const std::uint32_t* pairs, std::uint32_t* sorted, int count) {
  require(cub::DeviceRadixSort::SortPairs(scratch, bytes, pairs, sorted, pairs + count, sorted + count, count, 0, 32,
                                          peer_stream()));
}

void merge_sort(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count) {
  require(cub::DeviceMergeSort::StableSortKeysCopy(scratch, bytes, keys, sorted, count, cuda::std::less<>{},
                                                   peer_stream()));
}

void sort_segments(void* scratch, std::size_t& bytes, const std::uint32_t* keys, std::uint32_t* sorted, int count,
                   const int* offsets, int segments) {
  require(cub::DeviceSegmentedSort::StableSortKeys(scratch, bytes, keys, sorted, count, segments, offsets, offsets + 1,
                                                   peer_stream()));
}

}  // namespace bench::peers
