#pragma once

#include <optional>
#include <vector>

#include <ruda/runtime/client.hpp>

// Resizing and sampling with PyTorch's meanings. `x` is `[batch, channels, spatial...]` of floats, with one to three
// spatial axes and any strides. A new result has the layout of the tensor that it is made from, and a given one is
// apart from the inputs.
namespace ruda::dnn {

enum class Interpolation : u8 {
  nearest,        ///< Resizing takes the element in which an output's first edge lies.
  nearest_exact,  ///< Resizing takes the one in which its centre lies. To `grid_sample` the two are the same.
  linear,         ///< Bilinear with two axes, and trilinear with three.
  cubic,          ///< For one or two axes.
};

struct InterpolateOptions {
  /// One of these two gives the output's size, with one number for every spatial axis or one for all. A size times its
  /// scale is rounded down, but positions follow the scale itself.
  Shape size{};
  std::vector<f64> scale{};

  Interpolation mode = Interpolation::nearest;

  /// The centres of the first and last elements of the input and the output meet. Else their outer edges do.
  bool aligns_corners = false;
};

Shape interpolate_shape(const Shape& x, const InterpolateOptions& options);

DeviceTensor interpolate(const ComputeClient& client, const DeviceTensor& x, const InterpolateOptions& options);
void interpolate_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                      const InterpolateOptions& options);

/// The gradient of an `x` of that shape. Every run gives the same bits.
DeviceTensor interpolate_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const Shape& x,
                                  const InterpolateOptions& options);
void interpolate_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& gradient, const InterpolateOptions& options);

/// What lies outside the input.
enum class GridPadding : u8 { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding = GridPadding::zeros;

  /// -1 and 1 are the centres of the first and last elements. Else they are their outer edges.
  bool aligns_corners = false;
};

/// Reads `x` at the points of `grid`, which is `[batch, output's spatial..., spatial axes]` of any floats. A point's
/// coordinates start with that of the last axis, and run from -1 to 1 across the input.
DeviceTensor grid_sample(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& grid,
                         const GridSampleOptions& options = {});

struct GridSampleGradients {
  std::optional<DeviceTensor> x{};
  std::optional<DeviceTensor> grid{};
};

/// Gives both. That of `x` is summed by atomic additions in `f32` or `f64`, so its last bits differ between runs.
GridSampleGradients grid_sample_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                         const DeviceTensor& x, const DeviceTensor& grid,
                                         const GridSampleOptions& options = {});

/// Computes those for which there is a tensor.
void grid_sample_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                               const DeviceTensor& grid, const GridSampleGradients& gradients,
                               const GridSampleOptions& options = {});

}  // namespace ruda::dnn
