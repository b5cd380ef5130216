// The operators of `Tensor`. The gradients of complex numbers are conjugate, as in PyTorch.
#include <ruda/dsl/dsl.hpp>
#include <ruda/tensor/math.hpp>

#include "ops/elementwise.hpp"

namespace ruda {
namespace tensors {
namespace {

using Operand = Tensor::Operand;

constexpr Typing on_numbers{Kind::boolean, Kind::complex};
constexpr Typing on_signed{Kind::integer, Kind::complex};
constexpr Typing on_bits{Kind::boolean, Kind::integer};

bool is_real(const AnyItem& x) { return x.type().is_scalar(); }

template <class Operation>
AnyItem operated(const AnyItem& a, const AnyItem& b, Operation operation) {
  return is_real(a) ? AnyItem(operation(real(a), real(b))) : on_complex(operation, a, b);
}

AnyItem times(const AnyItem& a, const AnyItem& b) { return operated(a, b, std::multiplies{}); }
AnyItem over(const AnyItem& a, const AnyItem& b) { return operated(a, b, std::divides{}); }
AnyItem negated(const AnyItem& x) { return is_real(x) ? emit(ir::Op::neg, {real(x)}) : on_complex(std::negate{}, x); }

AnyItem conjugate(const AnyItem& x) {
  return is_real(x) ? x : on_complex([](const auto& z) { return conj(z); }, x);
}

/// What C's division leaves, and whether Python's goes one lower.
std::pair<AnyVal, Val<bool>> truncated_remainder(const AnyVal& a, const AnyVal& b) {
  const AnyVal rest = is_float(a.dtype()) ? emit(ir::Op::fmod, {a, b}) : a % b;
  return {rest, (rest != 0) & ((rest < 0) != (b < 0))};
}

AnyVal floored_quotient(const AnyVal& a, const AnyVal& b) {
  const auto [rest, is_lower] = truncated_remainder(a, b);
  const AnyVal lower = AnyVal(is_lower).to(a.dtype());
  if (!is_float(a.dtype())) return a / b - lower;
  return select(b == 0, a / b, emit(ir::Op::rint, {(a - rest) / b}) - lower);
}

template <class Operation>
const Formula& formula_for(const char* name) {
  static const Formula& formula =
      lasting({name, [](Items x) -> AnyItem { return Operation{}(real(x[0]), real(x[1])); }});
  return formula;
}

/// A number is compared as the tensor's type would hold it, or if that is too narrow an integer, in a wider one.
Tensor compared(const Formula& formula, Kind highest, Operand& a, Operand& b) {
  std::array operands{std::move(a), std::move(b)};
  DType common = common_type(formula.name, operands);
  if (kind_of(common) > highest) refuse(formula.name, "complex numbers have no order");
  for (Operand& operand : operands) {
    const std::optional<Tensor::Number>& number = Access::number(operand);
    if (number && is_integer(common) && !Access::whole(*number).fits(common))
      common = promoted(formula.name, common, DType::i64);
  }
  if (common == DType::boolean) common = DType::u8;
  return apply_as(formula, operands, std::array{common, common}, DType::boolean);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor operator+(Operand a, Operand b) {
  static const Formula& add = lasting({"add", [](Items x) { return operated(x[0], x[1], std::plus{}); }, {}, 0b11});
  return apply_to(add, on_numbers, a, b);
}

Tensor operator-(Operand a, Operand b) {
  static const Formula& subtract = lasting({"subtract", [](Items x) { return operated(x[0], x[1], std::minus{}); },
                                            [](Items, const AnyItem& g, usize) { return negated(g); }, 0b01});
  return apply_to(subtract, on_signed, a, b);
}

Tensor operator*(Operand a, Operand b) {
  static const Formula& multiply = lasting({"multiply", [](Items x) {
    return times(x[0], x[1]);
  }, [](Items x, const AnyItem& g, usize i) { return times(g, conjugate(x[1 - i])); }});
  return apply_to(multiply, on_numbers, a, b);
}

Tensor operator/(Operand a, Operand b) {
  const auto pullback = [](Items x, const AnyItem& g, usize i) {
    return i == 0 ? over(g, conjugate(x[1])) : times(negated(g), conjugate(over(over(x[0], x[1]), x[1])));
  };
  static const Formula& divide = lasting({"divide", [](Items x) { return over(x[0], x[1]); }, pullback});
  return apply_to(divide, {Kind::real, Kind::complex}, a, b);
}

Tensor operator%(Operand a, Operand b) {
  const auto body = [](Items x) -> AnyItem {
    const auto [rest, is_lower] = truncated_remainder(real(x[0]), real(x[1]));
    return select(is_lower, rest + real(x[1]), rest);
  };
  const auto pullback = [](Items x, const AnyItem& g, usize) {
    return times(negated(g), floored_quotient(real(x[0]), real(x[1])));
  };
  static const Formula& remainder = lasting({"remainder", body, pullback, 0b01});
  return apply_to(remainder, {Kind::integer}, a, b);
}

Tensor floor_divide(Operand a, Operand b) {
  static const Formula& formula = lasting({"floor_divide", [](Items x) -> AnyItem {
    return floored_quotient(real(x[0]), real(x[1]));
  }, [](Items, const AnyItem& g, usize) -> AnyItem { return constant(real(g).dtype(), 0); }});
  return apply_to(formula, {Kind::integer}, a, b);
}

Tensor operator&(Operand a, Operand b) { return apply_to(formula_for<std::bit_and<>>("and"), on_bits, a, b); }
Tensor operator|(Operand a, Operand b) { return apply_to(formula_for<std::bit_or<>>("or"), on_bits, a, b); }
Tensor operator^(Operand a, Operand b) { return apply_to(formula_for<std::bit_xor<>>("xor"), on_bits, a, b); }

Tensor operator==(Operand a, Operand b) {
  static const Formula& equal = lasting({"equal", [](Items x) { return operated(x[0], x[1], std::equal_to{}); }});
  return compared(equal, Kind::complex, a, b);
}

Tensor operator!=(Operand a, Operand b) {
  static const Formula& unequal =
      lasting({"not_equal", [](Items x) { return operated(x[0], x[1], std::not_equal_to{}); }});
  return compared(unequal, Kind::complex, a, b);
}

Tensor operator<(Operand a, Operand b) { return compared(formula_for<std::less<>>("less"), Kind::real, a, b); }
Tensor operator<=(Operand a, Operand b) {
  return compared(formula_for<std::less_equal<>>("less_equal"), Kind::real, a, b);
}
Tensor operator>(Operand a, Operand b) { return compared(formula_for<std::greater<>>("greater"), Kind::real, a, b); }
Tensor operator>=(Operand a, Operand b) {
  return compared(formula_for<std::greater_equal<>>("greater_equal"), Kind::real, a, b);
}

Tensor operator-(Tensor x) {
  static const Formula& negate = lasting(
      {"negate", [](Items z) { return negated(z[0]); }, [](Items, const AnyItem& g, usize) { return negated(g); }});
  return apply_to(negate, on_signed, x);
}

Tensor operator~(Tensor x) {
  static const Formula& invert =
      lasting({"invert", [](Items z) -> AnyItem { return emit(ir::Op::bit_not, {real(z[0])}); }});
  return x.dtype() == DType::boolean ? !std::move(x) : apply_to(invert, on_bits, x);
}

Tensor operator!(Tensor x) { return std::move(x) == false; }

Tensor conj(Tensor z) {
  static const Formula& formula = lasting(
      {"conj", [](Items x) { return conjugate(x[0]); }, [](Items, const AnyItem& g, usize) { return conjugate(g); }});
  return is_complex(z.dtype()) ? apply_to(formula, on_numbers, z) : z;
}

}  // namespace ruda
