#pragma once

#include "core/scoped.hpp"
#include "fusion/node.hpp"

// All of these need the `GraphLock`.
namespace ruda::tensors {

/// Submits the kernels that a node needs, if it is pending.
void evaluate(Node& node);

/// Writes a pending node that nothing else holds over stored elements, which have its shape.
void evaluate_into(Node& node, const Placed& destination);

/// The bytes of a new node.
RawBuffer allocate_for(const Node& node);

}  // namespace ruda::tensors
