#pragma once

#include <memory>

#include "harness/timing.hpp"
#include "peers/sparse.hpp"

// cuSPARSE on `peer_stream()`. Descriptors, workspace, preprocessing and outputs are all made before the calls.
namespace bench::peers {

struct SparseCall {
  Call call;
  std::size_t scratch_bytes = 0;
  std::shared_ptr<Csr> result{};  ///< Of an op that makes a matrix.
};

inline constexpr int spmv_algorithms = 2;
inline constexpr int spmm_algorithms = 3;

SparseCall cusparse_spmv(int algorithm, const Csr& a, float* x, float* y);

/// `b` and `c` are row-major, with `width` columns.
SparseCall cusparse_spmm(int algorithm, const Csr& a, float* b, int width, float* c);

/// `a` and `b` are row-major, with `depth` columns, and the product is with `b` transposed.
SparseCall cusparse_sddmm(float* a, float* b, int depth, const Csr& c);

/// `dense` is row-major.
SparseCall cusparse_to_dense(const Csr& a, float* dense);
SparseCall cusparse_from_dense(float* dense, int rows, int columns);

/// Writes each entry's row.
SparseCall cusparse_to_coo(const Csr& a, int* rows);

/// `shuffled` has a row for each entry in place of its offsets. cuSPARSE sorts in place, so it copies the indices
/// first.
SparseCall cusparse_from_coo(const Csr& shuffled);

SparseCall cusparse_transpose(const Csr& a);
SparseCall cusparse_add(const Csr& a, const Csr& b);
SparseCall cusparse_spgemm(const Csr& a, const Csr& b);

}  // namespace bench::peers
