#include "mapped_view.hpp"

#include <algorithm>
#include <cstring>

#include "support/format.hpp"

namespace ruda::detail {
namespace {

constexpr u64 alignment = 16;
constexpr u64 max_extent = (u64{1} << 31) - 1024;
constexpr u64 max_stride_bytes = u64{1} << 40;

}  // namespace

MappedView::MappedView(const ParamUse& param, const std::byte* arguments)
    : rank(param.type.rank), element_bytes(param.type.bytes()) {
  const std::byte* words = arguments + param.offset;
  std::memcpy(&address, words, sizeof address);
  std::memcpy(extents.data(), words + sizeof(u64), rank * sizeof(u64));
  std::memcpy(strides.data(), words + (1 + rank) * sizeof(u64), rank * sizeof(u64));
  for (usize axis = 0; axis < rank; ++axis) {
    if (extents.at(axis) == 1) strides.at(axis) = axis + 1 == rank ? 1 : alignment;
  }
}

std::string MappedView::problem() const {
  for (usize axis = 0; axis < rank; ++axis) {
    if (extents.at(axis) == 0 || extents.at(axis) > max_extent) {
      return format("axis {} has length {}, and must have from 1 to {}", axis, extents.at(axis), max_extent);
    }
  }
  if (strides.at(rank - 1) != 1) {
    return format("its last axis has stride {}, and must be contiguous", static_cast<i64>(strides.at(rank - 1)));
  }
  for (usize axis = 0; axis + 1 < rank; ++axis) {
    if (strides.at(axis) < max_stride_bytes / element_bytes && strides.at(axis) * element_bytes % alignment == 0)
      continue;
    return format("the stride of axis {} is {} bytes, and must be a multiple of 16 from 0 to 2^40; pad its rows", axis,
                  static_cast<i64>(strides.at(axis) * element_bytes));
  }
  return address % alignment == 0 ? "" : format("it starts {} bytes past a multiple of 16", address % alignment);
}

std::string MappedView::storing_problem(const ir::Function& function, const TensorMapUse& map) const {
  const u64 row_bytes = extents.at(rank - 1) * element_bytes;
  if (row_bytes % alignment == 0 || !map.is_stored(function)) return "";
  return format("its rows have {} bytes, and a bulk store would write past them up to a multiple of 16", row_bytes);
}

}  // namespace ruda::detail
