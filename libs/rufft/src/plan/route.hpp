#pragma once

#include <vector>

#include <ruda/ir/dtype.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// How a transform is divided into passes.
struct Route {
  u64 size = 1;             ///< What the passes transform: the points, or a convolution of them all.
  std::vector<u32> digits;  ///< Factors of `size`, one for each pass.
  u64 convolved = 0;        ///< What Bluestein's method transforms: nothing, the first digit, or all the points.
};

/// A group can transform a line of `whole` points in one pass, and lines of `column` points in each of several.
Route choose_route(u64 points, u32 largest_prime, u32 whole, u32 column);

/// Of the convolution by which Bluestein's method transforms so many points.
u64 convolution_length(u64 points);

}  // namespace ruda::fft
#pragma GCC visibility pop
