#pragma once

#include "spatial/images.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::spatial {

/// Each kernel takes the grid, whether corners are aligned, and then these.
enum class GridPass : u8 {
  forward,        ///< `x` and the output.
  x_gradient,     ///< The sums for the gradient of `x`, in the arithmetic type, and the output's gradient.
  grid_gradient,  ///< `x`, the output's gradient and the grid's. A unit takes all the channels of a point.
};

struct GridSampling {
  GridPass pass;
  Layout layout;
  DType grid_dtype;
  Interpolation mode;
  GridPadding padding;

  friend auto operator<=>(const GridSampling&, const GridSampling&) = default;
};

const Program& grid_sample_kernel(const GridSampling& form);

}  // namespace ruda::dnn::spatial
#pragma GCC visibility pop
