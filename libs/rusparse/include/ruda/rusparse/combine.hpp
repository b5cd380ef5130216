#pragma once

#include <ruda/rusparse/matrix.hpp>

// Sums and products of two sparse matrices, whose values have one type. A result is sorted and has one entry for each
// place that gets a term, even if the terms cancel. Each call waits, to learn how many those are, and gives the same
// bits every time on one device. Each throws `ArgumentError` if shapes, types or devices do not match.
namespace ruda::sparse {

/// `alpha * a + beta * b`. For integers, `alpha` and `beta` must be whole. It is fastest if the columns of each row
/// rise.
CsrMatrix add(const ComputeClient& client, f64 alpha, const CsrMatrix& a, f64 beta, const CsrMatrix& b);

/// `a + b`.
CsrMatrix add(const ComputeClient& client, const CsrMatrix& a, const CsrMatrix& b);

struct SpgemmOptions {
  /// How many products of two entries are held at once, unless a single row has more. It bounds the scratch memory.
  usize batch = usize{1} << 25;
};

/// `a * b`.
CsrMatrix spgemm(const ComputeClient& client, const CsrMatrix& a, const CsrMatrix& b,
                 const SpgemmOptions& options = {});

}  // namespace ruda::sparse
