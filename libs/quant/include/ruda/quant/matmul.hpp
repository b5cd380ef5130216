#pragma once

#include <ruda/quant/scheme.hpp>
#include <ruda/rublas/epilogue.hpp>

// Products of plain activations and quantised weights. Each call is queued on the client's stream, and gives the same
// bits every time on one device. Each throws `ArgumentError`, with nothing written, if shapes, types or devices do not
// match, or the output overlaps an input.
namespace ruda::quant {

/// The ways to multiply. Asking for one that the device or the scheme rules out is an error.
enum class Path : u8 {
  automatic,
  packed,       ///< Unpacks the codes in registers, for the tensor cores of sm_80 and later.
  dequantised,  ///< Dequantises to the type of `a` in scratch memory, and calls ruBLAS. It takes every scheme.
};

/// How `Path::packed` cuts up the work, for tuning. A zero leaves the choice to the library.
struct Tiling {
  u32 rows = 0;  ///< Of the output, for one group.
  u32 columns = 0;
  u32 depth = 0;  ///< Along the inner axis, for one stage.
  u32 stages = 0;
  u32 across = 0;    ///< Planes that divide the columns among them. In fours, they use `wgmma` where they can.
  u32 along = 0;     ///< Planes that divide the depth among them.
  u32 splits = 0;    ///< Parts of the inner axis that are summed apart, and then together.
  u32 prefetch = 0;  ///< Bytes of each column that are fetched while the previous launch ends.
};

struct MatmulOptions {
  /// The type of a new result. By default that of `a`.
  std::optional<DType> output{};

  /// As in ruBLAS, with one result.
  std::optional<blas::EpilogueCall> epilogue{};

  Path path = Path::automatic;
  Tiling tiling{};
};

/// `a * b`, with NumPy's rules. `a` holds `f16`, `bf16`, `f32` or `f64`, and `b` is quantised. The weights of a linear
/// layer, `[outputs, inputs]`, come as `weights.transpose()`.
DeviceTensor matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b,
                    const MatmulOptions& options = {});

/// The same into `out`, which has the result's shape and any real type.
void matmul_into(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const DeviceTensor& out,
                 const MatmulOptions& options = {});

}  // namespace ruda::quant
