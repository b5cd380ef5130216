#pragma once

#include <ruda/rusparse/matrix.hpp>

// Products of a sparse matrix and dense tensors, which may have any strides. The values of a call have one type. Halves
// are computed in `f32`, and integers in `i64`, which wraps; for those, `alpha` and `beta` must be whole. What a zero
// `alpha` or `beta` multiplies is not read. No call waits, and each gives the same bits every time on one device. Each
// throws `ArgumentError`, with nothing written, if shapes, types or devices do not match, or the output overlaps an
// input.
namespace ruda::sparse {

/// `y = alpha * a * x + beta * y`, for vectors `x` and `y`.
void spmv(const ComputeClient& client, f64 alpha, const CsrMatrix& a, const DeviceTensor& x, f64 beta,
          const DeviceTensor& y);

/// `a * x`, as a new vector.
DeviceTensor spmv(const ComputeClient& client, const CsrMatrix& a, const DeviceTensor& x);

/// `c = alpha * a * b + beta * c`, for dense matrices `b` and `c`. It is fastest if their rows are contiguous.
void spmm(const ComputeClient& client, f64 alpha, const CsrMatrix& a, const DeviceTensor& b, f64 beta,
          const DeviceTensor& c);

/// `a * b`, as a new dense matrix.
DeviceTensor spmm(const ComputeClient& client, const CsrMatrix& a, const DeviceTensor& b);

/// `c = alpha * a * b + beta * c` in each of `c`'s entries, for dense matrices `a` and `b`. It is fastest if the rows
/// of `a` and the columns of `b` are contiguous.
void sddmm(const ComputeClient& client, f64 alpha, const DeviceTensor& a, const DeviceTensor& b, f64 beta,
           const CsrMatrix& c);

/// `a * b` at the places of `pattern`, whose values are not read and may have any type.
CsrMatrix sddmm(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const CsrMatrix& pattern);

}  // namespace ruda::sparse
