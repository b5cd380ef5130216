#include <ruda/rusparse/matrix.hpp>

#include <limits>

#include "operands.hpp"

namespace ruda::sparse {
namespace {

Shape exchanged(const Shape& shape) { return {shape[1], shape[0]}; }

/// `indices` must be able to name each of `extent` rows or columns.
void require_indices(std::string_view type, std::string_view name, const DeviceTensor& indices,
                     const detail::Matrix& matrix, usize extent) {
  require_rank(type, name, indices, 1);
  require_index_type(type, name, indices.dtype());
  if (indices.element_count() != matrix.entry_count()) {
    refuse(type, format("{} is {} and values is {}, but each entry needs one of both", name, to_string(indices),
                        to_string(matrix.values())));
  }
  if (indices.dtype() == DType::i32 && extent > usize{1} << 31)
    refuse(type, format("{} is {}, but the shape {} needs i64", name, to_string(indices), to_string(matrix.shape())));
}

void require_offsets(std::string_view type, std::string_view name, const DeviceTensor& offsets,
                     const detail::Matrix& matrix, usize extent) {
  require_rank(type, name, offsets, 1);
  require_index_type(type, name, offsets.dtype());
  if (offsets.element_count() != extent + 1) {
    refuse(type, format("{} is {}, but the shape {} needs {} of them", name, to_string(offsets),
                        to_string(matrix.shape()), extent + 1));
  }
  if (offsets.dtype() == DType::i32 && matrix.entry_count() > std::numeric_limits<i32>::max())
    refuse(type, format("{} is {}, but {} entries need i64", name, to_string(offsets), matrix.entry_count()));
}

}  // namespace

detail::Matrix::Matrix(std::string_view type, const Shape& shape, DeviceTensor values)
    : shape_(shape), values_(std::move(values)) {
  require_matrix_shape(type, shape);
  require_rank(type, "values", values_, 1);
  require_numbers(type, "values", values_);
  if (shape.element_count() == 0 && entry_count() != 0)
    refuse(type, format("the shape {} has no place for {} entries", ruda::to_string(shape), entry_count()));
}

CsrMatrix::CsrMatrix(const Shape& shape, DeviceTensor row_offsets, DeviceTensor column_indices, DeviceTensor values)
    : Matrix("CsrMatrix", shape, std::move(values)),
      row_offsets_(std::move(row_offsets)),
      column_indices_(std::move(column_indices)) {
  require_offsets("CsrMatrix", "row_offsets", row_offsets_, *this, shape[0]);
  require_indices("CsrMatrix", "column_indices", column_indices_, *this, shape[1]);
}

CsrMatrix CsrMatrix::with_values(DeviceTensor values) const {
  return {shape(), row_offsets_, column_indices_, std::move(values)};
}

CscMatrix CsrMatrix::transpose() const { return {exchanged(shape()), row_offsets_, column_indices_, values()}; }

CscMatrix::CscMatrix(const Shape& shape, DeviceTensor column_offsets, DeviceTensor row_indices, DeviceTensor values)
    : Matrix("CscMatrix", shape, std::move(values)),
      column_offsets_(std::move(column_offsets)),
      row_indices_(std::move(row_indices)) {
  require_offsets("CscMatrix", "column_offsets", column_offsets_, *this, shape[1]);
  require_indices("CscMatrix", "row_indices", row_indices_, *this, shape[0]);
}

CscMatrix CscMatrix::with_values(DeviceTensor values) const {
  return {shape(), column_offsets_, row_indices_, std::move(values)};
}

CsrMatrix CscMatrix::transpose() const { return {exchanged(shape()), column_offsets_, row_indices_, values()}; }

CooMatrix::CooMatrix(const Shape& shape, DeviceTensor row_indices, DeviceTensor column_indices, DeviceTensor values)
    : Matrix("CooMatrix", shape, std::move(values)),
      row_indices_(std::move(row_indices)),
      column_indices_(std::move(column_indices)) {
  require_indices("CooMatrix", "row_indices", row_indices_, *this, shape[0]);
  require_indices("CooMatrix", "column_indices", column_indices_, *this, shape[1]);
}

CooMatrix CooMatrix::with_values(DeviceTensor values) const {
  return {shape(), row_indices_, column_indices_, std::move(values)};
}

CooMatrix CooMatrix::transpose() const { return {exchanged(shape()), column_indices_, row_indices_, values()}; }

std::string to_string(const detail::Matrix& matrix) {
  return format("{}{} with {} {}", name_of(matrix.dtype()), to_string(matrix.shape()), matrix.entry_count(),
                matrix.entry_count() == 1 ? "entry" : "entries");
}

}  // namespace ruda::sparse
