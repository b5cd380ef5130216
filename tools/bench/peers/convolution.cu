#include "harness/elements.cuh"
#include "peers/convolution.hpp"

namespace bench::peers {
namespace {

constexpr int lanes = 32;
constexpr int threads = 256;

struct Place {
  int outer;
  int channel;
  int row;
  int column;
};

/// `[outer, channels, side, side]`.
struct Dense {
  __device__ double operator()(int outer, int channel, int row, int column) const {
    const std::size_t pixel = row * side + column;
    const std::size_t pixels = side * side;
    return load(type, values,
                outer * pixels * channels + (channels_first ? channel * pixels + pixel : pixel * channels + channel));
  }

  __device__ Place place_of(std::size_t i) const {
    const int pixels = side * side;
    const auto within = static_cast<int>(i % (pixels * channels));
    const int pixel = channels_first ? within % pixels : within / channels;
    return {static_cast<int>(i / (pixels * channels)), channels_first ? within / pixels : within % channels,
            pixel / side, pixel % side};
  }

  __device__ bool has(int row, int column) const { return row >= 0 && row < side && column >= 0 && column < side; }

  Element type;
  const void* values;
  int channels;
  int side;
  bool channels_first;
};

__global__ void find_image(Convolution sizes, bool is_output, Dense output, Dense x, Dense weight, double* result,
                           std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * threads + threadIdx.x;
  if (i >= count) return;
  const Place at = (is_output ? output : x).place_of(i);
  const int filters = sizes.filters / sizes.groups;
  const int group = at.channel / (is_output ? filters : weight.channels);
  double sum = 0;
  for (int tap = 0; tap < sizes.taps * sizes.taps; ++tap) {
    const int down = tap / sizes.taps;
    const int across = tap % sizes.taps;
    const int row = is_output ? at.row * sizes.stride + down - sizes.taps / 2 : at.row - down + sizes.taps / 2;
    const int column =
        is_output ? at.column * sizes.stride + across - sizes.taps / 2 : at.column - across + sizes.taps / 2;
    if (is_output && x.has(row, column)) {
      for (int c = 0; c < weight.channels; ++c)
        sum += x(at.outer, group * weight.channels + c, row, column) * weight(at.channel, c, down, across);
    }
    if (is_output || row % sizes.stride != 0 || column % sizes.stride != 0) continue;
    if (!output.has(row / sizes.stride, column / sizes.stride)) continue;
    for (int k = group * filters; k < (group + 1) * filters; ++k) {
      sum += output(at.outer, k, row / sizes.stride, column / sizes.stride) *
             weight(k, at.channel % weight.channels, down, across);
    }
  }
  result[i] = sum;
}

/// Each block along y adds the share of one image.
__global__ void find_weight(Convolution sizes, Dense output, Dense x, Dense weight, double* result, std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * lanes + threadIdx.x;
  if (i >= count) return;
  const Place at = weight.place_of(i);
  const int channel = at.outer / (sizes.filters / sizes.groups) * weight.channels + at.channel;
  double sum = 0;
  for (int down = 0; down < output.side; ++down) {
    for (int across = 0; across < output.side; ++across) {
      const int row = down * sizes.stride + at.row - sizes.taps / 2;
      const int column = across * sizes.stride + at.column - sizes.taps / 2;
      if (x.has(row, column)) sum += output(blockIdx.y, at.outer, down, across) * x(blockIdx.y, channel, row, column);
    }
  }
  atomicAdd(result + i, sum);
}

}  // namespace

void convolution_reference(const Convolution& sizes, Unknown unknown, const void* output, const void* x,
                           const void* weight, double* result, std::size_t count) {
  const int side = (sizes.side + sizes.taps / 2 * 2 - sizes.taps) / sizes.stride + 1;
  const Dense outputs{sizes.type, output, sizes.filters, side, sizes.channels_first};
  const Dense inputs{sizes.type, x, sizes.channels, sizes.side, sizes.channels_first};
  const Dense weights{sizes.type, weight, sizes.channels / sizes.groups, sizes.taps, sizes.channels_first};
  if (unknown == Unknown::weight) {
    require(cudaMemset(result, 0, count * sizeof(double)));
    find_weight<<<dim3((count + lanes - 1) / lanes, sizes.batch), lanes>>>(sizes, outputs, inputs, weights, result,
                                                                           count);
  } else {
    find_image<<<(count + threads - 1) / threads, threads>>>(sizes, unknown == Unknown::output, outputs, inputs,
                                                             weights, result, count);
  }
  sync_device();
}

}  // namespace bench::peers
