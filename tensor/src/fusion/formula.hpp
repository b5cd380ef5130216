#pragma once

#include <ruda/dsl/function.hpp>

namespace ruda::tensors {

/// A user's function has up to 8, and its gradient one more.
inline constexpr usize max_operands = 9;

using Items = std::span<const AnyItem>;

/// An elementwise op. Its address identifies it in the plans, so it lasts for ever.
struct Formula {
  std::string name;
  std::function<AnyItem(Items x)> body;

  /// The gradient of operand `i`, given that of the result. Without it, that is derived from `body`.
  std::function<AnyItem(Items x, const AnyItem& gradient, usize i)> pullback{};

  /// A bit for each operand whose gradient is the result's own.
  u32 passes = 0;
};

/// Each gives its operand, which the result's type then converts.
const Formula& copy_formula();
const Formula& fill_formula();

}  // namespace ruda::tensors
