#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/rusparse/convert.hpp>

#include "structure/places.hpp"
#include "structure/results.hpp"

namespace ruda::sparse {
namespace {

constexpr std::string_view name = "the matrix";

/// The places are those of the matrix, or if `is_transposed` of its transpose.
DeviceTensor densified(const ComputeClient& client, const detail::Matrix& matrix, const Places& places,
                       bool is_transposed = false) {
  const bool has_atomics = is_float(matrix.dtype()) || size_of(matrix.dtype()) >= 4;
  const DeviceTensor dense = client.empty_tensor(matrix.shape(), has_atomics ? matrix.dtype() : DType::i32);
  client.fill_bytes(dense.storage(), 0);
  places.scatter(matrix.values(), is_transposed ? dense.transpose() : dense);
  return has_atomics ? dense : prim::convert(client, dense, matrix.dtype());
}

/// Counts the elements that are not zero, and reads them again to write them.
CsrMatrix compress_rows(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype) {
  const usize rows = dense.shape()[0];
  const usize batches = std::max<usize>(divide_up(dense.shape()[1], dense_batch), 1);
  const usize busy_planes = usize{256} * library::device_of(client).multiprocessors;
  const usize length = dense_batch * divide_up(batches, divide_up(busy_planes, std::max<usize>(rows, 1)));
  const usize pieces = divide_up(batches * dense_batch, length);

  const DeviceTensor counts = client.empty_tensor({rows * pieces + 1}, holding(dense.element_count()));
  const Grid grid{.groups = divide_up(counts.element_count(), entry_units / 32), .units = entry_units};
  launch(client, count_nonzeros_kernel(dense.dtype(), counts.dtype()), grid, {dense, counts, pieces, length});
  prim::exclusive_scan_into(client, counts, counts);
  const DeviceTensor values = client.empty_tensor({read_last(client, counts)}, dense.dtype());
  CsrMatrix matrix = IndexTypes{index_dtype, index_dtype}.allocate(client, dense.shape(), values);
  launch(client, compress_kernel(counts.dtype(), Types(matrix)), grid,
         {dense, counts, pieces, length, matrix.row_offsets(), matrix.column_indices(), values});
  return matrix;
}

void require_dense(const ComputeClient& client, std::string_view op, const DeviceTensor& dense, DType index_dtype) {
  require_on(client, op, name, dense);
  require_rank(op, name, dense, 2);
  require_numbers(op, name, dense);
  require_index_type(op, "index_dtype", index_dtype);
}

/// Reading across memory would cost far more than transposing what is found.
CsrMatrix compressed(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype) {
  const bool is_by_columns = std::min(dense.shape()[0], dense.shape()[1]) >= 32 && dense.strides()[0] != 0 &&
                             std::abs(dense.strides()[0]) < std::abs(dense.strides()[1]);
  return is_by_columns ? transpose(client, compress_rows(client, dense.transpose(), index_dtype))
                       : compress_rows(client, dense, index_dtype);
}

}  // namespace

CsrMatrix to_csr(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype) {
  require_dense(client, "to_csr", dense, index_dtype);
  return compressed(client, dense, index_dtype);
}

CscMatrix to_csc(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype) {
  require_dense(client, "to_csc", dense, index_dtype);
  return compressed(client, dense.transpose(), index_dtype).transpose();
}

CooMatrix to_coo(const ComputeClient& client, const DeviceTensor& dense, DType index_dtype) {
  require_dense(client, "to_coo", dense, index_dtype);
  return to_coo(client, compressed(client, dense, index_dtype));
}

DeviceTensor to_dense(const ComputeClient& client, const CsrMatrix& matrix) {
  return densified(client, matrix, Places(client, "to_dense", matrix));
}

DeviceTensor to_dense(const ComputeClient& client, const CscMatrix& matrix) {
  return densified(client, matrix, Places(client, "to_dense", matrix.transpose()), true);
}

DeviceTensor to_dense(const ComputeClient& client, const CooMatrix& matrix) {
  return densified(client, matrix, Places(client, "to_dense", matrix));
}

}  // namespace ruda::sparse
