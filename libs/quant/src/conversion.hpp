#pragma once

#include <ruda/dsl/dynamic.hpp>

#include "parts.hpp"

// The kernels that convert between plain and quantised tensors.
#pragma GCC visibility push(hidden)
namespace ruda::quant {

/// A unit converts so many neighbours along the packed axis, which are whole bytes.
inline constexpr u32 run_length = 8;

/// All that decides their code.
struct Conversion {
  Code code;
  DType scale;
  DType plain;
  bool has_zero_points;
  usize packed_axis;
  std::vector<usize> block;  ///< 0 along an axis that has one block.

  /// How many neighbours along the last axis `trace_ranges` reads together.
  u32 range_run() const { return block.back() % run_length == 0 ? run_length : 1; }

  friend auto operator<=>(const Conversion&, const Conversion&) = default;
};

/// Each takes the plain tensor, the codes as bytes, the scales and any zero points, and a unit for each run.
void trace_encode(Parameters& parameters, const Conversion& conversion);
void trace_decode(Parameters& parameters, const Conversion& conversion);

/// Raises each block's `high` and `low`, which start at zero, to the bits of its largest positive and negative
/// magnitude. It takes the plain tensor, those two and `shares`, and for each share of each block `lanes` units.
void trace_ranges(Parameters& parameters, const Conversion& conversion, u32 lanes);

/// Takes those two, the scales and any zero points, all with one axis.
void trace_scales(Parameters& parameters, Code code, DType scale, bool has_zero_points);

/// The tensor's codes without their scales, each an element of its own, and the reverse.
DeviceTensor unpack(const ComputeClient& client, const Shape& shape, const Parts& parts);
DeviceTensor pack(const ComputeClient& client, const DeviceTensor& unpacked, Code code, int packed_axis);

}  // namespace ruda::quant
#pragma GCC visibility pop
