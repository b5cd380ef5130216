#pragma once

#include <ruda/rufft/transform.hpp>
#include <ruda/ruprim/axes.hpp>
#include <ruda/tensor/tensor.hpp>

// The transforms of <ruda/rufft/transform.hpp>, with gradients. Halves, integers and bools are transformed as `f32`.
namespace ruda::fft {

Tensor fft(const Tensor& x, const Options& options = {});
Tensor ifft(const Tensor& x, const Options& options = {});
Tensor rfft(const Tensor& x, const Options& options = {});
Tensor irfft(const Tensor& x, const Options& options = {});

/// Moves the frequency zero from the start of some axes, by default all, to their middle, and back.
Tensor fftshift(const Tensor& x, const prim::Axes& axes = {});
Tensor ifftshift(const Tensor& x, const prim::Axes& axes = {});

}  // namespace ruda::fft
