#include <ruda/rusparse/convert.hpp>

#include <ruda/dsl/dsl.hpp>
#include <ruda/ruprim/map.hpp>

#include "structure/keys.hpp"
#include "structure/places.hpp"

namespace ruda::sparse {
namespace {

DeviceTensor empty_like(const ComputeClient& client, const DeviceTensor& vector) {
  return client.empty_tensor(vector.shape(), vector.dtype());
}

IndexTypes types_of(const Places& places) { return {places.reading().rows, places.reading().columns}; }

Keyed sorted_sums(const ComputeClient& client, const Places& places, const DeviceTensor& values) {
  const Packing packing(places.shape());
  const Keyed entries{places.keys(packing.row_weight(), 1, packing.dtype), values};
  return sum_runs(client, packing.sort(client, entries, empty_like(client, values)));
}

template <class Matrix>
CsrMatrix compressed(const ComputeClient& client, std::string_view op, const Matrix& matrix) {
  const Places places(client, op, matrix);
  return Packing(matrix.shape()).unpack(client, sorted_sums(client, places, matrix.values()), types_of(places));
}

/// The entries are in the order of their old rows already, so only the bits of their new ones need sorting.
CsrMatrix transposed(const ComputeClient& client, std::string_view op, const CsrMatrix& matrix) {
  const Places places(client, op, matrix);
  const Packing packing({matrix.shape()[1], matrix.shape()[0]});
  const Keyed entries{places.keys(1, packing.row_weight(), packing.dtype), matrix.values()};
  return packing.unpack(client, packing.sort(client, entries, empty_like(client, matrix.values()), packing.shift),
                        types_of(places));
}

}  // namespace

CsrMatrix to_csr(const ComputeClient& client, const CooMatrix& matrix) { return compressed(client, "to_csr", matrix); }

CscMatrix to_csc(const ComputeClient& client, const CooMatrix& matrix) {
  return compressed(client, "to_csc", matrix.transpose()).transpose();
}

CsrMatrix sum_duplicates(const ComputeClient& client, const CsrMatrix& matrix) {
  return compressed(client, "sum_duplicates", matrix);
}

CscMatrix sum_duplicates(const ComputeClient& client, const CscMatrix& matrix) {
  return sum_duplicates(client, matrix.transpose()).transpose();
}

// It makes no offsets, because there may be far more rows than entries.
CooMatrix sum_duplicates(const ComputeClient& client, const CooMatrix& matrix) {
  static const TracedFunction split("split", [](const Val<u64>& key, const Val<u32>& shift) {
    return std::pair<Val<u64>, Val<u64>>(key >> shift, key - (key >> shift << shift));
  });
  const Keyed sums = sorted_sums(client, Places(client, "sum_duplicates", matrix), matrix.values());
  const DeviceTensor rows = client.empty_tensor(sums.keys.shape(), matrix.row_indices().dtype());
  const DeviceTensor columns = client.empty_tensor(sums.keys.shape(), matrix.column_indices().dtype());
  prim::map_into(client, split, {sums.keys, Packing(matrix.shape()).shift}, {rows, columns});
  return {matrix.shape(), rows, columns, sums.values};
}

CsrMatrix to_csr(const ComputeClient& client, const CscMatrix& matrix) {
  return transposed(client, "to_csr", matrix.transpose());
}

CscMatrix to_csc(const ComputeClient& client, const CsrMatrix& matrix) {
  return transposed(client, "to_csc", matrix).transpose();
}

CsrMatrix transpose(const ComputeClient& client, const CsrMatrix& matrix) {
  return transposed(client, "transpose", matrix);
}

CscMatrix transpose(const ComputeClient& client, const CscMatrix& matrix) {
  return transpose(client, matrix.transpose()).transpose();
}

CooMatrix to_coo(const ComputeClient& client, const CsrMatrix& matrix) {
  const DType dtype = holding(matrix.shape()[0], matrix.column_indices().dtype());
  return {matrix.shape(), Places(client, "to_coo", matrix).rows(dtype), matrix.column_indices(), matrix.values()};
}

CooMatrix to_coo(const ComputeClient& client, const CscMatrix& matrix) {
  return to_coo(client, matrix.transpose()).transpose();
}

}  // namespace ruda::sparse
