#pragma once

#include <ruda/dsl/function.hpp>

namespace ruda {

/// A function with the same parameters that gives the results of `function`, and then the derivative of each with
/// respect to the float `parameter`, as `f32` or `f64`. Branches and loops count as they run, and `min`, `max` and
/// `select` follow the operand that they give. It keeps a `TraceError` if the parameter flows through memory, a vector,
/// inline PTX, `bit_cast` or a gamma function.
TracedFunction with_derivatives(const TracedFunction& function, usize parameter,
                                detail::Where where = detail::Where::current());

}  // namespace ruda
