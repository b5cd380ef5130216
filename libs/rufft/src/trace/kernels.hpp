#pragma once

#include <ruda/runtime/program.hpp>

#include "plan/tile.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// Takes the input, the output, Bluestein's filter and chirp, all as flat reals, and the `Geometry`.
Program trace_pass(const Pass& pass, const Tile& tile);

/// Takes the input, the output and the `Geometry` of each pass, counters that are zero, one more than there are slabs,
/// and the `Schedule`. A group has the units of the larger tile.
Program trace_fused(const std::array<Pass, 2>& passes, const std::array<Tile, 2>& tiles);

inline constexpr u32 single_point_units = 256;

/// Does `Writing::untangled` in place, after the last of several passes. It takes the output and the `Geometry`. A unit
/// takes one line, whose index is `k`, and makes the elements `k` and `n - k`.
const Program& untangle_kernel(DType real, u32 axes);

/// Takes a `chirp` of `n` points and a longer `response`, both as flat reals, and the two halves of one over `2 n`. It
/// fills them with `exp(-πi j² / n)`, and with its conjugate on both sides of zero. A unit takes one point of
/// `response`.
const Program& chirp_kernel(DType real);

}  // namespace ruda::fft
#pragma GCC visibility pop
