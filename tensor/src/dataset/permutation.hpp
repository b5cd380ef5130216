#pragma once

#include <algorithm>
#include <bit>

#include <ruda/ir/dtype.hpp>

namespace ruda::dataset {

/// A shuffle of the indices below `size` that stores none of them: a Feistel network over the next power of four,
/// applied until the result is in range. Checkpoints depend on this order, so changing it needs a new version of them.
class Permutation {
 public:
  Permutation(usize size, u64 seed, u64 epoch = 0)
      : size_(size), key_(mix(mix(seed) + epoch)), half_bits_(std::max<u64>((std::bit_width(size) + 1) / 2, 3)) {}

  usize operator()(usize index) const {
    const u64 mask = (u64{1} << half_bits_) - 1;
    do {
      u64 left = index >> half_bits_;
      u64 right = index & mask;
      for (u64 round = 0; round < 8; ++round) {
        left ^= mix(key_ ^ (round << 32 | right)) & mask;
        std::swap(left, right);
      }
      index = left << half_bits_ | right;
    } while (index >= size_);
    return index;
  }

 private:
  /// One step of SplitMix64.
  static u64 mix(u64 x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  usize size_;
  u64 key_;
  u64 half_bits_;
};

}  // namespace ruda::dataset
