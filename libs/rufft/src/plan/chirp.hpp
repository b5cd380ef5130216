#pragma once

#include <ruda/runtime/client.hpp>

// Bluestein's method for a length with a large prime factor. Since `2 j k = j² + k² - (k - j)²`, a transform is a
// convolution between two products with a chirp, and a convolution may have any length that is long enough.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// Both hold flat reals.
struct Chirp {
  usize cost() const { return chirp.storage().size_bytes() + filter.storage().size_bytes(); }

  DeviceTensor chirp;   ///< `exp(-πi j² / n)`.
  DeviceTensor filter;  ///< The spectrum of its conjugate, over the convolution's length.
};

/// Tables that any stream of the client's device may read at once. They are made at their first use.
Chirp chirp_for(const ComputeClient& client, DType real, u64 points);

void clear_chirps();

}  // namespace ruda::fft
#pragma GCC visibility pop
