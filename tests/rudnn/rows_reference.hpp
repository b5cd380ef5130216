#pragma once

#include <functional>

#include <ruda/rudnn/row_tiling.hpp>

#include "support/matrices.hpp"

// What the tests of the softmaxes, norms and losses share. Host numbers are in row-major order.
namespace ruda::test::rows {

using Numbers = std::vector<f64>;

inline constexpr f64 infinity = std::numeric_limits<f64>::infinity();

/// Rounds the numbers to a float type, or to `i32` or `i64`.
DeviceTensor tensor_of(const ComputeClient& client, DType dtype, const Shape& shape, const Numbers& numbers);

/// Evenly spread over `center - radius` to `center + radius`.
Numbers random_numbers(usize count, unsigned seed, f64 radius = 1, f64 center = 0);

/// The elements of each row along `axis`, with the rows in row-major order.
std::vector<std::vector<usize>> rows_along(const Shape& shape, int axis);

/// Fails the test unless each element is within one rounding, and `slack` roundings of the arithmetic. Those count
/// against the element's magnitude plus `floor`, which is by default the largest magnitude.
void check_close(const ComputeClient& client, const char* name, const DeviceTensor& got, const Numbers& wanted,
                 std::optional<f64> floor = {}, f64 slack = 64);

/// Fails the test unless `gradient` has the slopes of `function` at `point`, by central differences.
void check_slopes(const Numbers& gradient, const Numbers& point, const std::function<f64(const Numbers&)>& function);

f64 dot(const Numbers& a, const Numbers& b);

/// With every access checked, and on a GPU also as a user's calls run.
void run_checked(const ComputeClient& client, const std::function<void()>& calls);

/// The names of the kernels that the calls would launch on a target.
std::vector<std::string> kernels_of(const char* target, const std::function<void()>& calls);

}  // namespace ruda::test::rows
