#include "spatial/images.hpp"

namespace ruda::dnn::spatial {

Layout::Layout(const DeviceTensor& leader)
    : dtype(leader.dtype()), axes(static_cast<u32>(leader.rank() - 2)), has_channels_last(leader.shape()[1] > 1) {
  for (usize axis = 2; axis < leader.rank(); ++axis) {
    const i64 step = std::abs(leader.strides()[axis]);
    if (leader.shape()[axis] > 1 && step != 0 && step < std::abs(leader.strides()[1])) has_channels_last = false;
  }
  lanes = static_cast<u32>(has_channels_last ? 16 / size_of(dtype) : 8);
  while (leader.shape()[1] % lanes != 0) --lanes;
}

DeviceTensor Layout::arranged(const DeviceTensor& image) const {
  DeviceTensor moved = image;
  for (int axis = 1; has_channels_last && axis <= static_cast<int>(axes); ++axis)
    moved = moved.transpose(axis, axis + 1);
  return moved;
}

void require_image_shape(std::string_view op, std::string_view name, const Shape& shape) {
  if (shape.rank() < 3 || shape.rank() > 5) {
    refuse(op, format("{} has the shape {}, but must be [batch, channels, spatial...] with 1 to 3 spatial axes", name,
                      to_string(shape)));
  }
  f64 places = 1;
  for (usize axis = 2; axis < shape.rank(); ++axis) places *= static_cast<f64>(shape[axis]);
  if (places == 0 || places > 0x1p30)
    refuse(op, format("{} has the shape {}, but a channel must have from 1 to 2^30 elements", name, to_string(shape)));
}

void require_mode(std::string_view op, Interpolation mode, const Shape& x) {
  if (mode == Interpolation::cubic && x.rank() > 4)
    refuse(op, format("Interpolation::cubic is for 1 or 2 spatial axes, but x has the shape {}", to_string(x)));
}

void require_pair(const ComputeClient& client, std::string_view op, bool is_backward, const DeviceTensor& from,
                  const DeviceTensor& to, const Shape& output) {
  const std::string_view from_name = is_backward ? "the output's gradient" : "x";
  const std::string_view to_name = is_backward ? "the gradient" : "out";
  require_float_tensor(client, op, from_name, from);
  require_tensor(client, op, from_name, from, is_backward ? output : from.shape(), from.dtype());
  require_tensor(client, op, to_name, to, is_backward ? to.shape() : output, from.dtype());
  require_output(client, op, to_name, to);
  require_apart(op, to_name, to, from_name, from);
}

}  // namespace ruda::dnn::spatial
