#pragma once

#include <ruda/ruprim/map.hpp>

#include "walk/walk.hpp"

// Users' inputs, outputs and functions, checked and added to a walk.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// The shape to which all the tensors broadcast.
Shape shape_of(std::string_view op, const std::vector<Input>& inputs);

/// The type of its elements.
ItemType type_of(const Input& input);

/// They are on the client's device, have one shape, and are apart.
void require_outputs(const ComputeClient& client, std::string_view op, std::span<const ItemTensor> outputs);

/// There is one output for each result, and can hold it.
void require_results(std::string_view op, std::span<const ItemType> results, std::span<const ItemTensor> outputs);

/// Adds inputs for parameters of those types. They must broadcast to the walk.
void add_inputs(const ComputeClient& client, std::string_view op, Walk& walk, Role role,
                const std::vector<Input>& inputs, std::span<const ItemType> parameters);

/// Replaces each input that an output would overwrite too early by a copy. Those inputs start at operand `first`.
void protect_inputs(const ComputeClient& client, Walk& walk, usize first, const std::vector<Input>& inputs,
                    std::span<const ItemTensor> outputs, bool allows_same_view);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
