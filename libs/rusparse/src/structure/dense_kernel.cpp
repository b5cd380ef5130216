#include <ruda/dsl/any_arithmetic.hpp>

#include "rows.hpp"
#include "structure/kernels.hpp"

namespace ruda::sparse {
namespace {

/// The pieces of a dense matrix's rows, of which each plane has one.
struct DensePieces {
  DensePieces(Parameters& parameters, DType dtype, DType counts_dtype)
      : dense(parameters.input(dtype, "dense")),
        counts(parameters.output(counts_dtype, "counts")),
        per_row(parameters.value<usize>("pieces")),
        length(parameters.value<usize>("length")) {}

  /// This plane's piece. It ends the planes that have none.
  Val<usize> own() const {
    const Val<usize> piece = own_plane();
    if_(piece >= counts.shape(0), [] { return_(); });
    return piece;
  }

  /// Calls `body(column, value, is_nonzero)` with all lanes, for each 32 elements of a piece.
  void walk(const Val<usize>& piece,
            const std::function<void(const Val<usize>&, const AnyVal&, const Val<bool>&)>& body) const {
    const Val<usize> row = piece / per_row;
    const Val<usize> begin = (piece - row * per_row) * length;
    const Val<usize> end = select(row < dense.shape(0), min(begin + length, dense.shape(1)), begin);
    for_(begin, end, dense_batch, [&](const Val<usize>& first) {
      const auto column = [&](usize i) -> Val<usize> { return first + UNIT_POS_PLANE + i * plane_size; };
      std::vector<AnyVal> values;
      while (values.size() < dense_batch / plane_size)
        values.push_back(dense.load({row, min(column(values.size()), end - 1)}));
      for (usize i = 0; i < values.size(); ++i) body(column(i), values[i], (column(i) < end) & (values[i] != 0));
    });
  }

  AnyView dense;
  AnyView counts;
  Val<usize> per_row;
  Val<usize> length;
};

}  // namespace

const Program& count_nonzeros_kernel(DType dense, DType counts) {
  static library::Kernels<std::pair<DType, DType>> kernels;
  return kernels.get({dense, counts}, [&] {
    return trace_program("sparse.count_nonzeros", {.max_units = entry_units}, [&](Parameters& parameters) {
      const DensePieces pieces(parameters, dense, counts);
      const Val<usize> piece = pieces.own();
      Var<u32> count;
      pieces.walk(piece, [&](const Val<usize>&, const AnyVal&, const Val<bool>& is_nonzero) {
        count += cast<u32>(is_nonzero);
      });
      const Val<usize> total = plane_sum(cast<usize>(count));
      if_(UNIT_POS_PLANE == 0, [&] { pieces.counts.store({piece}, total); });
    });
  });
}

const Program& compress_kernel(DType counts, const Types& result) {
  static library::Kernels<std::pair<DType, Types>> kernels;
  return kernels.get({counts, result}, [&] {
    return trace_program("sparse.compress", {.max_units = entry_units}, [&](Parameters& parameters) {
      const DensePieces pieces(parameters, result.values, counts);
      const AnyView offsets = parameters.output(result.offsets, "offsets");
      const AnyView indices = parameters.output(result.indices, "indices");
      const AnyView values = parameters.output(result.values, "values");
      const Val<usize> piece = pieces.own();
      Var<usize> next = pieces.counts.load({piece}).to<usize>();
      if_((UNIT_POS_PLANE == 0) & (piece % pieces.per_row == 0),
          [&] { offsets.store({piece / pieces.per_row}, next); });
      pieces.walk(piece, [&](const Val<usize>& column, const AnyVal& value, const Val<bool>& is_nonzero) {
        const Val<u32> found = plane_ballot(is_nonzero);
        if_(is_nonzero, [&] {
          const Val<usize> entry = next + popcount(found & ((Val<u32>(1) << UNIT_POS_PLANE) - 1));
          indices.store({entry}, column);
          values.store({entry}, value);
        });
        next += popcount(found);
      });
    });
  });
}

}  // namespace ruda::sparse
