#pragma once

#include <ruda/dsl/dsl.hpp>

#include "parts.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::quant {

constexpr u32 pairs_in_word(Code code) { return 16 / bits_of(code); }

/// Which of a word's codes is in one half of a pair. One from each half of the word takes the fewest instructions.
template <class Index>
auto place_in_word(Code code, const Index& pair, u32 half) {
  const bool is_byte_float = code == Code::e4m3 || code == Code::e5m2;
  return pair * (is_byte_float ? 2U : 1U) + half * (is_byte_float ? 1U : pairs_in_word(code));
}

/// Turns a word of codes into pairs of `T`, exactly.
template <class T>
class Unpacker {
 public:
  using Pair = Vector<T, 2>;

  Unpacker(Code code, const Val<u32>& zero) : code_(code), bits_(bits_of(code)), zero_(zero) {}

  Val<Pair> unpack(const Val<u32>& word, u32 pair) const {
    switch (code_) {
      case Code::e4m3: return cast<T>(bit_cast<Vector<e4m3, 2>>(cast<u16>(word >> (16 * pair))));
      case Code::e5m2: return cast<T>(bit_cast<Vector<e5m2, 2>>(cast<u16>(word >> (16 * pair))));
      case Code::e2m1: return small_floats(word, pair);
      default: return integers(word >> (bits_ * pair));
    }
  }

 private:
  static constexpr u32 fraction_bits = std::is_same_v<T, f16> ? 10 : 7;
  static constexpr u32 exponent_bias = std::is_same_v<T, f16> ? 15 : 127;

  static constexpr u32 twice(u32 half) { return half * 0x10001; }
  static Val<Pair> as_pair(const Val<u32>& bits) { return bit_cast<Pair>(bits); }

  /// Puts each in the fraction of a power of two whose last bit is worth 1, and subtracts that again.
  Val<Pair> integers(const Val<u32>& codes) const {
    constexpr u32 power = (exponent_bias + fraction_bits) << fraction_bits;
    const u32 sign = 1U << (bits_ - 1);
    const auto masked = [&](u32 mask, u32 flipped) {
      return as_pair((codes & twice(mask)) ^ (zero_ + twice(flipped)));
    };
    if (bits_ <= fraction_bits) return masked(2 * sign - 1, power | sign) - as_pair(twice(power | sign));
    // The sign does not fit, and doubles what is subtracted instead.
    return masked(sign - 1, power) - masked(sign, power);
  }

  /// Moves the fields to their places in `T`, which leaves only the exponent's bias to correct.
  static Val<Pair> small_floats(const Val<u32>& word, u32 pair) {
    const auto moved = [&](u32 to) -> Val<u32> {
      return to >= 4 * pair ? word << (to - 4 * pair) : word >> (4 * pair - to);
    };
    const Val<u32> fields = (moved(12) & twice(0x8000)) | (moved(fraction_bits - 1) & twice(7 << (fraction_bits - 1)));
    return as_pair(fields) * as_pair(twice((2 * exponent_bias - 1) << fraction_bits));
  }

  Code code_;
  u32 bits_;

  /// One instruction can mask and flip bits, but it has room for only one constant. Adding a zero that the compiler
  /// cannot see keeps the other in a register.
  Val<u32> zero_;
};

}  // namespace ruda::quant
#pragma GCC visibility pop
