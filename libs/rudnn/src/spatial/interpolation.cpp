#include <ruda/rudnn/interpolation.hpp>

#include <cmath>

#include "spatial/resample.hpp"

namespace ruda::dnn {
namespace {

using namespace spatial;

Shape resized_shape(std::string_view op, const Shape& x, const InterpolateOptions& options) {
  require_image_shape(op, "x", x);
  require_mode(op, options.mode, x);
  if (options.size.empty() == options.scale.empty()) refuse(op, "it takes a size or a scale, but only one");
  if (options.aligns_corners && options.mode != Interpolation::linear && options.mode != Interpolation::cubic)
    refuse(op, "aligns_corners is for Interpolation::linear and cubic");
  Shape shape{x[0], x[1]};
  if (options.scale.empty()) {
    for (const usize size : for_each_axis(op, "size", options.size, x, usize{0})) shape.push_back(size);
  } else {
    for (const f64 scale : for_each_axis(op, "scale", options.scale, x, 1.0)) {
      const f64 size = static_cast<f64>(x[shape.rank()]) * scale;
      if (std::isnan(size) || size < 1 || size > 0x1p30)
        refuse(op, format("a scale of {} gives axis {} of {} a size of {}", scale, shape.rank(), to_string(x), size));
      shape.push_back(static_cast<usize>(size));
    }
  }
  require_image_shape(op, "the output", shape);
  return shape;
}

void resize(const ComputeClient& client, std::string_view op, bool is_backward, const DeviceTensor& from,
            const DeviceTensor& to, const InterpolateOptions& options) {
  const Shape& x = is_backward ? to.shape() : from.shape();
  const Shape output = resized_shape(op, x, options);
  require_pair(client, op, is_backward, from, to, output);
  const Layout layout(from.element_count() > to.element_count() ? from : to);
  const std::vector<f64> scales = for_each_axis(op, "scale", options.scale, x, 1.0);
  ArgumentList arguments;
  arguments.add(layout.arranged(from), layout.arranged(to));
  for (usize axis = 2; axis < x.rank(); ++axis) {
    const auto inputs = static_cast<f64>(x[axis]);
    const auto outputs = static_cast<f64>(output[axis]);
    if (options.aligns_corners) {
      arguments.add(outputs > 1 ? (inputs - 1) / (outputs - 1) : 0.0, 0.0);
    } else {
      arguments.add(options.scale.empty() ? inputs / outputs : 1 / scales[axis - 2],
                    options.mode == Interpolation::nearest ? 0.0 : 0.5);
    }
  }
  library::launch(client, resample_kernel({op, layout, is_backward, Boxes::interpolation, options.mode}),
                  layout.cover(to), arguments);
}

}  // namespace

Shape interpolate_shape(const Shape& x, const InterpolateOptions& options) {
  return resized_shape("interpolate_shape", x, options);
}

DeviceTensor interpolate(const ComputeClient& client, const DeviceTensor& x, const InterpolateOptions& options) {
  DeviceTensor out = empty_in_order_of(client, x, resized_shape("interpolate", x.shape(), options), x.dtype());
  interpolate_into(client, x, out, options);
  return out;
}

void interpolate_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                      const InterpolateOptions& options) {
  resize(client, "interpolate", false, x, out, options);
}

DeviceTensor interpolate_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const Shape& x,
                                  const InterpolateOptions& options) {
  constexpr std::string_view op = "interpolate_backward";
  require_tensor(client, op, "the output's gradient", output_gradient, resized_shape(op, x, options),
                 output_gradient.dtype());
  DeviceTensor gradient = empty_in_order_of(client, output_gradient, x, output_gradient.dtype());
  interpolate_backward_into(client, output_gradient, gradient, options);
  return gradient;
}

void interpolate_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& gradient, const InterpolateOptions& options) {
  resize(client, "interpolate_backward", true, output_gradient, gradient, options);
}

}  // namespace ruda::dnn
