#pragma once

#include <ruda/ruprim/detail/prepared_map.hpp>

#include "fusion/region.hpp"

namespace ruda::tensors {

/// Runs a region of elementwise ops into new buffers. It calls `prepare` only if it has not lately seen these terms
/// with these layouts. It needs the `GraphLock`.
void run_planned_map(const ComputeClient& client, const Region& region, std::span<const RawBuffer> outputs,
                     const std::function<prim::detail::PreparedMap()>& prepare);

}  // namespace ruda::tensors
