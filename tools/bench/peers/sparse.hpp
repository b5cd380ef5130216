#pragma once

#include <cstddef>
#include <cstdint>

// Data and double-precision references for the sparse rows. Each call waits.
namespace bench::peers {

/// A CSR matrix in device memory.
struct Csr {
  int rows;
  int columns;
  int entries;
  int* offsets;
  int* indices;
  float* values;
};

/// Gives each row a rising set of distinct columns, any set being as likely as another.
void choose_columns(const Csr& matrix, std::uint64_t seed);

/// `out = a * b`, or `transpose(a) * b`, where `b` and `out` are row-major with `width` columns.
void reference_spmm(const Csr& a, bool is_transposed, const float* b, int width, double* out);
void reference_spmm(const Csr& a, bool is_transposed, const double* b, int width, double* out);

/// `out += a * x`.
void add_reference_spmv(const Csr& a, const float* x, double* out);

/// The whole of `a`, row-major.
void reference_dense(const Csr& a, double* out);

/// For each entry, the dot product of its row of `a` and its column's row of `b`.
void reference_sddmm(const Csr& pattern, const float* a, const float* b, int depth, double* out);

}  // namespace bench::peers
