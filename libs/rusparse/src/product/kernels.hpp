#pragma once

#include "operands.hpp"

// The kernels of the products with dense tensors, each traced at its first use.
//
// SpMV and SpMM walk through a matrix in steps: one for each entry, and one for the end of each row. Every crew, which
// is a plane or part of one, takes the same count of steps, so neither long nor empty rows unbalance them. A group's
// steps are a piece. The first row that ends in a piece may have begun in earlier ones, so a second launch writes it.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// The neighbours that a unit loads at once. A crew starts to load at a multiple of this.
inline constexpr u32 run_length = 4;

inline constexpr u32 spmv_planes = 4;

/// The entries that a plane loads at once.
inline constexpr u32 spmv_window = 2 * run_length * 32;

inline constexpr u32 spmm_units = 256;
inline constexpr u32 small_spmm_units = 512;
inline constexpr u32 seam_units = 128;

/// The rows of the dense factor that a crew loads at once.
inline constexpr u32 spmm_batch = 2 * run_length;

/// Whether an index and a sum each need only one register, so that more groups fit a multiprocessor.
inline bool is_narrow(const Types& types) {
  return types.indices == DType::i32 && arithmetic_of(types.values) == DType::f32;
}

inline u32 resident_spmm_groups(const Types& types) { return is_narrow(types) ? 3 : 2; }

/// Takes `offsets, indices, values, x, y, alpha, beta, partials, seams, steps`, where `y` has one column, `partials` is
/// `[pieces, 2, columns]`, `seams` is `u64[pieces, 2]`, and each plane takes `steps`.
const Program& spmv_kernel(const Types& types);

/// Takes the same with matrices, and then `shift`: a crew has `1 << shift` units, at least two, each with `lanes` of
/// the columns. The grid's y counts such tiles of columns.
const Program& spmm_kernel(const Types& types, u32 lanes);

/// For a matrix so small that searches and a second launch would take longer than its products. It takes
/// `offsets, indices, values, b, c, alpha, beta, shift, row_shift`, and gives each row `1 << row_shift` units of a
/// plane.
const Program& small_spmm_kernel(const Types& types, u32 lanes);

/// Takes `out, alpha, beta, partials, seams, shift`. A plane writes `1 << shift` columns of a piece's first row.
const Program& seam_kernel(DType dtype);

/// Takes `offsets, indices, a, transposed b, values, alpha, beta, rounds`. The depth is a multiple of `lanes`.
const Program& sddmm_kernel(const Types& types, u32 lanes);

}  // namespace ruda::sparse
#pragma GCC visibility pop
