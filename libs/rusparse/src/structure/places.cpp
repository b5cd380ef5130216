#include "structure/places.hpp"

namespace ruda::sparse {
namespace {

template <class Matrix>
void check_and_wait(const ComputeClient& client, const Matrix& matrix) {
  Places(client, "validate", matrix).check();
  client.sync();
}

}  // namespace

Places::Places(const ComputeClient& client, std::string_view op, const CsrMatrix& matrix)
    : client_(client),
      reading_{op, true, matrix.row_offsets().dtype(), matrix.column_indices().dtype()},
      shape_(matrix.shape()),
      rows_(matrix.row_offsets()),
      columns_(matrix.column_indices()) {
  require_on(client, op, "the matrix", matrix);
}

Places::Places(const ComputeClient& client, std::string_view op, const CooMatrix& matrix)
    : client_(client),
      reading_{op, false, matrix.row_indices().dtype(), matrix.column_indices().dtype()},
      shape_(matrix.shape()),
      rows_(matrix.row_indices()),
      columns_(matrix.column_indices()) {
  require_on(client, op, "the matrix", matrix);
}

void Places::check() const { launch(check_kernel(reading_), {}); }

DeviceTensor Places::rows(DType dtype) const {
  DeviceTensor rows = client_.empty_tensor(columns_.shape(), dtype);
  launch(rows_kernel(reading_, dtype), {rows});
  return rows;
}

DeviceTensor Places::keys(usize row_weight, usize column_weight, DType dtype) const {
  DeviceTensor keys = client_.empty_tensor(columns_.shape(), dtype);
  launch(keys_kernel(reading_, dtype), {row_weight, column_weight, keys});
  return keys;
}

void Places::scatter(const DeviceTensor& values, const DeviceTensor& dense) const {
  launch(scatter_kernel(reading_, values.dtype(), dense.dtype()), {values, dense});
}

void Places::launch(const Program& program, std::initializer_list<Argument> more) const {
  const EntryGrid entries(client_, reading_.is_compressed ? shape_[0] : 0, columns_.element_count());
  const std::array extents{shape_[0], shape_[1]};
  std::vector<Argument> arguments{rows_, columns_, extents[0], extents[1], entries.rounds};
  for (const Argument& argument : more) arguments.push_back(argument);
  library::launch(client_, program, entries.grid, arguments);
}

void validate(const ComputeClient& client, const CsrMatrix& matrix) { check_and_wait(client, matrix); }
void validate(const ComputeClient& client, const CscMatrix& matrix) { check_and_wait(client, matrix.transpose()); }
void validate(const ComputeClient& client, const CooMatrix& matrix) { check_and_wait(client, matrix); }

}  // namespace ruda::sparse
