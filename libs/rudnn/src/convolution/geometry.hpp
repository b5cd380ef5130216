#pragma once

#include <ruda/dsl/dsl.hpp>

#include "convolution/problem.hpp"

// A `Phase` within a kernel. Constructing these declares the parameters that `Launch` passes.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// Divides numbers below 2^31 by a multiplication.
class Divisor {
 public:
  Divisor(Parameters& parameters, std::string_view name);

  /// The quotient and the remainder.
  std::array<Val<u32>, 2> divide(const Val<u32>& number) const;

  Val<u32> value;

 private:
  Val<u32> multiplier_;
  Val<u32> shift_;
};

/// An index for each spatial axis, and what is left beyond them: for a position, its image.
struct Point {
  Val<u32> outer;
  std::vector<Val<u32>> at;
};

/// Indices wrap, so one before the start of an axis is far past its end.
class Geometry {
 public:
  Geometry(Parameters& parameters, usize rank);

  usize rank() const { return axes_.size(); }
  const Val<u32>& taps(usize axis) const { return axes_[axis].taps.value; }
  const Val<u32>& targets(usize axis) const { return axes_[axis].targets; }

  /// From a number in row-major order. Positions count boxes, if the launch named their sides.
  Point position(const Val<u32>& number) const { return unravel(number, &TracedAxis::positions); }
  Point tap(const Val<u32>& number) const { return unravel(number, &TracedAxis::taps); }

  /// The index of `x` that a tap meets.
  Val<u32> source(usize axis, const Val<u32>& position, const Val<u32>& tap) const;

  /// The number of a position's pixel within its image of the output.
  Val<u32> target(std::span<const Val<u32>> position) const;

 private:
  struct TracedAxis {
    Divisor positions;
    Divisor taps;
    Val<u32> first;
    Val<u32> stride;
    Val<u32> dilation;
    Val<u32> extent;
    Val<u32> first_target;
    Val<u32> target_step;
    Val<u32> targets;
  };

  Point unravel(const Val<u32>& number, Divisor TracedAxis::* extent) const;

  std::vector<TracedAxis> axes_;
};

/// The indices of an element, from those before its spatial axes, these, and those after.
detail::Indices join_indices(std::initializer_list<detail::Index> before, std::span<const Val<u32>> spatial,
                             std::initializer_list<detail::Index> after);

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
