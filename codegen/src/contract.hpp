#pragma once

#include <ruda/codegen/detail/abi.hpp>
#include <ruda/codegen/detail/footprint.hpp>

// What the compiler and the runtime agree on, under short names.
namespace ruda::codegen {

namespace abi = detail::abi;
using detail::Footprint;
using detail::ParamUse;
using detail::TensorMapUse;

}  // namespace ruda::codegen
