#pragma once

#include <ruda/dsl/val.hpp>

// Random numbers inside kernels. Each function gives the same bits on every device, and the same as the op of its name.
namespace ruda::prng {

/// 128 random bits.
using Block = Vector<u32, 4>;

/// What a block gives: four numbers of 32 bits, or two of 64.
template <class T>
using Draws = Vector<T, sizeof(Block) / sizeof(T)>;

namespace detail {

inline constexpr int philox_rounds = 10;
inline constexpr std::array<u32, 2> philox_factors{0xd251'1f53, 0xcd9e'8d57};
inline constexpr std::array<u32, 2> philox_key_steps{0x9e37'79b9, 0xbb67'ae85};

template <class T>
concept Real = std::is_same_v<T, f32> || std::is_same_v<T, f64>;

template <class T>
concept Word = std::is_same_v<T, u32> || std::is_same_v<T, u64>;

}  // namespace detail

/// Philox 4x32-10, with `seed` as its key, and `offset` and `subsequence` as the low and high halves of its counter.
Val<Block> random_block(const Val<u64>& seed, const Val<u64>& offset, const Val<u64>& subsequence = u64{0});

/// The same on the host.
constexpr Block random_block(u64 seed, u64 offset, u64 subsequence = 0) {
  const auto low = [](u64 bits) { return static_cast<u32>(bits); };
  const auto high = [](u64 bits) { return static_cast<u32>(bits >> 32); };
  Block x{low(offset), high(offset), low(subsequence), high(subsequence)};
  for (u32 round = 0; round < detail::philox_rounds; ++round) {
    const u64 first = u64{x[0]} * detail::philox_factors[0];
    const u64 second = u64{x[2]} * detail::philox_factors[1];
    x = {high(second) ^ x[1] ^ (low(seed) + round * detail::philox_key_steps[0]), low(second),
         high(first) ^ x[3] ^ (high(seed) + round * detail::philox_key_steps[1]), low(first)};
  }
  return x;
}

/// In [0, 1): the highest 24 bits of each `u32`, or the highest 53 of each `u64`.
template <detail::Real T>
Val<Draws<T>> to_uniform(const Val<Block>& bits);

/// With mean 0 and deviation 1, by the Box-Muller transform.
template <detail::Real T>
Val<Draws<T>> to_normal(const Val<Block>& bits);

/// Each lane is true with `probability`, rounded up to a multiple of 2^-24. NaN counts as 0.
Val<Vector<bool, 4>> to_bernoulli(const Val<Block>& bits, const Val<f32>& probability);

/// Integers below `bound`, each exactly as likely as any other, from the block at `offset`. The few words that would
/// bias them are drawn again, from the subsequences 2^64 - 1, 2^64 - 2 and so on. A bound of 0 gives zeros.
template <detail::Word T>
Val<Draws<T>> random_below(const Val<u64>& seed, const Val<u64>& offset, const Val<std::type_identity_t<T>>& bound);

}  // namespace ruda::prng
