#pragma once

#include "harness/cuda.hpp"

namespace bench::peers {

/// CUB's sum, on `peer_stream()`. It only sets `bytes` if `scratch` is null.
void sum(void* scratch, std::size_t& bytes, const std::uint32_t* x, std::uint32_t* total, int count);

}  // namespace bench::peers
