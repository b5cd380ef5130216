#pragma once

#include <ruda/rurand/state.hpp>

// Random indices. As for the distributions, `out` may have any strides, and a state gives the same on every device.
namespace ruda::prng {

struct CategoricalOptions {
  /// The weights are logarithms, so the chances are their softmax.
  bool logits = false;
};

/// Fills `out` with independent draws of an index along the last axis of `weights`, each as likely as its share of the
/// row. `weights` are floats: a vector, or one row for each row of `out`. `out` holds integers that reach their count.
/// A weight that is negative, infinite or NaN, or a row of zeros, makes the next wait throw `AssertionError`.
State categorical(const ComputeClient& client, const State& state, const DeviceTensor& out, const DeviceTensor& weights,
                  const CategoricalOptions& options = {});

/// Fills each row of `out` with 0, 1 and so on, in an order that is exactly as likely as any other. It holds integers
/// of 32 or 64 bits.
State permutation(const ComputeClient& client, const State& state, const DeviceTensor& out);

}  // namespace ruda::prng
