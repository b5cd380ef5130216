#pragma once

#include <ruda/ruprim/operator.hpp>

#include "common/checks.hpp"

// Users' lambdas and the built-in ones, checked against the items that they will get.
#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

/// What a kernel's key holds of a function: its code, and how its fields make items.
using FunctionKey = std::optional<std::tuple<ir::Hash, std::vector<ItemType>, std::vector<ItemType>>>;

FunctionKey key_of(const std::optional<TracedFunction>& function);

/// An `Operator` for certain inputs and outputs.
struct Combiner {
  /// Throws unless it can take items of `in` and give items of `out`.
  static Combiner of(std::string_view op, const Operator& given, const ItemType& in, const ItemType& out);

  /// What it computes in.
  const ItemType& type() const { return function.result_types()[0]; }

  AnyItem take(const AnyItem& input) const { return input.to(taken).to(type()); }
  AnyItem operator()(const AnyItem& a, const AnyItem& b) const { return function.call({a, b})[0]; }
  std::optional<AnyItem> start() const;

  using Key = std::tuple<FunctionKey, FunctionKey, ItemType>;
  Key key() const { return {key_of(function), key_of(identity), taken}; }

  TracedFunction function;
  std::optional<TracedFunction> identity;
  ItemType taken;  ///< Inputs convert to this first.
};

/// Throws unless `test` takes `count` items of `type` and gives a bool.
void require_test(std::string_view op, std::string_view name, const TracedFunction& test, usize count,
                  const ItemType& type);

inline Val<bool> holds(const TracedFunction& test, const std::vector<AnyItem>& items) {
  return test.call(items)[0].to<bool>();
}

enum class Test : u8 {
  nonzero,
  equal,
  equal_or_nans,
  less,  ///< With NaNs last.
};

const TracedFunction& built_in(Test test, const ItemType& type);

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
