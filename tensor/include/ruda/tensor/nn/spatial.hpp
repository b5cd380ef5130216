#pragma once

#include <ruda/rudnn/interpolation.hpp>
#include <ruda/rudnn/pooling.hpp>
#include <ruda/tensor/tensor.hpp>

// Convolution, pooling, resizing and sampling. `x` is `[batch, channels, spatial...]` of floats, with one to three
// spatial axes. If its channels lie last in memory, so do those of the result and of its gradient.
namespace ruda::nn {

struct ConvolutionOptions {
  /// Each has one number for every spatial axis, or one for all. By default they are 1, 0 and 1.
  Shape stride{};
  Shape padding{};
  Shape dilation{};

  /// The padding at the end of each axis, if it is not that at the start.
  Shape padding_after{};

  usize groups = 1;

  /// Lengthens a transposed convolution's output at the end. It is less than the stride or the dilation.
  Shape output_padding{};
};

/// `weight` is `[filters, channels / groups, taps...]` of the type of `x`, and `bias` is `[filters]`. `x` may leave out
/// the batch.
Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                   const ConvolutionOptions& options = {});

/// Here `weight` is `[channels, filters / groups, taps...]`.
Tensor transposed_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                              const ConvolutionOptions& options = {});

using dnn::PoolOptions;

Tensor average_pool(const Tensor& x, const PoolOptions& options);
Tensor max_pool(const Tensor& x, const PoolOptions& options);

struct MaxPoolResult {
  Tensor output;

  /// As `i64`, where each maximum is among the spatial axes in row-major order.
  Tensor indices;
};

MaxPoolResult max_pool_with_indices(const Tensor& x, const PoolOptions& options);

using dnn::InterpolateOptions;
using dnn::Interpolation;

Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

using dnn::GridPadding;
using dnn::GridSampleOptions;

/// Reads `x` at the points of `grid`, which is `[batch, output's spatial..., spatial axes]`. A point's coordinates
/// start with that of the last axis, and run from -1 to 1 across the input.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace ruda::nn
