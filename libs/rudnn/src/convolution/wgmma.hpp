#pragma once

#include "convolution/launch.hpp"

// The implicit product on Hopper. A tile's pixels are a box of the output, so what one tap meets is a box of `x`, which
// the copy engine fetches with zeros for the padding. The box's outermost axis is the first spatial one. A *patch* is
// taller by the reach of the taps along that axis, each of which then finds its rows in one piece, further down.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv::by_wgmma {

/// Of a patch, and the rows of one instruction.
inline constexpr u32 block = 64;
inline constexpr u32 row_bytes = 128;

struct Box {
  u32 images;
  Sides sides;
  u32 taps;      ///< Along the first axis, that share a patch.
  i32 dilation;  ///< Between those, or zero for a single one.

  /// The pixels at one height.
  u32 line() const { return images * sides[1] * sides[2]; }
  u32 pixels() const { return sides[0] * line(); }
  u32 patch_height() const { return sides[0] + (taps - 1) * static_cast<u32>(std::abs(dilation)); }
  u32 patch_pixels() const { return patch_height() * line(); }
};

/// All that decides the code of a convolution. Two teams take turns with whole tiles.
struct Plan {
  DType dtype;
  u8 rank;
  bool has_filters_last;  ///< In the weight, whose view is then `[taps..., channels, filters]`.
  bool has_filter_rows;   ///< The filters make the rows of the sums, which lets a narrow tile have wide instructions.
  Box box;
  Sides strides;  ///< A tensor map has none, so each remainder has a view of `x` to itself.
  u32 filters;
  u32 part_columns;  ///< So many of the sums' columns leave through shared memory at a time.
  u32 patch_stages;
  u32 weight_stages;
  u32 cluster;
};

/// The same for a weight's gradient. The teams share a box of the output's gradient, and have a patch each.
struct WeightPlan {
  DType dtype;
  u8 rank;
  u8 teams;
  u8 stages;
  Box box;
};

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish);
void trace_weight_parts(Parameters& parameters, const WeightPlan& plan);

}  // namespace ruda::dnn::conv::by_wgmma
#pragma GCC visibility pop
