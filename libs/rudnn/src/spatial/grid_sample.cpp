#include "spatial/grid_sample.hpp"

#include <ruda/ruprim/copy.hpp>

#include "common/arithmetic.hpp"

namespace ruda::dnn {
namespace {

using namespace spatial;

Shape sampled_shape(const ComputeClient& client, std::string_view op, const DeviceTensor& x, const DeviceTensor& grid,
                    const GridSampleOptions& options) {
  require_float_tensor(client, op, "x", x);
  require_float_tensor(client, op, "the grid", grid);
  require_image_shape(op, "x", x.shape());
  require_mode(op, options.mode, x.shape());
  const usize axes = x.rank() - 2;
  if (grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] || grid.shape()[-1] != axes) {
    refuse(op, format("the grid is {}, but for x, {}, must be [{}, {} spatial axes, {}]", to_string(grid), to_string(x),
                      x.shape()[0], axes, axes));
  }
  Shape shape{x.shape()[0], x.shape()[1]};
  for (usize axis = 1; axis <= axes; ++axis) shape.push_back(grid.shape()[axis]);
  if (grid.element_count() != 0) require_image_shape(op, "the output", shape);
  return shape;
}

void launch(const ComputeClient& client, GridPass pass, const Layout& layout, const DeviceTensor& grid,
            const DeviceTensor& x, const DeviceTensor& out, const GridSampleOptions& options,
            const std::optional<DeviceTensor>& grid_gradient = {}) {
  ArgumentList arguments;
  arguments.add(grid, options.aligns_corners, layout.arranged(x), layout.arranged(out));
  Grid cover = layout.cover(out);
  if (grid_gradient) {
    arguments.add(*grid_gradient);
    cover.groups = divide_up(grid.element_count() / layout.axes, units);
  }
  library::launch(client, grid_sample_kernel({pass, layout, grid.dtype(), options.mode, options.padding}), cover,
                  arguments);
}

}  // namespace

DeviceTensor grid_sample(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& grid,
                         const GridSampleOptions& options) {
  DeviceTensor out = empty_in_order_of(client, x, sampled_shape(client, "grid_sample", x, grid, options), x.dtype());
  launch(client, GridPass::forward, Layout(x), grid, x, out, options);
  return out;
}

GridSampleGradients grid_sample_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                         const DeviceTensor& x, const DeviceTensor& grid,
                                         const GridSampleOptions& options) {
  GridSampleGradients gradients{empty_in_order_of(client, x), empty_in_order_of(client, grid)};
  grid_sample_backward_into(client, output_gradient, x, grid, gradients, options);
  return gradients;
}

void grid_sample_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& x,
                               const DeviceTensor& grid, const GridSampleGradients& gradients,
                               const GridSampleOptions& options) {
  constexpr std::string_view op = "grid_sample_backward";
  const Shape shape = sampled_shape(client, op, x, grid, options);
  require_tensor(client, op, "the output's gradient", output_gradient, shape, x.dtype());
  const auto require_gradient = [&](std::string_view name, const DeviceTensor& gradient, const DeviceTensor& of) {
    require_tensor(client, op, name, gradient, of.shape(), of.dtype());
    require_output(client, op, name, gradient);
    require_apart(op, name, gradient, "x", x);
    require_apart(op, name, gradient, "the grid", grid);
    require_apart(op, name, gradient, "the output's gradient", output_gradient);
  };
  if (gradients.x) require_gradient("the gradient of x", *gradients.x, x);
  if (gradients.grid) require_gradient("the grid's gradient", *gradients.grid, grid);
  if (gradients.x && gradients.grid)
    require_apart(op, "the gradient of x", *gradients.x, "the grid's", *gradients.grid);

  if (gradients.grid)
    launch(client, GridPass::grid_gradient, Layout(x), grid, x, output_gradient, options, gradients.grid);
  if (!gradients.x) return;
  const DType real = arithmetic_of(x.dtype());
  const DeviceTensor sums = real == x.dtype() ? *gradients.x : empty_in_order_of(client, *gradients.x, x.shape(), real);
  prim::fill(client, sums, 0);
  Layout layout(*gradients.x);
  if (layout.has_channels_last) layout.lanes = 1;  // A plane's atomics then fall on neighbours.
  launch(client, GridPass::x_gradient, layout, grid, sums, output_gradient, options);
  if (real != x.dtype()) prim::copy(client, sums, *gradients.x);
}

}  // namespace ruda::dnn
