#pragma once

#include <string>

#include <ruda/runtime/client.hpp>

// Sparse matrices. Each is a shape and three vectors, which it shares with the caller and which may have any stride.
// Offsets and indices are `i32` or `i64` and count from zero, and values are floats or integers. Entries may come in
// any order that the format allows, and those at one place add up.
//
// A constructor throws `ArgumentError` on wrong types or lengths, and reads nothing. An op that meets an index out of
// range or inconsistent offsets stays within its memory, and makes the client's next wait throw `AssertionError`.
namespace ruda::sparse {

namespace detail {

class Matrix {
 public:
  /// Rows and columns.
  const Shape& shape() const { return shape_; }

  const DeviceTensor& values() const { return values_; }
  DType dtype() const { return values_.dtype(); }

  /// How many values are stored, zeros and repeats included.
  usize entry_count() const { return values_.element_count(); }

 protected:
  Matrix(std::string_view type, const Shape& shape, DeviceTensor values);

 private:
  Shape shape_;
  DeviceTensor values_;
};

}  // namespace detail

class CscMatrix;

/// Compressed rows: row `r` has the entries from `row_offsets[r]` up to `row_offsets[r + 1]`.
class CsrMatrix : public detail::Matrix {
 public:
  CsrMatrix(const Shape& shape, DeviceTensor row_offsets, DeviceTensor column_indices, DeviceTensor values);

  const DeviceTensor& row_offsets() const { return row_offsets_; }
  const DeviceTensor& column_indices() const { return column_indices_; }

  /// The same places with other values, of any type.
  CsrMatrix with_values(DeviceTensor values) const;

  /// The same three vectors, read by columns.
  CscMatrix transpose() const;

 private:
  DeviceTensor row_offsets_;
  DeviceTensor column_indices_;
};

/// Compressed columns: column `c` has the entries from `column_offsets[c]` up to `column_offsets[c + 1]`.
class CscMatrix : public detail::Matrix {
 public:
  CscMatrix(const Shape& shape, DeviceTensor column_offsets, DeviceTensor row_indices, DeviceTensor values);

  const DeviceTensor& column_offsets() const { return column_offsets_; }
  const DeviceTensor& row_indices() const { return row_indices_; }

  CscMatrix with_values(DeviceTensor values) const;

  /// The same three vectors, read by rows.
  CsrMatrix transpose() const;

 private:
  DeviceTensor column_offsets_;
  DeviceTensor row_indices_;
};

/// Coordinates: each entry has a row and a column.
class CooMatrix : public detail::Matrix {
 public:
  CooMatrix(const Shape& shape, DeviceTensor row_indices, DeviceTensor column_indices, DeviceTensor values);

  const DeviceTensor& row_indices() const { return row_indices_; }
  const DeviceTensor& column_indices() const { return column_indices_; }

  CooMatrix with_values(DeviceTensor values) const;

  /// The same three vectors, with rows and columns exchanged.
  CooMatrix transpose() const;

 private:
  DeviceTensor row_indices_;
  DeviceTensor column_indices_;
};

/// "f32[4, 6] with 9 entries".
std::string to_string(const detail::Matrix& matrix);

/// Checks every offset and index and waits, so that a bad one throws `AssertionError` here, before any op has written.
void validate(const ComputeClient& client, const CsrMatrix& matrix);
void validate(const ComputeClient& client, const CscMatrix& matrix);
void validate(const ComputeClient& client, const CooMatrix& matrix);

}  // namespace ruda::sparse
