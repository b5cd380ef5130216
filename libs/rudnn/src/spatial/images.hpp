#pragma once

#include <ruda/rudnn/interpolation.hpp>

#include "common/argument_list.hpp"
#include "common/tensors.hpp"

// An image here is `[batch, channels, spatial...]`, with one to three spatial axes.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::spatial {

inline constexpr u32 units = 256;

/// A unit takes one place in several channels, which share its indices and weights. Neighbouring units follow memory.
struct Layout {
  /// For `leader`, the larger of the tensors.
  explicit Layout(const DeviceTensor& leader);

  /// As a kernel takes it: with the channels last if they are, so that a launch can prove its accesses wide.
  DeviceTensor arranged(const DeviceTensor& image) const;

  /// A unit for each place and run of channels.
  Grid cover(const DeviceTensor& image) const {
    return {.groups = divide_up(image.element_count() / lanes, units), .units = units};
  }

  DType dtype;
  u32 axes;
  bool has_channels_last;
  u32 lanes;  ///< It divides the channels.

  friend auto operator<=>(const Layout&, const Layout&) = default;
};

/// No spatial axis is empty, and a kernel can count the places of one channel in `i32`.
void require_image_shape(std::string_view op, std::string_view name, const Shape& shape);

/// An option with one number for every spatial axis of `x` or one for all, as the former. None gives `usual`.
template <class Numbers, class Number>
std::vector<Number> for_each_axis(std::string_view op, std::string_view name, const Numbers& given, const Shape& x,
                                  Number usual) {
  const usize axes = x.rank() - 2;
  if (given.size() == axes) return {given.begin(), given.end()};
  if (given.size() <= 1) return std::vector<Number>(axes, given.empty() ? usual : given[0]);
  refuse(op, format("the {} has {} numbers, but {} has {} spatial axes", name, given.size(), to_string(x), axes));
}

/// Refuses a mode that is not there for the spatial axes of `x`.
void require_mode(std::string_view op, Interpolation mode, const Shape& x);

/// Checks the image that an op reads and the one that it writes. `output` is the shape of the forward result.
void require_pair(const ComputeClient& client, std::string_view op, bool is_backward, const DeviceTensor& from,
                  const DeviceTensor& to, const Shape& output);

}  // namespace ruda::dnn::spatial
#pragma GCC visibility pop
