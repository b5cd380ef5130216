#pragma once

#include <ruda/dsl/dynamic.hpp>

// Arithmetic on `AnyVal`s. The left operand is one, and the right has the same type or is a host number, which takes
// that type. Results are as on `Val`s, except that a product is never fused. Any other mix is a `TraceError`.
namespace ruda {

namespace detail {

/// The right side of an operation on an `AnyVal`, and the user's line.
class AnyOperand {
 public:
  AnyOperand(const AnyVal& value, Where at = Where::current()) : where(at), traced_(value) {}

  template <Traced A>
  AnyOperand(const A& value, Where at = Where::current()) : where(at), traced_(AnyVal(value, at)) {}

  template <class A>
    requires std::is_arithmetic_v<A>
  AnyOperand(A number, Where at = Where::current())
      : where(at), number_(static_cast<long double>(number)), is_whole_(std::is_integral_v<A>) {}

  AnyVal as(DType dtype) const;

  Where where;

 private:
  std::optional<AnyVal> traced_;
  long double number_ = 0;
  bool is_whole_ = false;
};

AnyVal operate_any(ir::Op op, const AnyVal& left, const AnyOperand& right);
Val<bool> compare_any(ir::Op op, const AnyVal& left, const AnyOperand& right);
AnyVal select_any(const Val<bool>& condition, const AnyVal& a, const AnyOperand& b);

}  // namespace detail

/// A host number as a constant of that type.
inline AnyVal constant(DType dtype, const detail::AnyOperand& number) { return number.as(dtype); }

// They are templates so that a `Val`, which converts to an `AnyVal`, keeps its own.
#define RUDA_ANY_BINARY(name, how, op)                 \
  template <std::same_as<AnyVal> A>                    \
  auto name(const A& a, const detail::AnyOperand& b) { \
    return detail::how(ir::Op::op, a, b);              \
  }
RUDA_ANY_BINARY(operator+, operate_any, add)
RUDA_ANY_BINARY(operator-, operate_any, sub)
RUDA_ANY_BINARY(operator*, operate_any, mul)
RUDA_ANY_BINARY(operator/, operate_any, div)
RUDA_ANY_BINARY(operator%, operate_any, rem)
RUDA_ANY_BINARY(operator&, operate_any, bit_and)
RUDA_ANY_BINARY(operator|, operate_any, bit_or)
RUDA_ANY_BINARY(operator^, operate_any, bit_xor)
RUDA_ANY_BINARY(operator<<, operate_any, shl)
RUDA_ANY_BINARY(operator>>, operate_any, shr)
RUDA_ANY_BINARY(min, operate_any, min)
RUDA_ANY_BINARY(max, operate_any, max)
RUDA_ANY_BINARY(mul_hi, operate_any, mul_hi)
RUDA_ANY_BINARY(operator==, compare_any, eq)
RUDA_ANY_BINARY(operator!=, compare_any, ne)
RUDA_ANY_BINARY(operator<, compare_any, lt)
RUDA_ANY_BINARY(operator<=, compare_any, le)
RUDA_ANY_BINARY(operator>, compare_any, gt)
RUDA_ANY_BINARY(operator>=, compare_any, ge)
#undef RUDA_ANY_BINARY

// Without these, Clang finds those above ambiguous with their own reversals.
template <std::same_as<AnyVal> A>
auto operator==(const A& a, const A& b) {
  return detail::compare_any(ir::Op::eq, a, b);
}

template <std::same_as<AnyVal> A>
auto operator!=(const A& a, const A& b) {
  return detail::compare_any(ir::Op::ne, a, b);
}

template <std::same_as<AnyVal> A>
AnyVal select(const Val<bool>& condition, const A& a, const std::type_identity_t<A>& b,
              detail::Where where = detail::Where::current()) {
  return detail::select_any(condition, a, {b, where});
}

}  // namespace ruda
