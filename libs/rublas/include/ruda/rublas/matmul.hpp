#pragma once

#include <optional>

#include <ruda/rublas/epilogue.hpp>

// Matrix products. The last two axes of a tensor are its matrices, with any strides, and the others broadcast. Each
// call is queued on the client's stream, and gives the same bits every time on one device. Each throws `ArgumentError`,
// with nothing written, if shapes, types or devices do not match, or an output overlaps an input.
namespace ruda::blas {

/// The ways to multiply. Asking for one that the device or the types rule out is an error.
enum class Path : u8 {
  automatic,
  wgmma,      ///< Hopper's tensor cores, fed by bulk copies.
  mma_sync,   ///< The tensor cores of sm_80 and later.
  registers,  ///< No tensor cores. It takes every type.
  few_rows,   ///< No tensor cores, at the speed of memory, for up to 8 rows.
};

/// How a path cuts up the work, for tuning. A zero leaves the choice to the library.
struct Tiling {
  u32 rows = 0;  ///< Of the output, for one group.
  u32 columns = 0;
  u32 depth = 0;  ///< Along the inner axis, for one stage.
  u32 stages = 0;
  u32 cluster = 0;  ///< Groups that share their loads.
  u32 splits = 0;   ///< Parts of the inner axis that are summed apart, and then together.
  u32 band = 0;     ///< Tiles down before moving right.
  u32 turns = 0;    ///< 1 if the teams share each tile, and 2 if they take turns with whole ones.
};

struct Options {
  /// The type of a new result. By default that of the factors, but `f32` for `tf32`, `bf16` for 8-bit floats and `i32`
  /// for bytes.
  std::optional<DType> output{};

  /// What products are summed in: `i32` for integers, which wraps, `f64` for `f64`, and else `f32` or on request `f64`.
  std::optional<DType> sum{};

  /// Rounds both factors to this type first. It is the only way in which `f32` becomes `tf32`.
  std::optional<DType> factors{};

  /// Multiply the sums, before the epilogue. Each broadcasts to the output, so it may be one number, or one for each
  /// row of `a` (`[m, 1]`) or column of `b` (`[n]`).
  std::optional<DeviceTensor> a_scale{};
  std::optional<DeviceTensor> b_scale{};

  /// A tensor among its arguments may be the output itself.
  std::optional<EpilogueCall> epilogue{};
  std::optional<DeviceTensor> second_output{};

  Path path = Path::automatic;
  Tiling tiling{};
};

/// `a * b`, with NumPy's rules: a factor with one axis counts as a row of `a` or a column of `b`.
DeviceTensor matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b,
                    const Options& options = {});

/// The same into `out`, which has the result's shape and any real type.
void matmul_into(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const DeviceTensor& out,
                 const Options& options = {});

/// `c = alpha * a * b + beta * c`, computed in the type of the sums. With a `beta` of zero, `c` is not read.
void gemm(const ComputeClient& client, f64 alpha, const DeviceTensor& a, const DeviceTensor& b, f64 beta,
          const DeviceTensor& c, const Options& options = {});

/// Multiplies consecutive groups of the rows of `a`, `[rows, k]`, each by its own matrix of `b`, `[groups, k, n]`.
/// `counts` has each group's rows as `i32`, on the device. If one is negative or they do not add up to `rows`, the
/// client's next wait throws `AssertionError`.
DeviceTensor grouped_matmul(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b,
                            const DeviceTensor& counts, const Options& options = {});

}  // namespace ruda::blas
