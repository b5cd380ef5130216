#pragma once

#include <compare>

#include <ruda/dsl/vector.hpp>

// A pass is one launch. It reads lines of points, transforms each, and writes them. A line that fits a group's shared
// memory is the user's whole transform, and a longer transform is several passes over the digits of its index.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// How a point lies in memory.
enum class Storage : u8 {
  paired,  ///< Its parts are neighbours, and move in one access.
  split,   ///< Its parts are `Side::gap` apart.
  real,    ///< It has no imaginary part.
};

/// How the `n` points of a transform follow from what is stored.
enum class Reading : u8 {
  plain,
  mirrored,  ///< The first half of a spectrum of odd length is stored, and the rest are its conjugates.
  tangled,   ///< Half a spectrum of `2 n` reals is stored, and the points are the spectrum of their pairs.
};

enum class Writing : u8 {
  plain,
  cropped,    ///< Only the first `Side::count` results, which are at most half of them rounded up.
  untangled,  ///< The points were pairs of reals, and the `n + 1` first elements of the reals' spectrum are stored.
};

struct Access {
  Storage storage = Storage::paired;
  bool is_across = false;   ///< Neighbouring lines are nearer to each other than neighbouring points.
  bool is_dense = false;    ///< `Side::step` is one.
  bool is_gapless = false;  ///< A position past the end of a line may stand for one in the following lines.

  friend auto operator<=>(const Access&, const Access&) = default;
};

/// All that decides a pass's code, apart from its tile. It always transforms forwards: an inverse conjugates before and
/// after.
struct Pass {
  DType real = DType::f32;
  u32 length = 1;
  u32 axes = 0;  ///< That count the lines.
  Access in{};
  Access out{};
  Reading reading = Reading::plain;
  Writing writing = Writing::plain;
  bool is_whole = false;   ///< A line is a whole transform, so a point's index is its position.
  bool is_padded = false;  ///< Stored elements from `Side::count` on are zeros.
  bool is_folded = false;  ///< See `AxisTransform`.
  bool is_twiddled =
      false;  ///< It follows another pass, and first turns each point by its position times its line's index.

  // Bluestein's steps: multiply by the chirp, transform, multiply by the filter, transform back, multiply by the chirp.
  // A pass that has them all convolves each line by itself.
  bool chirps_input = false;
  bool convolves = false;
  bool chirps_output = false;

  friend auto operator<=>(const Pass&, const Pass&) = default;
};

inline constexpr usize max_line_axes = 14;

/// A fraction of a full turn, in 128 bits. Its multiples wrap, as angles do, and stay exact for any length.
struct Turn {
  static Turn one_over(u64 divisor) {
    __extension__ const unsigned __int128 bits = ~static_cast<unsigned __int128>(0) / divisor + 1;
    return {static_cast<u64>(bits >> 64), static_cast<u64>(bits)};
  }

  u64 high;
  u64 low;
};

/// Where a pass reads or writes. Distances count complex numbers if the storage is paired, and else reals.
struct Side {
  i64 offset;
  i64 step;  ///< Between the points of a line.
  i64 unit;  ///< Between points whose indices differ by one.
  i64 gap;
  u64 count;
  u64 imaginary_count;  ///< One less than `count` if an odd number of reals is read in pairs.
  Vector<i64, max_line_axes> strides;
};

/// What a pass learns only when it runs. A point's index in the whole transform is `point_weight` times its position,
/// plus its line's index, to which each axis adds its weight times the line's coordinate.
struct Geometry {
  Side in;
  Side out;
  u64 lines;
  Vector<u64, max_line_axes> extents;  ///< The fastest first.
  Vector<u64, max_line_axes> weights;
  u64 point_weight;
  u64 points;  ///< The `n` of the whole transform, which is shorter than its convolution.
  Turn twiddle;
  Turn tangle;  ///< One over `2 n`.
  f64 sign;     ///< Of imaginary parts, as they are read.
  f64 real_scale;
  f64 imaginary_scale;
};

/// Two passes in one launch, so that the second finds in the cache what the first has written. The batch is cut into
/// slabs. Groups draw tickets in rounds, and a round is a slab's tiles of the second pass and a later slab's of the
/// first.
struct Schedule {
  Vector<u32, 2> slab_lines;
  u32 slabs;
  u32 lag;  ///< Rounds from a slab's first pass to its second.
};

}  // namespace ruda::fft
#pragma GCC visibility pop
