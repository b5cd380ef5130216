#pragma once

#include <ruda/rurand/state.hpp>

// Each op fills `out`, which may have any strides. Counting in row-major order, element `i` comes from lane `i % 4` of
// the block at `state.offset + i / 4`, or with 64-bit draws from lane `i % 2` of that at `state.offset + i / 2`.
namespace ruda::prng {

/// The stream's own bits, as integers of 32 or 64 bits.
State bits(const ComputeClient& client, const State& state, const DeviceTensor& out);

/// Floats from `low` up to but never at `high`, which are first rounded to the type. Only `f64` has 64-bit draws.
State uniform(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 low = 0, f64 high = 1);

/// Floats. Only `f64` has 64-bit draws.
State normal(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 mean = 0, f64 deviation = 1);

/// Bools, integers or floats: 1 with `probability`, as `to_bernoulli` rounds it, and else 0.
State bernoulli(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 probability);

/// The same with floats that broadcast to `out`, or are `out` itself. One outside [0, 1] makes the next wait throw
/// `AssertionError`.
State bernoulli(const ComputeClient& client, const State& state, const DeviceTensor& out,
                const DeviceTensor& probabilities);

/// Integers from `low` up to but not including `high`, each exactly as likely as any other. The draws have 64 bits if
/// there are 2^32 or more to choose from, whatever the type.
State integers(const ComputeClient& client, const State& state, const DeviceTensor& out, ruda::detail::WideInteger low,
               ruda::detail::WideInteger high);

}  // namespace ruda::prng
