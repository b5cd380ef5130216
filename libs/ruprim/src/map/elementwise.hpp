#pragma once

#include <ruda/ir/hash.hpp>

#include "walk/binding.hpp"

namespace ruda {
class AnyArray;
class AnyItem;
}  // namespace ruda

// Runs a piece of code at each point of a walk.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// From the inputs at one point to the outputs there. Its name, its id and the operands' types must decide its code.
struct Code {
  std::string_view name;  ///< The op's. It must last for ever.
  ir::Hash id;
  std::function<std::vector<AnyItem>(const std::vector<AnyItem>& inputs, const std::vector<AnyArray>& tables)> trace;
};

/// What a unit takes. Code that indexes tables does best if neighbouring units have neighbouring points.
enum class Share : u8 { runs, points, one_point };

/// The first output decides the order of the points, or else the first operand. Code with outputs may run more than
/// once for a point, and code without runs exactly once. No output may overlap an input, unless it is the same view.
void run(const ComputeClient& client, Walk& walk, const Code& code, Share share = Share::runs);

/// What `run` would launch.
Launch prepare(Walk& walk, const Code& code, Share share = Share::runs);

/// Gives its inputs, which an output then converts.
Code identity_code(std::string_view name);

/// The rest is between `run` and its kernels.
struct MapKernel {
  std::string_view name;
  ir::Hash id;
  u32 runs = 1;  ///< For each unit, in a kernel without tiles.

  /// Inputs whose neighbours lie along the second last axis turn through a tile in shared memory, of this many points
  /// along that axis and the last.
  u32 tile_rows = 0;
  u32 tile_columns = 0;

  Signature signature{};

  friend auto operator<=>(const MapKernel&, const MapKernel&) = default;
};

Program trace_map(const MapKernel& kernel, const Code& code);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
