#pragma once

#include <vector>

#include <ruda/rurand/state.hpp>

// Dropout on floats with any strides. An element is kept where `prng::bernoulli` with `1 - probability` would give 1
// from the same state. So no mask is stored, and the backward pass draws it again.
namespace ruda::dnn {

struct DropoutOptions {
  /// That an element becomes zero. The others are divided by `1 - probability`.
  f64 probability = 0.5;
  prng::State random = prng::State();

  /// Along these axes all elements share one draw. `{2, 3}` drops whole channels of images.
  std::vector<int> shared_axes{};
};

struct DropoutResult {
  DeviceTensor output;

  /// The place in the stream after this call's draws.
  prng::State random;
};

DropoutResult dropout(const ComputeClient& client, const DeviceTensor& x, const DropoutOptions& options);

/// `out` may overlap `x`.
prng::State dropout_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                         const DropoutOptions& options);

/// The gradient of `x`, given the options of the forward call. `dropout_into` gives the same.
DeviceTensor dropout_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                              const DropoutOptions& options);

}  // namespace ruda::dnn
