#pragma once

#include "operands.hpp"

// The sizes and types of new sparse matrices.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// `least`, or `i64` if that cannot hold `largest`.
constexpr DType holding(usize largest, DType least = DType::i32) {
  return largest < usize{1} << 31 ? least : DType::i64;
}

/// The least types that a result's offsets and indices may have.
struct IndexTypes {
  /// The wider of the two matrices' types.
  static IndexTypes of(const CsrMatrix& a, const CsrMatrix& b);

  /// An uninitialised matrix around `values`.
  CsrMatrix allocate(const ComputeClient& client, const Shape& shape, const DeviceTensor& values) const;

  DType offsets;
  DType indices;
};

/// The last element of a vector of `i32` or `i64`. It waits.
i64 read_last(const ComputeClient& client, const DeviceTensor& vector);

}  // namespace ruda::sparse
#pragma GCC visibility pop
