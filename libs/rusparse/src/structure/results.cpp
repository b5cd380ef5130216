#include "structure/results.hpp"

namespace ruda::sparse {
namespace {

DType wider(const DeviceTensor& a, const DeviceTensor& b) { return a.dtype() == DType::i64 ? a.dtype() : b.dtype(); }

}  // namespace

IndexTypes IndexTypes::of(const CsrMatrix& a, const CsrMatrix& b) {
  return {wider(a.row_offsets(), b.row_offsets()), wider(a.column_indices(), b.column_indices())};
}

CsrMatrix IndexTypes::allocate(const ComputeClient& client, const Shape& shape, const DeviceTensor& values) const {
  return {shape, client.empty_tensor({shape[0] + 1}, holding(values.element_count(), offsets)),
          client.empty_tensor(values.shape(), holding(shape[1], indices)), values};
}

i64 read_last(const ComputeClient& client, const DeviceTensor& vector) {
  const DeviceTensor last = vector.select(0, vector.element_count() - 1);
  return last.dtype() == DType::i32 ? client.read<i32>(last)[0] : client.read<i64>(last)[0];
}

}  // namespace ruda::sparse
