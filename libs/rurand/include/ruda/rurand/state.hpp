#pragma once

#include <optional>

#include <ruda/runtime/client.hpp>

namespace ruda::prng {

/// A place in a stream of random numbers. An op draws from there on, and returns the place after its last block.
struct State {
  u64 seed = 0;
  u64 offset = 0;  ///< In blocks of 128 bits.

  /// A `u64[2]` on the device, whose elements are added to the seed and the offset when the op runs. So a graph's
  /// replays can draw other numbers.
  std::optional<DeviceTensor> base{};
};

/// Moves `state.offset` into its base, on the device, and returns the same place with an offset of 0. A graph that ends
/// with this starts each replay where the last one ended.
State advance(const ComputeClient& client, const State& state);

}  // namespace ruda::prng
