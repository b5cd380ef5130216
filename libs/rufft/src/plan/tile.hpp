#pragma once

#include <span>
#include <vector>

#include <ruda/rufft/transform.hpp>

#include "pass.hpp"

// A group's lines lie in shared memory, each as an array with one axis for each digit of a point's position. A stage
// transforms along one digit, in place, so stages need only one barrier between them, and nothing is ever reordered.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

struct Digit {
  u32 radix;
  u32 stride;  ///< In shared memory.
};

/// The place of an index whose digits are `digits`, the least significant first.
template <class Index>
Index place_of(const Index& index, std::span<const Digit> digits) {
  if (digits.empty()) return Index(0);
  Digit low = digits[0];
  usize used = 1;
  while (used < digits.size() && digits[used].stride == low.radix * low.stride) low.radix *= digits[used++].radix;
  if (used == digits.size()) return index * low.stride;
  return index % low.radix * low.stride + place_of<Index>(index / low.radix, digits.subspan(used));
}

struct Stage {
  Digit digit;
  std::vector<Digit> others;  ///< They number its butterflies: first those still to do, and then those that are done.
  u32 remaining;              ///< The product of those still to do.
  bool is_across;             ///< Neighbouring units take neighbouring lines.
  bool convolves;             ///< It ends the first transform and starts the second.
};

struct Tile {
  u32 units() const { return lines * units_per_line; }
  u32 points() const { return lines * line_stride; }

  /// The digits of a position in the input or the output, the least significant first.
  std::vector<Digit> input_digits() const { return {digits.rbegin(), digits.rend()}; }
  std::vector<Digit> output_digits(const Pass& pass) const { return pass.convolves ? input_digits() : digits; }

  std::vector<Stage> stages(const Pass& pass) const;

  std::vector<Digit> digits;  ///< In the order in which they are transformed.
  u32 lines = 1;
  u32 units_per_line = 1;
  u32 line_stride = 0;
  u32 groups_per_multiprocessor = 1;

  /// The points pass through shared memory once more, because units would take too few neighbours of global memory.
  bool stages_input = false;
  bool stages_output = false;
};

/// The largest prime that a unit transforms in its registers.
constexpr u32 largest_prime(DType real) { return real == DType::f32 ? 61 : 43; }

/// The longest line for a group.
u32 longest_line(DType real, bool is_across, usize max_shared_bytes);

/// `lines_each` is how many lines there are for each multiprocessor.
Tile choose_tile(const Pass& pass, const Tiling& tiling, u32 lines_each, usize max_shared_bytes);

/// Tiles of about as many units, for two passes in one launch.
std::array<Tile, 2> choose_fused_tiles(const std::array<Pass, 2>& passes, const Tiling& tiling, usize max_shared_bytes);

}  // namespace ruda::fft
#pragma GCC visibility pop
