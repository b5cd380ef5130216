#pragma once

#include <ruda/ruprim/reduce.hpp>

#include "walk/binding.hpp"

// A reduction is a short chain of launches. Each group reduces one span of the points of some results. If there is more
// than one span, their states are the next launch's elements.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

constexpr bool finds_index(const std::optional<Reduction>& reduction) {
  return reduction == Reduction::argmin || reduction == Reduction::argmax;
}

/// What is computed, with every type decided. The `setting` operand is a user's identity, or the divisor of a mean or a
/// variance. If it finds an index, that is its last input.
struct Task {
  std::string_view op;
  const Reducer& reducer;
  const Fusion& fusion;

  /// What some elements come to. For an index it is `{best, index}`, and for a variance `{mean, {count, squares}}`.
  ItemType state;
};

/// The walk's first `kept` axes number the results. Only its inputs may differ along the others.
void run_passes(const ComputeClient& client, Walk& walk, usize kept, const Task& task);

/// The rest is between `run_passes` and its kernels.
struct ReduceKernel {
  std::optional<Reduction> reduction;
  ItemType state;
  std::array<ir::Hash, 3> functions{};
  bool is_first = true;
  bool is_last = true;
  bool is_ordered = false;  ///< A unit meets rising indices, so it need not compare them.
  usize kept = 0;
  u32 batch = 0;  ///< How many runs a unit loads before it needs one.
  Signature signature{};

  friend auto operator<=>(const ReduceKernel&, const ReduceKernel&) = default;
};

const Program& reduce_kernel(const ReduceKernel& kernel, const Task& task);

std::string_view op_of(Reduction reduction);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
