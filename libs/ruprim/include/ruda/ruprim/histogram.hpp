#pragma once

#include <ruda/runtime/client.hpp>

// Counts of the real numbers in a tensor of any shape and strides, as a vector of `i64`. Each call is queued on the
// client's stream, and throws `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::prim {

/// `bins` of one width from `low` to `high`, with NumPy's edges. A bin includes its lower edge, and the last also
/// `high`. NaN and what lies outside are not counted.
DeviceTensor histogram(const ComputeClient& client, const DeviceTensor& x, ruda::detail::WideInteger bins, f64 low,
                       f64 high);

/// The same for the bins between `edges`, a vector of at least two numbers. If one is below the one before it, or is
/// NaN, the client's next wait throws `AssertionError`.
DeviceTensor histogram(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& edges);

/// How often each integer from 0 up to `bins` occurs. Any other makes the client's next wait throw `AssertionError`.
DeviceTensor bincount(const ComputeClient& client, const DeviceTensor& x, ruda::detail::WideInteger bins);

// The same into a vector with an element for each bin, apart from the inputs. Its integers must be able to hold the
// size of `x`.

void histogram_into(const ComputeClient& client, const DeviceTensor& x, f64 low, f64 high, const DeviceTensor& counts);
void histogram_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& edges,
                    const DeviceTensor& counts);
void bincount_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& counts);

}  // namespace ruda::prim
