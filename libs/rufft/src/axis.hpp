#pragma once

#include "launch.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::fft {

enum class Kind : u8 { fft, ifft, rfft, irfft };

constexpr DType complex_of(DType type) { return real_dtype(type) == DType::f32 ? DType::complex64 : DType::complex128; }

struct AxisTransform {
  Kind kind = Kind::fft;
  usize axis = 0;
  u64 length = 1;
  f64 scale = 1;
  bool is_folded = false;  ///< The last element of a half spectrum is stored as the imaginary part of the first.
};

/// Transforms along one axis. Neither tensor is empty, and `in` may stop short along it. They are apart, or else `in`
/// is the start of `out`. If `out` is real, it takes the real parts.
void transform_axis(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out,
                    const AxisTransform& transform);

}  // namespace ruda::fft
#pragma GCC visibility pop
