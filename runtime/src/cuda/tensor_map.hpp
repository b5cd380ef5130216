#pragma once

#include <ruda/codegen/detail/footprint.hpp>

#include "cuda/driver.hpp"

namespace ruda::detail::cuda {

/// Has the driver describe a view among a launch's argument bytes, which `MappedView::problem` has passed.
void encode_map(TensorMap& map, const TensorMapUse& use, const ParamUse& view, const std::byte* arguments);

}  // namespace ruda::detail::cuda
