#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/ir/hardware.hpp>

namespace ruda::detail {

/// A view that a tensor map is made from, as a launch has put it among the argument bytes.
struct MappedView {
  MappedView(const ParamUse& param, const std::byte* arguments);

  /// Why no tensor map can describe it, or an empty string.
  std::string problem() const;

  /// Why `function` cannot store boxes to it through `map`, or an empty string.
  std::string storing_problem(const ir::Function& function, const TensorMapUse& map) const;

  usize rank;
  usize element_bytes;
  u64 address = 0;
  std::array<u64, ir::max_map_rank> extents{};
  std::array<u64, ir::max_map_rank> strides{};  ///< In elements. That of an axis of length 1 is made up.
};

}  // namespace ruda::detail
