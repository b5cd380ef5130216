#pragma once

#include <vector>

#include <ruda/rufft/transform.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// How a transform is divided into passes.
struct Route {
  u64 size = 1;             ///< What the passes transform: the points, or a convolution of them all.
  std::vector<u32> digits;  ///< Factors of `size`, one for each pass.
  u64 convolved = 0;        ///< What Bluestein's method transforms: nothing, the first digit, or all the points.
};

/// A batch of transforms along one axis.
struct Batch {
  DType real;
  u64 points;  ///< Of each.
  u64 count;
  bool is_across;  ///< Neighbouring transforms are nearer to each other than neighbouring points.
};

Route choose_route(const Batch& batch, const Tiling& tiling, const DeviceInfo& device);

/// Of the convolution by which Bluestein's method transforms so many points.
u64 convolution_length(u64 points);

}  // namespace ruda::fft
#pragma GCC visibility pop
