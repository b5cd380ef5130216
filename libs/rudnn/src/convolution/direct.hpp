#pragma once

#include "convolution/problem.hpp"

// Sums by plain multiplications. A unit takes a run of positions along the first spatial axis, whose windows share
// their loads, for some neighbouring filters.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv::direct {

inline constexpr u32 units = 128;

/// All that decides a kernel's code.
struct Plan {
  DType dtype;
  u8 rank;
  u8 lanes;         ///< The filters of a unit. With several, each has one channel of its own, or there are no terms.
  u8 filter_units;  ///< For a weight's gradient, the lanes of a plane that differ in their filters and not their
                    ///< positions.
  u32 run;
  u32 taps;  ///< Those along the first axis that are unrolled.

  /// Along the first axis. With one unrolled tap nothing is shared, and these are zero.
  u32 stride;
  i32 dilation;
};

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish);
void trace_weight_parts(Parameters& parameters, const Plan& plan);

}  // namespace ruda::dnn::conv::direct
#pragma GCC visibility pop
