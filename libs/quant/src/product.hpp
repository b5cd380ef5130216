#pragma once

#include <ruda/quant/matmul.hpp>

#include "common/finish.hpp"
#include "parts.hpp"

// The kernel of `Path::packed`. The weights are the first factor of each `mma_sync` or `wgmma`, with 16 columns for a
// plane, and the activations the second. The tensor cores see the exact codes, and a scale multiplies their sums.
#pragma GCC visibility push(hidden)
namespace ruda::quant {

/// `ldmatrix` deals 16 bytes of a column to four lanes, so the codes of such a piece must have one scale.
constexpr u32 piece_depth(Code code) { return 16 * pack_of(code); }

/// All that decides its code, apart from the epilogue.
struct PackedProduct {
  Tiling tiling;
  u32 block_columns;  ///< Each is 0 if there is one block that way.
  u32 block_depth;
  Code code;
  DType scale;
  DType factor;  ///< `f16` or `bf16`.
  bool has_zero_points;
  bool uses_teams = false;  ///< With `wgmma`, for which `trace_reorder` must have prepared `a`.

  u32 units() const { return 32 * tiling.across * tiling.along; }
};

/// The period of the swizzle with which `wgmma` reads the rows.
inline constexpr u32 swizzle_bytes = 1024;

/// Where things lie in a group's shared memory, in bytes.
struct SharedLayout {
  explicit SharedLayout(const PackedProduct& product);

  u32 span;   ///< The depth over which a plane sums before it scales.
  u32 spans;  ///< In a stage.
  u32 column_pitch;
  u32 row_pitch;
  u32 columns_start;  ///< Within a stage, after the rows.
  u32 stage;
  u32 scales_start;  ///< After the stages: for two steps, the scales and then the zero points.
  u32 scale_pitch;
  u32 sums_pitch;  ///< At the end the same memory holds each plane's sums.
  u32 size;
};

/// It takes the rows of `a` and the columns of codes as bytes, the scales and any zero points as `[columns, depth]`,
/// the arguments of `finish`, the steps in a split, and a zero. The groups along y are the splits.
void trace_packed_product(Parameters& parameters, const PackedProduct& product, const Finish& finish);

/// Copies `a` into rows of whole pieces, each in the order in which its codes are unpacked. A unit writes 8 elements.
void trace_reorder(Parameters& parameters, Code code, DType dtype);

/// Whether the kernel can be traced with that tiling, whatever memory it takes.
bool is_possible(const PackedProduct& product);

/// Empty if `Path::packed` can multiply them.
std::string why_not_packed(const DeviceTensor& a, const DeviceTensor& b, const DeviceInfo& device);

/// `a` is a matrix, and no side is empty.
void multiply_packed(const ComputeClient& client, std::string_view op, DeviceTensor a, const DeviceTensor& b,
                     const Finish& finish, const Tiling& wanted);

/// Gives three `bf16`s whose sum is exactly an `f32`.
const TracedFunction& split_in_three();

}  // namespace ruda::quant
#pragma GCC visibility pop
