#pragma once

#include "entry_grid.hpp"

// The kernels that find where entries go, each traced at its first use. Those that take `rounds` need an `EntryGrid`.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// How a kernel reads the places of a matrix. It checks them, and has the name of the op, which a failure then shows.
struct Reading {
  std::string_view op;
  bool is_compressed;
  DType rows;  ///< Of the offsets, or of the rows' indices.
  DType columns;

  friend auto operator<=>(const Reading&, const Reading&) = default;
};

// These four are launched through `Places`, and take more arguments after its own.

/// Takes no more.
const Program& check_kernel(const Reading& reading);

/// Takes `rows`, and writes each entry's. It leaves the columns unread.
const Program& rows_kernel(const Reading& reading, DType rows);

/// Takes `row_weight, column_weight, keys`, and writes `row * row_weight + column * column_weight` for each entry.
const Program& keys_kernel(const Reading& reading, DType keys);

/// Takes `values, dense`, and adds each value to its place. The type of `dense` must have atomics.
const Program& scatter_kernel(const Reading& reading, DType values, DType dense);

/// Takes sorted `keys, shift, first_offset, offsets, indices`, where a key's row is above bit `shift` and its column
/// below. It needs a unit for each offset.
const Program& unpack_kernel(DType keys, DType offsets, DType indices);

/// The columns of a dense row that a plane loads at once.
inline constexpr u32 dense_batch = 8 * 32;

/// Takes `dense, counts, pieces, length`. Each row is cut into `pieces` of `length` elements, and a plane counts those
/// of a piece that are not zero. `counts` has one more element, and a plane for it, which writes zero.
const Program& count_nonzeros_kernel(DType dense, DType counts);

/// Takes the same with the exclusive scan of the counts, and then the three vectors of the result.
const Program& compress_kernel(DType counts, const Types& result);

/// Of the two matrices in a sum. `positions` holds their columns, and the count of their rows and entries together.
struct SumTypes {
  Types a;
  Types b;
  DType positions;

  friend auto operator<=>(const SumTypes&, const SumTypes&) = default;
};

/// The steps of a unit in one round of a merge: one for each entry of either matrix, and one for the end of each row.
inline constexpr u32 merge_steps = 7;

inline constexpr u32 merging_lanes = 31;

/// It makes the sum of all counts negative, and a merge has too few planes for that sum to wrap.
inline constexpr i64 unsorted_count = -(i64{1} << 44);

/// Takes the offsets and indices of `a` and `b`, then `columns, rounds, counts`. Each plane counts the entries that its
/// steps give the sum, or gives `unsorted_count` if columns do not rise or are out of range. It checks the offsets.
const Program& count_sum_kernel(const SumTypes& types);

/// Takes the same with the inclusive scan of the counts, then `a_values, b_values, alpha, beta`, and the sum's vectors.
const Program& write_sum_kernel(const SumTypes& types, const Types& result);

/// What values are held in until their sum is complete, so that halves are rounded only once.
constexpr DType term_dtype(DType dtype) { return is_float(dtype) ? arithmetic_of(dtype) : dtype; }

/// Takes `a_indices, b_offsets, counts`, with a unit for each count: the products of an entry of `a`, and a last zero.
const Program& count_products_kernel(DType a_indices, DType b_offsets);

/// Takes the exclusive scan of the counts, `keys`, `a_rows, a_indices, a_values`, the three vectors of `b`, and
/// `first_row, shift, terms, kept, rounds`. A key counts rows from `first_row`. Each plane adds up those of its
/// products that meet soon after one another, writes the results where its products would start, and counts them in
/// `kept`.
const Program& expand_kernel(const Types& a, DType a_rows, const Types& b, DType keys);

/// On the same grid, it takes the inclusive scan of `kept`, `keys, terms, packed_keys, packed_terms, rounds`, and
/// closes the gaps.
const Program& pack_kernel(DType keys, DType terms);

}  // namespace ruda::sparse
#pragma GCC visibility pop
