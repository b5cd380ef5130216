#pragma once

#include "harness/cuda.hpp"

namespace bench::peers {

/// Square images and filters, with a padding of half the taps.
struct Convolution {
  int batch;
  int channels;
  int filters;
  int side;
  int taps;
  int stride;
  int groups;
  bool channels_first;
  Element type;
};

/// Which of the three dense tensors is computed from the other two.
enum class Unknown : std::uint8_t { output, x, weight };

/// Computes it in double precision, in the layout that the others have, and waits. Its own pointer is not used.
void convolution_reference(const Convolution& sizes, Unknown unknown, const void* output, const void* x,
                           const void* weight, double* result, std::size_t count);

}  // namespace bench::peers
