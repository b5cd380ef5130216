#include "peers/cub_scans.hpp"

#include <thrust/binary_search.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>

namespace bench::peers {
namespace {

struct IsOdd {
  __device__ bool operator()(std::uint32_t x) const { return x % 2 != 0; }
};

struct RowOf {
  __host__ __device__ unsigned operator()(unsigned index) const { return index / columns; }

  unsigned columns;
};

}  // namespace

void inclusive_sum(const Words& words) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, count, peer_stream()));
}

void inclusive_sum_of_rows(const Words& words, int columns) {
  const auto& [scratch, bytes, x, out, count] = words;
  const auto rows =
      thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0), RowOf{static_cast<unsigned>(columns)});
  require(
      cub::DeviceScan::InclusiveSumByKey(scratch, bytes, rows, x, out, count, cuda::std::equal_to<>{}, peer_stream()));
}

void sum_segments(const Words& words, const int* offsets, int segments) {
  require(cub::DeviceSegmentedReduce::Sum(words.scratch, words.bytes, words.x, words.out, segments, offsets,
                                          offsets + 1, peer_stream()));
}

void select_odd(const Words& words, std::int64_t* found) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DeviceSelect::If(scratch, bytes, x, out, found, count, IsOdd{}, peer_stream()));
}

void partition_odd(const Words& words, std::int64_t* found) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DevicePartition::If(scratch, bytes, x, out, found, count, IsOdd{}, peer_stream()));
}

void unique(const Words& words, std::int64_t* found) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DeviceSelect::Unique(scratch, bytes, x, out, found, count, peer_stream()));
}

void encode_runs(const Words& words, std::int64_t* found) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DeviceRunLengthEncode::Encode(scratch, bytes, x, out, out + count, found, count, peer_stream()));
}

void sum_by_key(const Words& words, std::int64_t* found) {
  const auto& [scratch, bytes, x, out, count] = words;
  require(cub::DeviceReduce::ReduceByKey(scratch, bytes, x, out, x + count, out + count, found, cuda::std::plus<>{},
                                         count, peer_stream()));
}

void count_bytes(const Words& words, std::uint32_t* counts) {
  const auto* x = reinterpret_cast<const std::uint8_t*>(words.x);
  require(cub::DeviceHistogram::HistogramEven(words.scratch, words.bytes, x, counts, 257, 0, 256, words.count,
                                              peer_stream()));
}

void count_floats(const Words& words, std::uint32_t* counts) {
  const auto* x = reinterpret_cast<const float*>(words.x);
  require(cub::DeviceHistogram::HistogramEven(words.scratch, words.bytes, x, counts, 257, 0.0F, 1.0F, words.count,
                                              peer_stream()));
}

void lower_bounds(const Words& words, const std::uint32_t* sorted, int length) {
  if (words.scratch == nullptr) return;
  thrust::lower_bound(thrust::cuda::par_nosync.on(peer_stream()), sorted, sorted + length, words.x,
                      words.x + words.count, words.out);
}

}  // namespace bench::peers
