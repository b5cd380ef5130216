#pragma once

#include <ruda/dsl/function.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::dnn::layers {

inline constexpr u32 dropout_units = 256;
inline constexpr u32 dropout_run = 8;

/// Takes the vectors `x` and `out`, the chance to keep as `f32`, the scale as `f64`, `seed, offset` and any base.
const Program& dropout_kernel(DType dtype, bool has_base);

/// Takes an element, whether it is kept, and the scale.
const TracedFunction& masking(DType dtype);

}  // namespace ruda::dnn::layers
#pragma GCC visibility pop
