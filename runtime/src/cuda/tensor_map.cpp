#include "cuda/tensor_map.hpp"

#include "mapped_view.hpp"

namespace ruda::detail::cuda {
namespace {

/// Only a reduction looks at more than the size.
int map_type(DType dtype) {
  switch (dtype) {
    case DType::i32: return map_i32;
    case DType::i64: return map_i64;
    case DType::f16: return map_f16;
    case DType::bf16: return map_bf16;
    case DType::f32: return map_f32;
    default: break;
  }
  const usize size = size_of(dtype);
  return size == 1 ? map_u8 : (size == 2 ? map_u16 : (size == 4 ? map_u32 : map_u64));
}

}  // namespace

void encode_map(TensorMap& map, const TensorMapUse& use, const ParamUse& view, const std::byte* arguments) {
  static_assert(static_cast<int>(ir::Swizzle::bytes128) == map_swizzle_128);
  const MappedView given(view, arguments);
  // The driver counts axes from the innermost, and leaves out that one's stride.
  std::array<u64, ir::max_map_rank> extents{};
  std::array<u64, ir::max_map_rank> strides{};
  std::array<u32, ir::max_map_rank> box{};
  const std::array<u32, ir::max_map_rank> steps{1, 1, 1, 1, 1};
  for (usize i = 0; i < given.rank; ++i) {
    const usize axis = given.rank - 1 - i;
    extents.at(i) = given.extents.at(axis);
    strides.at(i) = given.strides.at(axis) * given.element_bytes;
    box.at(i) = use.box[axis];
  }
  check(api().encode_map(&map, map_type(view.type.dtype), static_cast<u32>(given.rank), as_option(given.address),
                         extents.data(), &strides[1], box.data(), steps.data(), map_not_interleaved,
                         static_cast<int>(use.swizzle), map_promote_128, map_fill_zero),
        "making a tensor map");
}

}  // namespace ruda::detail::cuda
