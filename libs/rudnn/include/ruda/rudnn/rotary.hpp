#pragma once

#include <optional>

#include <ruda/runtime/client.hpp>

// Rotary position embeddings of floats, `[batch, heads, length, head size]` with any strides. Pair `i` of a row turns
// by its position times frequency `i`. That angle is computed in `f64`, so it is as accurate far out as near the start.
namespace ruda::dnn {

struct RotaryOptions {
  /// Only the first so many elements of a row turn. It is even, and by default the head size.
  std::optional<usize> size{};

  /// Pair `i` is the elements `2 * i` and `2 * i + 1`, as in GPT-J. Else it is `i` and `i + size / 2`, as in GPT-NeoX.
  bool interleaved = false;

  /// Frequency `i` is `base ^ (-2 * i / size)`, unless a vector of `size / 2` floats gives them.
  f64 base = 10000;
  std::optional<DeviceTensor> frequencies{};

  /// Positions count from 0, unless one of these integers says otherwise: each position, broadcast to
  /// `[batch, length]`, or as `[batch]` where each sequence ends, such as `KeyValueCache::lengths`.
  std::optional<DeviceTensor> positions{};
  std::optional<DeviceTensor> lengths{};

  /// Is added to every position.
  i64 offset = 0;
};

DeviceTensor rotary_embedding(const ComputeClient& client, const DeviceTensor& x, const RotaryOptions& options = {});

/// `out` may overlap `x`, and is best `x` itself.
void rotary_embedding_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                           const RotaryOptions& options = {});

/// The gradient of `x`: the opposite rotation.
DeviceTensor rotary_embedding_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const RotaryOptions& options = {});
void rotary_embedding_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                    const DeviceTensor& gradient, const RotaryOptions& options = {});

}  // namespace ruda::dnn
