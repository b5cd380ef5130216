#include "norm/geometry.hpp"

namespace ruda::dnn::norm {

Geometry::Geometry(std::string_view op, Norm norm, const DeviceTensor& x, usize count) : shape(x.shape()) {
  if (is_over_last_axes(norm)) {
    if (count == 0 || count > x.rank())
      refuse(op, format("cannot normalise the last {} axes of {}", count, to_string(x)));
    axes = ~rows::AxisSet() << (x.rank() - count);
    spread = ~axes;
    parameter_shape = rows::without(shape, spread);
  } else {
    if (x.rank() < 2) refuse(op, format("x is {}, but must be [batch, channels, ...]", to_string(x)));
    const usize channels = shape[1];
    parameter_shape = {channels};
    axes = spread = ~rows::AxisSet(0b10);
    if (norm == Norm::group) {
      if (count == 0 ? channels != 0 : channels % count != 0)
        refuse(op, format("the {} channels of {} do not make {} equal groups", channels, to_string(x), count));
      if (x.rank() == ir::max_rank)
        refuse(op, format("x is {}, but may have at most {} axes", to_string(x), x.rank() - 1));
      shape = {shape[0], count, count == 0 ? 1 : channels / count};
      for (usize axis = 2; axis < x.rank(); ++axis) shape.push_back(x.shape()[axis]);
      axes = ~rows::AxisSet(0b11);
      spread = ~rows::AxisSet(0b110);
    }
  }
  statistics_shape = rows::without(shape, axes);
}

}  // namespace ruda::dnn::norm
