#pragma once

#include <ruda/dsl/position.hpp>

#include "convolution/problem.hpp"

// The implicit product for any geometry. A chunk of channels of one pixel is the most that is sure to lie together in
// `x`, so each is copied by itself. What is gathered from `x` makes a tile's rows, and the filters its columns.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv::gather {

inline constexpr u32 units = 2 * team_size;
inline constexpr u32 rows = 128;

/// A step takes this much of each sum.
inline constexpr u32 depth_bytes = 128;

/// All that decides a kernel's code.
struct Plan {
  DType dtype;
  u8 rank;
  bool has_wgmma;
  u8 neighbours;  ///< Filters that a unit stores together. Every group's first is a multiple of this.
  u32 columns;
  u32 stages;
};

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish);
void trace_weight_parts(Parameters& parameters, const Plan& plan, const Finish& parts);

}  // namespace ruda::dnn::conv::gather
#pragma GCC visibility pop
