#pragma once

#include <span>

#include "axis.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// Launches the transforms along several axes, of which an `rfft` is the first and an `irfft` the last. The tensors are
/// as for `transform_axis`.
void transform_axes(Launcher& launcher, const DeviceTensor& in, const DeviceTensor& out,
                    std::span<const AxisTransform> steps);

}  // namespace ruda::fft
#pragma GCC visibility pop
