#include <ruda/dsl/dsl.hpp>
#include <ruda/rudnn/activation_functions.hpp>
#include <ruda/tensor/math.hpp>

#include "ops/elementwise.hpp"

namespace ruda {
namespace tensors {
namespace {

using ir::Op;
using Operand = Tensor::Operand;
using Result = Typing::Result;

bool is_real(const AnyItem& x) { return x.type().is_scalar(); }
AnyVal zero_like(const AnyItem& x) { return constant(real(x).dtype(), 0); }
AnyItem no_slope(Items, const AnyItem& g, usize) { return zero_like(g); }
AnyItem complex_of(const AnyVal& re, const AnyVal& im) {
  return {re.dtype() == DType::f64 ? DType::complex128 : DType::complex64, std::array{re, im}};
}

Val<bool> is_not_number(const AnyVal& x) { return x != x; }  // NOLINT(misc-redundant-expression)

AnyVal sign_of(const AnyVal& x) { return AnyVal(x > 0).to(x.dtype()) - AnyVal(x < 0).to(x.dtype()); }

template <Op op>
Tensor unary(Tensor& x) {
  static const Formula& formula =
      lasting({std::string(ir::info(op).name), [](Items v) -> AnyItem { return emit(op, {real(v[0])}); }});
  return apply_to(formula, on_floats, x);
}

template <Op op>
Tensor binary(Operand& a, Operand& b) {
  static const Formula& formula =
      lasting({std::string(ir::info(op).name), [](Items v) -> AnyItem { return emit(op, {real(v[0]), real(v[1])}); }});
  return apply_to(formula, on_floats, a, b);
}

template <Op op>
Tensor rounded(const char* name, Tensor& x) {
  const auto body = [](Items v) { return is_float(real(v[0]).dtype()) ? emit(op, {real(v[0])}) : v[0]; };
  static const Formula& formula = lasting({name, body, no_slope});
  return apply_to(formula, {}, x);
}

AnyVal whole_power(const AnyVal& base, const AnyVal& exponent) {
  const AnyVar result(base.dtype());
  const AnyVar square(base.dtype());
  Var<u64> left = exponent.to<u64>();
  result.set(constant(base.dtype(), 1));
  square.set(base);
  while_([&] { return left != 0; }, [&] {
    if_(left % 2 == 1, [&] { result.set(result.get() * square.get()); });
    square.set(square.get() * square.get());
    left /= 2;
  });
  return select((exponent < 0) & (emit(Op::abs, {base}) != 1), constant(base.dtype(), 0), result.get());
}

/// The least, or with `Op::gt` the greatest.
template <Op beats>
AnyVal extreme(const AnyVal& a, const AnyVal& b) {
  return select(is_not_number(a) | detail::compare_any(beats, a, b), a, b);
}

template <Op beats>
Tensor extreme_of(const char* name, Operand& a, Operand& b) {
  const auto pullback = [](Items x, const AnyItem& g, usize i) -> AnyItem {
    const AnyVal share = select(real(x[0]) == real(x[1]), real(g) * 0.5, real(g));
    return select(detail::compare_any(beats, real(x[1 - i]), real(x[i])), zero_like(g), share);
  };
  static const Formula& formula =
      lasting({name, [](Items x) -> AnyItem { return extreme<beats>(real(x[0]), real(x[1])); }, pullback});
  return apply_to(formula, {}, a, b);
}

/// Whether `test` holds for either part of a float or a complex number.
template <class Test>
Tensor tested(const char* name, Tensor& x, Test) {
  static const Formula& formula = lasting({name, [](Items v) -> AnyItem {
    const auto holds = [](const AnyVal& part) { return real(on_float(Test{}, part)).template to<bool>(); };
    return holds(v[0].fields().front()) | holds(v[0].fields().back());
  }});
  return apply_to(formula, {Kind::real, Kind::complex, Result::boolean}, x);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

#define RUDA_UNARY(name) \
  Tensor name(Tensor x) { return unary<Op::name>(x); }
RUDA_UNARY(sqrt)
RUDA_UNARY(rsqrt)
RUDA_UNARY(cbrt)
RUDA_UNARY(exp2)
RUDA_UNARY(expm1)
RUDA_UNARY(log)
RUDA_UNARY(log2)
RUDA_UNARY(log10)
RUDA_UNARY(log1p)
RUDA_UNARY(sin)
RUDA_UNARY(cos)
RUDA_UNARY(tan)
RUDA_UNARY(asin)
RUDA_UNARY(acos)
RUDA_UNARY(atan)
RUDA_UNARY(sinh)
RUDA_UNARY(cosh)
RUDA_UNARY(tanh)
RUDA_UNARY(asinh)
RUDA_UNARY(acosh)
RUDA_UNARY(atanh)
RUDA_UNARY(erf)
RUDA_UNARY(erfc)
#undef RUDA_UNARY

Tensor exp(Tensor x) {
  static const Formula& formula = lasting({"exp", [](Items z) {
    return on_complex([](const auto& v) { return exp(v); }, z[0]);
  }, [](Items z, const AnyItem& g, usize) {
    return on_complex([](const auto& v, const auto& given) { return given * conj(exp(v)); }, z[0], g);
  }});
  return is_complex(x.dtype()) ? apply_to(formula, {Kind::complex, Kind::complex}, x) : unary<Op::exp>(x);
}

Tensor sigmoid(Tensor x) {
  const auto body = [](Items v) { return on_float([](const auto& a) { return dnn::sigmoid(a); }, v[0]); };
  const auto pullback = [](Items v, const AnyItem& g, usize) {
    return on_float([](const auto& a, const auto& given) { return given * dnn::sigmoid_derivative(a); }, v[0], g);
  };
  static const Formula& formula = lasting({"sigmoid", body, pullback});
  return apply_to(formula, on_floats, x);
}

Tensor atan2(Operand y, Operand x) { return binary<Op::atan2>(y, x); }
Tensor hypot(Operand x, Operand y) { return binary<Op::hypot>(x, y); }
Tensor floor(Tensor x) { return rounded<Op::floor>("floor", x); }
Tensor ceil(Tensor x) { return rounded<Op::ceil>("ceil", x); }
Tensor trunc(Tensor x) { return rounded<Op::trunc>("trunc", x); }
Tensor round(Tensor x) { return rounded<Op::rint>("round", x); }

Tensor abs(Tensor x) {
  static const auto magnitude = [](const AnyItem& z) {
    return is_real(z) ? emit(Op::abs, {real(z)}) : real(on_complex([](const auto& v) { return abs(v); }, z));
  };
  const auto pullback = [](Items z, const AnyItem& g, usize) -> AnyItem {
    if (is_real(z[0])) return real(g) * sign_of(real(z[0]));
    const AnyVal scale = select(magnitude(z[0]) == 0, zero_like(g), real(g) / magnitude(z[0]));
    return complex_of(z[0].fields()[0] * scale, z[0].fields()[1] * scale);
  };
  static const Formula& formula = lasting({"abs", [](Items z) -> AnyItem { return magnitude(z[0]); }, pullback});
  return apply_to(formula, {Kind::boolean, Kind::complex, Result::real}, x);
}

Tensor sign(Tensor x) {
  static const Formula& formula = lasting({"sign", [](Items v) -> AnyItem { return sign_of(real(v[0])); }, no_slope});
  return apply_to(formula, {}, x);
}

Tensor pow(Operand base, Operand exponent) {
  static const Formula& square = lasting({"square", [](Items x) -> AnyItem { return real(x[0]) * real(x[0]); }});
  static const Formula& cube =
      lasting({"cube", [](Items x) -> AnyItem { return real(x[0]) * real(x[0]) * real(x[0]); }});
  static const Formula& power = lasting({"pow", [](Items x) -> AnyItem {
    return is_float(real(x[0]).dtype()) ? emit(Op::pow, {real(x[0]), real(x[1])}) : whole_power(real(x[0]), real(x[1]));
  }});
  // These two are common, and a general power is slow.
  const std::optional<Tensor::Number>& number = Access::number(exponent);
  if (number && kind_of(Access::dtype(*number)) <= Kind::real) {
    const f64 value = std::get<f64>(real_number(value_as("pow", *number, DType::f64)));
    const Typing typing{std::max(kind_of(Access::dtype(*number)), Kind::integer)};
    if (value == 2 || value == 3) return apply_to(value == 2 ? square : cube, typing, base);
  }
  return apply_to(power, {Kind::integer}, base, exponent);
}

Tensor minimum(Operand a, Operand b) { return extreme_of<Op::lt>("minimum", a, b); }
Tensor maximum(Operand a, Operand b) { return extreme_of<Op::gt>("maximum", a, b); }

Tensor clamp(Tensor x, Operand low, Operand high) {
  const auto body = [](Items v) -> AnyItem {
    return extreme<Op::lt>(extreme<Op::gt>(real(v[0]), real(v[1])), real(v[2]));
  };
  const auto pullback = [](Items v, const AnyItem& g, usize i) -> AnyItem {
    const auto& [value, lowest, highest] = std::array{real(v[0]), real(v[1]), real(v[2])};
    const std::array<Val<bool>, 3> is_given{(value >= lowest) & (value <= highest),
                                            (value < lowest) & (lowest <= highest),
                                            (value > highest) | (lowest > highest)};
    return select(is_given.at(i), real(g), zero_like(g));
  };
  static const Formula& formula = lasting({"clamp", body, pullback});
  return apply_to(formula, {}, x, low, high);
}

Tensor where(Tensor condition, Operand a, Operand b) {
  static const Formula& formula = lasting(
      {"where", [](Items x) { return select(x[0].to<bool>(), x[1], x[2]); }, [](Items x, const AnyItem& g, usize i) {
    return select(x[0].to<bool>() == (i == 1), g, AnyItem(zero_like(g)).to(g.type()));
  }});
  if (condition.dtype() != DType::boolean)
    refuse("where", format("the condition is {}, not of bool; compare it with 0", describe(condition)));
  std::array<Operand, 3> operands{std::move(condition), std::move(a), std::move(b)};
  const DType dtype = common_type("where", std::span(operands).subspan(1));
  return apply_as(formula, operands, std::array{DType::boolean, dtype, dtype}, dtype);
}

Tensor is_nan(Tensor x) {
  return tested("is_nan", x, [](const auto& v) { return is_nan(v); });
}
Tensor is_inf(Tensor x) {
  return tested("is_inf", x, [](const auto& v) { return is_inf(v); });
}
Tensor is_finite(Tensor x) {
  return !tested("is_not_finite", x, [](const auto& v) { return !is_finite(v); });
}

Tensor complex_from(Operand real, Operand imag) {
  static const Formula& formula = lasting({"complex", [](Items x) {
    return complex_of(x[0].fields()[0], x[1].fields()[0]);
  }, [](Items, const AnyItem& g, usize i) -> AnyItem { return g.fields()[i]; }});
  return apply_to(formula, {Kind::real, Kind::real, Result::complex}, real, imag);
}

Tensor real_part(Tensor z) {
  static const Formula& formula = lasting({"real_part", [](Items x) -> AnyItem { return x[0].fields()[0]; }, {}, 1});
  return is_complex(z.dtype()) ? apply_to(formula, {Kind::complex, Kind::complex, Result::real}, z) : z;
}

Tensor imag_part(Tensor z) {
  static const Formula& formula = lasting({"imag_part", [](Items x) -> AnyItem {
    return x[0].fields()[1];
  }, [](Items, const AnyItem& g, usize) { return complex_of(zero_like(g), real(g)); }});
  return apply_to(formula, {Kind::complex, Kind::complex, Result::real}, z);
}

Tensor arg(Tensor z) { return is_complex(z.dtype()) ? atan2(imag_part(z), real_part(z)) : atan2(0, std::move(z)); }

}  // namespace ruda
