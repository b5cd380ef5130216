#pragma once

#include <ruda/rusparse/matrix.hpp>
#include <ruda/tensor/tensor.hpp>

namespace ruda {

namespace detail {
class CsrPattern;
}

/// A sparse matrix in compressed rows: a pattern of places that never changes, and a `Tensor` of real numbers with one
/// for each. Entries at one place add up. It is a handle, and gradients flow to the values and to dense operands. The
/// calls that make a new pattern wait, and say so. The others can be captured in a graph.
class CsrTensor {
 public:
  /// Row `r` has the entries from `row_offsets[r]` up to `row_offsets[r + 1]`. It copies those and the columns, which
  /// are `i32` or `i64`, and shares the values. It waits, and throws `AssertionError` on a bad offset or column.
  CsrTensor(const Shape& shape, const Tensor& row_offsets, const Tensor& column_indices, Tensor values);
  CsrTensor(const ComputeClient& client, const sparse::CsrMatrix& matrix);

  /// A move copies too, so that every `CsrTensor` is a matrix.
  CsrTensor(const CsrTensor&) = default;
  CsrTensor& operator=(const CsrTensor&) & = default;
  ~CsrTensor() = default;

  /// The elements of a matrix that are not zero. It waits.
  static CsrTensor from_dense(const Tensor& dense);

  /// From entries in any order. They are sorted, and those at one place become one. It waits.
  static CsrTensor from_coordinates(const Shape& shape, const Tensor& rows, const Tensor& columns,
                                    const Tensor& values);

  const Shape& shape() const;
  DType dtype() const { return values_.dtype(); }
  const ComputeClient& client() const { return values_.client(); }
  usize entry_count() const { return values_.element_count(); }

  /// The vector itself, which may be updated in place or made a leaf.
  const Tensor& values() const { return values_; }

  /// Copies. The last two have an element for each entry.
  Tensor row_offsets() const;
  Tensor row_indices() const;
  Tensor column_indices() const;

  /// For ruSPARSE. It shares only the values.
  sparse::CsrMatrix device_matrix() const;

  /// The same pattern with another vector, of any real type: `a.with_values(exp(a.values()))`.
  CsrTensor with_values(Tensor values) const;

  CsrTensor to(DType dtype) const { return with_values(values_.to(dtype)); }
  CsrTensor to(const ComputeClient& client) const;
  Tensor to_dense() const;

  /// With a copy of the values. A pattern remembers its transpose, so only the first call sorts.
  CsrTensor transpose() const;

  /// Sorted, with one entry for each place. It waits.
  CsrTensor sum_duplicates() const;

  /// The rows that a vector of integers names, as by `index_select`. It waits.
  CsrTensor select_rows(const Tensor& index) const;

  /// The same pattern, with the elements that `dense` has there. That broadcasts to this shape.
  CsrTensor gather(const Tensor& dense) const;

  /// `dense`, broadcast to this shape, plus this. The types promote.
  Tensor scatter_add(const Tensor& dense) const;

  /// The types promote. Unless the two share a pattern they wait, and give a sorted one with all places of both.
  friend CsrTensor operator+(const CsrTensor& a, const CsrTensor& b);
  friend CsrTensor operator-(const CsrTensor& a, const CsrTensor& b) { return a + -b; }

  friend CsrTensor operator-(const CsrTensor& a) { return a.with_values(-a.values_); }
  friend CsrTensor operator*(const CsrTensor& a, const Tensor::Number& b) { return a.with_values(a.values_ * b); }
  friend CsrTensor operator*(const Tensor::Number& a, const CsrTensor& b) { return b * a; }

 private:
  friend class detail::CsrPattern;

  CsrTensor(std::shared_ptr<const detail::CsrPattern> pattern, Tensor values);

  std::shared_ptr<const detail::CsrPattern> pattern_;
  Tensor values_;
};

/// With a dense vector or matrix of the same type.
Tensor matmul(const CsrTensor& a, const Tensor& b);
Tensor matmul(const Tensor& a, const CsrTensor& b);

/// It waits, and so does its gradient.
CsrTensor matmul(const CsrTensor& a, const CsrTensor& b);

/// The product of two dense matrices of one type, only at the places of `pattern`, whose values play no part.
CsrTensor sampled_matmul(const Tensor& a, const Tensor& b, const CsrTensor& pattern);

/// "f32[4, 6] with 9 entries". It reads nothing.
std::string to_string(const CsrTensor& matrix);

}  // namespace ruda
