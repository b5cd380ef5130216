#pragma once

#include <ruda/rusparse/matrix.hpp>

// Conversions between the sparse formats and dense matrices. A result has its input's types of offsets and indices, or
// `i64` where `i32` is too small, and keeps stored zeros. Only the calls that say so wait, because they must learn how
// many entries there are. All but `to_dense` give the same bits every time on one device.
namespace ruda::sparse {

/// Sorted by row and column, with the entries at each place added up. They wait.
CsrMatrix to_csr(const ComputeClient& client, const CooMatrix& matrix);
CsrMatrix sum_duplicates(const ComputeClient& client, const CsrMatrix& matrix);
CooMatrix sum_duplicates(const ComputeClient& client, const CooMatrix& matrix);

/// The same by column and row.
CscMatrix to_csc(const ComputeClient& client, const CooMatrix& matrix);
CscMatrix sum_duplicates(const ComputeClient& client, const CscMatrix& matrix);

/// The same entries, sorted. Those at one place stay apart and keep their order, so the values are only permuted.
CsrMatrix to_csr(const ComputeClient& client, const CscMatrix& matrix);
CscMatrix to_csc(const ComputeClient& client, const CsrMatrix& matrix);

/// The transpose in the same format, which sorts as above. `matrix.transpose()` gives it in the other format for free.
CsrMatrix transpose(const ComputeClient& client, const CsrMatrix& matrix);
CscMatrix transpose(const ComputeClient& client, const CscMatrix& matrix);

/// The same entries in the same order. The result shares the values and the indices.
CooMatrix to_coo(const ComputeClient& client, const CsrMatrix& matrix);
CooMatrix to_coo(const ComputeClient& client, const CscMatrix& matrix);

/// The elements of a dense matrix that are not zero, NaNs included, sorted. They wait.
CsrMatrix to_csr(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype = DType::i32);
CscMatrix to_csc(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype = DType::i32);
CooMatrix to_coo(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype = DType::i32);

/// A new row-major matrix. Repeats are added atomically, which rounds floats in no fixed order and flushes subnormal
/// `f32` sums to zero. Where that matters, call `sum_duplicates` first.
DeviceTensor to_dense(const ComputeClient& client, const CsrMatrix& matrix);
DeviceTensor to_dense(const ComputeClient& client, const CscMatrix& matrix);
DeviceTensor to_dense(const ComputeClient& client, const CooMatrix& matrix);

}  // namespace ruda::sparse
