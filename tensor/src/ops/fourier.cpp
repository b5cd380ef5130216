#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/fourier.hpp>
#include <ruda/tensor/math.hpp>

#include "autodiff/step.hpp"
#include "ops/indexing.hpp"
#include "ops/reductions.hpp"
#include "ops/types.hpp"

namespace ruda::fft {

using namespace tensors;

namespace {

using Transform = DeviceTensor (*)(const ComputeClient&, const DeviceTensor&, const Options&);

Tensor as_floats(std::string_view op, const Tensor& x) {
  require_arithmetic(op, x);
  return x.to(kind_of(x.dtype()) <= tensors::Kind::integer ? DType::f32 : widened(x.dtype()));
}

/// The options with which the other direction is a transform's adjoint.
Options adjoint_of(const Options& options, const Shape& points) {
  Options adjoint{.axes = options.axes, .lengths = options.lengths, .norm = options.norm};
  if (options.norm != Norm::ortho) adjoint.norm = options.norm == Norm::backward ? Norm::forward : Norm::backward;
  if (options.lengths.empty()) {
    for (const int axis : options.axes) adjoint.lengths.push_back(points[axis]);
  }
  return adjoint;
}

/// Cut short, or continued with zeros.
Tensor resized(const Tensor& g, const Shape& shape) {
  if (g.shape() == shape) return g;
  std::vector<prim::Padding> padding(shape.rank());
  for (usize axis = 0; axis < shape.rank(); ++axis)
    padding[axis].after = static_cast<i64>(shape[axis]) - static_cast<i64>(g.shape()[axis]);
  return prim::pad(g, padding);
}

/// Half a spectrum, with the elements that also stand for their conjugates scaled.
Tensor with_pairs_scaled(const Tensor& half, const Options& options, f64 factor) {
  const Tensor frequency = positions_along(half, axis_in("", half, options.axes.back()));
  return where((frequency == 0) | (frequency * 2 == options.lengths.back()), half, half * factor);
}

/// `adjoint(gradient, options)` need not give the shape of `x`.
template <class Adjoint>
Tensor transformed(const char* op, Transform transform, const Tensor& x, const Options& options, Adjoint adjoint) {
  const Tensor result(x.client(), transform(x.client(), x.device_tensor(), options));
  const Options back = adjoint_of(options, (is_complex(result.dtype()) ? x : result).shape());
  return with_gradient(op, result, {x}, {}, [adjoint, back, shape = x.shape()](const Backward& backward) {
    return std::vector{resized(adjoint(backward.gradient(), back), shape)};
  });
}

Tensor shifted(std::string_view op, Tensor x, const prim::Axes& axes, i64 direction) {
  const AxisSet chosen = axis_set(op, x, axes);
  if (chosen == 0) return x.clone();
  for (usize axis = 0; axis < x.rank(); ++axis) {
    if (has(chosen, axis)) x = roll(x, direction * static_cast<i64>(x.shape()[axis] / 2), static_cast<int>(axis));
  }
  return x;
}

}  // namespace

Tensor fft(const Tensor& x, const Options& options) {
  return transformed("fft", fft, as_floats("fft", x), options,
                     [](const Tensor& g, const Options& back) { return ifft(g, back); });
}

Tensor ifft(const Tensor& x, const Options& options) {
  return transformed("ifft", ifft, as_floats("ifft", x), options,
                     [](const Tensor& g, const Options& back) { return fft(g, back); });
}

Tensor rfft(const Tensor& x, const Options& options) {
  return transformed("rfft", rfft, as_floats("rfft", x), options,
                     [](const Tensor& g, const Options& back) { return irfft(with_pairs_scaled(g, back, 0.5), back); });
}

Tensor irfft(const Tensor& x, const Options& options) {
  const Tensor half = as_floats("irfft", x);
  return transformed("irfft", irfft, is_complex(half.dtype()) ? half : complex_from(half, 0), options,
                     [](const Tensor& g, const Options& back) { return with_pairs_scaled(rfft(g, back), back, 2); });
}

Tensor fftshift(const Tensor& x, const prim::Axes& axes) { return shifted("fftshift", x, axes, 1); }

Tensor ifftshift(const Tensor& x, const prim::Axes& axes) { return shifted("ifftshift", x, axes, -1); }

}  // namespace ruda::fft
