#pragma once

#include <ruda/dsl/function.hpp>

namespace ruda::prim {

/// What a scan combines items with: one of the usual operations, or a lambda.
class Operator {
 public:
  /// `min` and `max` keep a NaN. `logsumexp` is `log(exp(a) + exp(b))` without the overflow.
  enum Kind : u8 { sum, product, min, max, bit_and, bit_or, bit_xor, logsumexp };

  Operator(Kind kind) : kind_(kind) {}

  /// `function(a, b)` takes two `Val`s of one type and gives a third. It must be associative, and need not commute: `a`
  /// always stands for earlier items than `b`. It is also called on items whose result is then dropped. It is traced
  /// here, so keep the `Operator` to use it again.
  template <class F>
    requires std::is_convertible_v<F, TracedFunction>
  Operator(F function, ruda::detail::Where where = ruda::detail::Where::current()) {
    if constexpr (std::is_same_v<F, TracedFunction>) {
      combine_ = std::move(function);
    } else {
      combine_.emplace("operator", std::move(function), where);
    }
  }

  /// With the item that changes nothing when it is combined. Exclusive scans start with it, and it is the result of an
  /// empty segment.
  template <class F, class T>
    requires HasDType<T> || ruda::detail::IsVector<T> || ruda::detail::Described<T>
  Operator(F function, const T& identity, ruda::detail::Where where = ruda::detail::Where::current())
      : Operator(std::move(function), where) {
    identity_.emplace("identity", [&] { return Val<T>(identity, where); }, where);
  }

  /// It has either a kind, or `combine` and perhaps `identity`, which takes nothing.
  const std::optional<Kind>& kind() const { return kind_; }
  const std::optional<TracedFunction>& combine() const { return combine_; }
  const std::optional<TracedFunction>& identity() const { return identity_; }

 private:
  std::optional<Kind> kind_;
  std::optional<TracedFunction> combine_;
  std::optional<TracedFunction> identity_;
};

}  // namespace ruda::prim
