#pragma once

#include <numbers>

#include <ruda/dsl/any_arithmetic.hpp>

// Functions of math.hpp on `AnyVal`s that hold floats.
namespace ruda {

#define RUDA_ANY_UNARY(name, op)                                                                         \
  template <std::same_as<AnyVal> A>                                                                      \
  AnyVal name(const A& x, detail::Where where = detail::Where::current()) {                              \
    const detail::Handle result = detail::trace::emit(op, ir::Type::of(x.dtype()), {x.handle()}, where); \
    return {detail::Adopt{}, result, x.dtype()};                                                         \
  }

RUDA_ANY_UNARY(sqrt, ir::Op::sqrt)
RUDA_ANY_UNARY(rsqrt, ir::Op::rsqrt)
RUDA_ANY_UNARY(exp, ir::Op::exp)
RUDA_ANY_UNARY(log, ir::Op::log)

namespace fast {

RUDA_ANY_UNARY(exp2, ir::Op::fast_exp2)
RUDA_ANY_UNARY(recip, ir::Op::fast_recip)

template <std::same_as<AnyVal> A>
AnyVal exp(const A& x, detail::Where where = detail::Where::current()) {
  const AnyVal wide = x.to(x.dtype() == DType::f64 ? DType::f64 : DType::f32, where);
  return fast::exp2(wide * detail::AnyOperand(std::numbers::log2e, where), where).to(x.dtype(), where);
}

}  // namespace fast

#undef RUDA_ANY_UNARY

/// `x * y + z` with one rounding.
template <std::same_as<AnyVal> A>
AnyVal fma(const A& x, const detail::AnyOperand& y, const detail::AnyOperand& z) {
  const DType dtype = x.dtype();
  const std::array operands{x.handle(), y.as(dtype).handle(), z.as(dtype).handle()};
  return {detail::Adopt{}, detail::trace::emit(ir::Op::fma, ir::Type::of(dtype), operands, z.where), dtype};
}

}  // namespace ruda
