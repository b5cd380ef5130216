#include "structure/keys.hpp"

#include <bit>

#include <ruda/ruprim/select.hpp>
#include <ruda/ruprim/sort.hpp>

#include "structure/kernels.hpp"

namespace ruda::sparse {
namespace {

u32 bits_for(usize extent) { return static_cast<u32>(std::bit_width(std::max<usize>(extent, 1) - 1)); }

}  // namespace

Packing::Packing(const Shape& matrix_shape)
    : shape(matrix_shape),
      shift(bits_for(shape[1])),
      bits(shift + bits_for(shape[0])),
      dtype(bits <= 32 ? DType::u32 : DType::u64) {}

Keyed Packing::sort(const ComputeClient& client, const Keyed& entries, const DeviceTensor& room, u32 first_bit) const {
  prim::sort_pairs_into(client, entries.keys, entries.values, entries.keys, room,
                        {.begin_bit = first_bit, .end_bit = bits});
  return {entries.keys, room};
}

void Packing::unpack_into(const ComputeClient& client, const DeviceTensor& keys, usize first_offset,
                          const DeviceTensor& offsets, const DeviceTensor& indices) const {
  constexpr usize keys_per_unit = 4;
  launch(client, unpack_kernel(dtype, offsets.dtype(), indices.dtype()),
         Grid::cover(std::max(offsets.element_count(), keys.element_count() / keys_per_unit)),
         {keys, shift, first_offset, offsets, indices});
}

CsrMatrix Packing::unpack(const ComputeClient& client, const Keyed& sorted, const IndexTypes& types) const {
  CsrMatrix matrix = types.allocate(client, shape, sorted.values);
  unpack_into(client, sorted.keys, 0, matrix.row_offsets(), matrix.column_indices());
  return matrix;
}

Keyed sum_runs(const ComputeClient& client, const Keyed& sorted) {
  // Unlike the public form, this one lets sums of integers keep their type.
  const auto [keys, sums] =
      prim::detail::reduce_by_key(client, sorted.keys, sorted.values, sorted.values.dtype(), prim::Operator::sum, {});
  return {keys.words(), sums.words()};
}

}  // namespace ruda::sparse
