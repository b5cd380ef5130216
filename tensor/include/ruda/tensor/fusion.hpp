#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ruda/ir/dtype.hpp>

// Elementwise ops, reductions and matrix products wait until their result is needed, and then share kernels.
namespace ruda::fusion {

/// It is on unless `RUDA_FUSION` is 0. Without it, each op is submitted by its own call.
bool is_enabled();
void set_enabled(bool enabled);

/// Ops that ran as one.
struct Group {
  enum class Kind : u8 {
    map,     ///< Elementwise ops.
    reduce,  ///< One reduction, with ops before and after it.
    rows,    ///< Reductions along the same axes, and ops on their rows.
    matmul,  ///< A product with an epilogue.
  };

  Kind kind;
  std::vector<std::string> ops;
  usize inputs;  ///< Tensors, not counting a product's factors.
  usize outputs;
};

/// "map(mul, add, tanh): 2 in, 1 out".
std::string to_string(const Group& group);

/// The groups that this thread ran during `calls`.
std::vector<Group> observe(const std::function<void()>& calls);

}  // namespace ruda::fusion
