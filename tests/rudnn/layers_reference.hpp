#pragma once

#include <functional>

#include "support/matrices.hpp"

// What the tests of ruDNN's smaller ops share.
namespace ruda::test::layers {

using Values = std::vector<f64>;

DeviceTensor tensor_of(const ComputeClient& client, const Values& values, const Shape& shape, DType dtype);

/// Uniform from `-reach` to `reach`. The axes lie in memory in `order`, outermost first, or else in their own.
DeviceTensor uniform_tensor(const ComputeClient& client, DType dtype, const Shape& shape, unsigned seed, f64 reach = 1,
                            const std::vector<int>& order = {});

/// The error of computing a few steps in `f32` or `f64`, and rounding to the type.
f64 tolerance_of(DType dtype);

/// Each element is within `tolerance`, by default its type's, times the larger of its own magnitude and `floor`.
/// Infinities and NaNs must match.
void check_close(const ComputeClient& client, const DeviceTensor& got, const Values& wanted, f64 floor = 1,
                 f64 tolerance = 0);

/// Holds `gradient` against central differences of `sum(function(x) * output_gradient)` in random directions. All are
/// `f64`.
void check_gradient(const ComputeClient& client, const std::function<DeviceTensor(const DeviceTensor&)>& function,
                    const DeviceTensor& x, const DeviceTensor& output_gradient, const DeviceTensor& gradient);

/// Runs `body` with checked kernels on the CPU device, and as users do on a GPU.
void run_checked(const ComputeClient& client, const std::function<void()>& body);

}  // namespace ruda::test::layers
