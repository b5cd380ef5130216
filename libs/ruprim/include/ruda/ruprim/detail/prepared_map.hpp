#pragma once

#include <ruda/ruprim/map.hpp>

namespace ruda::prim::detail {

/// A `map_into` whose checks and choices have been made, to be launched on other memory and with other values.
class PreparedMap {
 public:
  /// Throws as `map_into` does, and launches nothing. No output may overlap an input.
  PreparedMap(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs,
              const std::vector<ItemTensor>& outputs);

  /// Takes the storage of each tensor, the inputs' first, and each value, in order. A storage must hold its tensor as
  /// the first did, at the same address modulo `codegen::vector_alignment`.
  void launch(const ComputeClient& client, std::span<const RawBuffer* const> storages,
              std::span<const Value* const> values) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace ruda::prim::detail
