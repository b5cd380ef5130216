#pragma once

#include <ruda/dsl/any_arithmetic.hpp>

#include "ops/types.hpp"

// Turns a `Formula` into an op that broadcasts, promotes, fuses and has a gradient.
namespace ruda::tensors {

/// The types that an op takes, and what it makes of them.
struct Typing {
  Kind lowest = Kind::boolean;  ///< Lower kinds are refused, but for `real`, to which they are promoted.
  Kind highest = Kind::real;

  enum class Result : u8 { same, boolean, real, complex } result = Result::same;
};

inline constexpr Typing on_floats{Kind::real, Kind::real};

/// Its operands have their common type, widened.
Tensor apply(const Formula& formula, const Typing& typing, std::span<Tensor::Operand> operands);

template <class... Operands>
Tensor apply_to(const Formula& formula, const Typing& typing, Operands&... given) {
  std::array<Tensor::Operand, sizeof...(Operands)> operands{std::move(given)...};
  return apply(formula, typing, operands);
}

/// Each operand converts to its type in `as`. The result lies in memory in `order`, by default as an operand does.
Tensor apply_as(const Formula& formula, std::span<Tensor::Operand> operands, std::span<const DType> as, DType dtype,
                const std::optional<AxisOrder>& order = {});

/// A pending copy.
Tensor copied(std::string_view op, Tensor tensor, DType dtype, const AxisOrder& order);

/// One that lasts for ever, as in `static const Formula& formula = lasting({...})`.
inline const Formula& lasting(Formula formula) { return *new Formula(std::move(formula)); }

/// The scalar that a real item is.
inline const AnyVal& real(const AnyItem& item) { return item.fields()[0]; }

/// An instruction whose result has its operands' type.
AnyVal emit(ir::Op op, std::initializer_list<AnyVal> operands);

/// Calls `body` with the items as `Val`s of their complex type.
template <class Body, class... Item>
AnyItem on_complex(Body body, const AnyItem& first, const Item&... others) {
  if (first.type() == DType::complex64) return body(first.to<complex64>(), others.template to<complex64>()...);
  return body(first.to<complex128>(), others.template to<complex128>()...);
}

/// The same for `f32` or `f64`.
template <class Body, class... Item>
AnyItem on_float(Body body, const AnyItem& first, const Item&... others) {
  if (first.type() == DType::f32) return body(first.to<f32>(), others.template to<f32>()...);
  return body(first.to<f64>(), others.template to<f64>()...);
}

}  // namespace ruda::tensors
