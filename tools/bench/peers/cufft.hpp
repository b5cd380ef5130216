#pragma once

#include <vector>

#include <cufft.h>

#include "harness/cuda.hpp"

namespace bench::peers {

/// A plan of cuFFT for a batch of dense transforms, with its workspace. It runs on `peer_stream()`.
class Fourier {
 public:
  Fourier(cufftType type, std::vector<long long> lengths, std::size_t batch);
  Fourier(const Fourier&) = delete;
  Fourier& operator=(const Fourier&) = delete;
  ~Fourier();

  /// Forwards, unless the result is real. That one may overwrite `in`.
  void operator()(void* in, void* out) const;

  std::size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  cufftType type_;
  cufftHandle plan_ = 0;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace bench::peers
