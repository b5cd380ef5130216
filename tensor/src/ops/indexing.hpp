#pragma once

#include "core/state.hpp"

// What the ops that move elements along an axis share.
namespace ruda::tensors {

Shape with_extent(const Shape& shape, usize axis, usize extent);

/// A vector, reshaped so that it broadcasts along one axis of so many.
Tensor along(const Tensor& vector, usize axis, usize rank);

/// The `i64` index of each element of `x` along an axis, in a shape that broadcasts to that of `x`.
Tensor positions_along(const Tensor& x, usize axis);

/// For each of the first `count` positions, the segment that has it, given where each segment ends.
Tensor segment_of_each(const Tensor& ends, usize count);

/// A count that the caller gave. It refuses a negative one.
usize count_of(std::string_view op, std::string_view name, detail::WideInteger count);

}  // namespace ruda::tensors
