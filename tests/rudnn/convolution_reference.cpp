#include "rudnn/convolution_reference.hpp"

#include <cmath>

namespace ruda::test {
namespace {

usize setting(const Shape& values, usize axis, usize usual) {
  return values.empty() ? usual : values[values.size() == 1 ? 0 : axis];
}

usize pixels_of(const Shape& shape) {
  usize pixels = 1;
  for (usize axis = 2; axis < shape.rank(); ++axis) pixels *= shape[axis];
  return pixels;
}

/// One of the three tensors, and the sums that belong in its place.
struct Side {
  Side(const ComputeClient& client, const DeviceTensor& tensor)
      : shape(tensor.shape()),
        channels(shape[1]),
        pixels(pixels_of(shape)),
        given(values_of(client, tensor)),
        sums{std::vector<f64>(given.size()), std::vector<f64>(given.size())} {}

  Shape shape;
  usize channels;
  usize pixels;
  std::vector<f64> given;
  Sums sums;
};

/// The pixel of the source that a tap of a pixel's window lies on, if any.
std::optional<usize> pixel_under(const Side& windows, const Side& taps, const Side& source, usize pixel, usize tap,
                                 const dnn::ConvolutionOptions& options) {
  usize met = 0;
  usize pitch = 1;
  for (usize axis = source.shape.rank() - 1; axis >= 2; --axis) {
    const usize index = pixel % windows.shape[axis] * setting(options.stride, axis - 2, 1) +
                        tap % taps.shape[axis] * setting(options.dilation, axis - 2, 1) -
                        setting(options.padding, axis - 2, 0);
    if (index >= source.shape[axis]) return {};
    met += index * pitch;
    pitch *= source.shape[axis];
    pixel /= windows.shape[axis];
    tap /= taps.shape[axis];
  }
  return met;
}

/// Every third side's sum gains the product of the other two. They step through the channels of one group.
void add_terms(Side& windows, Side& taps, Side& source, usize window, usize weight, usize under) {
  const f64 a = windows.given[window];
  const f64* b = taps.given.data();
  const f64* c = source.given.data();
  const auto adder = [](Sums& sums) {
    return [values = sums.values.data(), magnitudes = sums.magnitudes.data()](usize i, f64 term) {
      values[i] += term;
      magnitudes[i] += term < 0 ? -term : term;
    };
  };
  const auto add_a = adder(windows.sums);
  const auto add_b = adder(taps.sums);
  const auto add_c = adder(source.sums);
  for (usize channel = 0; channel < taps.channels; ++channel, weight += taps.pixels, under += source.pixels) {
    add_a(window, b[weight] * c[under]);
    add_b(weight, a * c[under]);
    add_c(under, a * b[weight]);
  }
}

}  // namespace

ConvolutionSums reference_convolution(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                                      const DeviceTensor& output_gradient, const dnn::ConvolutionOptions& options) {
  Side input(client, x);
  Side taps(client, weight);
  Side output(client, output_gradient);
  Side& windows = options.transposed ? input : output;
  Side& source = options.transposed ? output : input;
  const usize filters = windows.channels;
  for (usize pixel = 0; pixel < windows.pixels; ++pixel) {
    for (usize tap = 0; tap < taps.pixels && taps.channels != 0; ++tap) {
      const std::optional<usize> met = pixel_under(windows, taps, source, pixel, tap, options);
      for (usize plane = 0; met && plane < x.shape()[0] * filters; ++plane) {
        const usize filter = plane % filters;
        const usize channel = filter / (filters / options.groups) * taps.channels;
        add_terms(windows, taps, source, plane * windows.pixels + pixel, filter * taps.channels * taps.pixels + tap,
                  (plane / filters * source.channels + channel) * source.pixels + *met);
      }
    }
  }
  return {output.sums, input.sums, taps.sums};
}

}  // namespace ruda::test
