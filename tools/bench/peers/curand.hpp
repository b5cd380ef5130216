#pragma once

#include <functional>

#include "harness/cuda.hpp"

// cuRAND's Philox 4x32-10, on `peer_stream()`.
namespace bench::peers {

/// Fills an even number of floats with uniform or normal numbers.
std::function<void(float*, std::size_t)> philox_generator(bool is_normal, std::uint64_t seed);

/// What ruRAND documents for a seed, from the bits of cuRAND's device API and in double precision. `count` is a
/// multiple of four.
void philox_reference(bool is_normal, std::uint64_t seed, double* out, std::size_t count);

}  // namespace bench::peers
