#pragma once

#include "map/elementwise.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// Takes `i, step, begin`, and gives `begin + i * step` in `f64`.
Code ramp_code();

/// Takes `condition, a, b`.
Code where_code();

/// Takes `x` and those of the bounds that there are.
Code clamp_code(bool has_low, bool has_high);

/// A copy of an input that an output overlaps. What the input repeats is copied once.
DeviceTensor set_aside(const ComputeClient& client, const DeviceTensor& x);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
