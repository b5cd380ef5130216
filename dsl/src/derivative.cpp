#include <ruda/dsl/derivative.hpp>

#include <algorithm>
#include <numbers>

#include <ruda/dsl/any_arithmetic.hpp>

#include "support/format.hpp"
#include "tracer.hpp"

// Forward differentiation: each instruction is copied, and followed by the rate at which its value changes.
namespace ruda {
namespace {

using namespace detail;
using ir::Op;
using Rate = std::optional<AnyVal>;

DType rate_type(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }

AnyVal unary(Op op, const AnyVal& x) {
  return {Adopt{}, trace::emit(op, ir::Type::of(x.dtype()), {x.handle()}, {}), x.dtype()};
}
AnyVal negated(const AnyVal& x) { return unary(Op::neg, x); }
AnyVal inverse(const AnyVal& x) { return constant(x.dtype(), 1) / x; }

/// The slope of `y = op(x)`.
Rate slope_of(Op op, const AnyVal& x, const AnyVal& y) {
  using namespace std::numbers;
  const AnyVal one = constant(x.dtype(), 1);
  switch (op) {
    case Op::cast: return one;
    case Op::neg: return negated(one);
    case Op::abs: return AnyVal(x > 0).to(x.dtype()) - AnyVal(x < 0).to(x.dtype());
    case Op::sqrt:
    case Op::fast_sqrt: return inverse(y * 2);
    case Op::rsqrt:
    case Op::fast_rsqrt: return y / x * -0.5;
    case Op::cbrt: return inverse(y * y * 3);
    case Op::fast_recip: return negated(y * y);
    case Op::exp: return y;
    case Op::expm1: return y + 1;
    case Op::exp2:
    case Op::fast_exp2: return y * ln2;
    case Op::log: return inverse(x);
    case Op::log1p: return inverse(x + 1);
    case Op::log2:
    case Op::fast_log2: return inverse(x * ln2);
    case Op::log10: return inverse(x * ln10);
    case Op::sin: return unary(Op::cos, x);
    case Op::fast_sin: return unary(Op::fast_cos, x);
    case Op::cos: return negated(unary(Op::sin, x));
    case Op::fast_cos: return negated(unary(Op::fast_sin, x));
    case Op::tan: return y * y + 1;
    case Op::asin: return unary(Op::rsqrt, one - x * x);
    case Op::acos: return negated(unary(Op::rsqrt, one - x * x));
    case Op::atan: return inverse(x * x + 1);
    case Op::sinh: return unary(Op::cosh, x);
    case Op::cosh: return unary(Op::sinh, x);
    case Op::tanh:
    case Op::fast_tanh: return one - y * y;
    case Op::asinh: return unary(Op::rsqrt, x * x + 1);
    case Op::acosh: return unary(Op::rsqrt, x * x - 1);
    case Op::atanh: return inverse(one - x * x);
    case Op::erf: return unary(Op::exp, negated(x * x)) * (2 * inv_sqrtpi);
    case Op::erfc: return unary(Op::exp, negated(x * x)) * (-2 * inv_sqrtpi);
    default: return {};
  }
}

/// The slope of `y = op(x...)` along operand `i`.
Rate slope_of(Op op, const std::vector<AnyVal>& x, usize i, const AnyVal& y) {
  const AnyVal one = constant(y.dtype(), 1);
  const AnyVal zero = constant(y.dtype(), 0);
  switch (op) {
    case Op::add: return one;
    case Op::sub: return i == 0 ? one : negated(one);
    case Op::mul: return x[1 - i];
    case Op::fma: return i == 2 ? one : x[1 - i];
    case Op::div: return (i == 0 ? one : negated(y)) / x[1];
    case Op::hypot: return x[i] / y;
    case Op::atan2: return (i == 0 ? x[1] : negated(x[0])) / (x[0] * x[0] + x[1] * x[1]);
    case Op::copysign: return i == 0 ? select(x[0] == y, one, negated(one)) : zero;
    case Op::fmod:
    case Op::remainder: return i == 0 ? one : unary(Op::rint, (y - x[0]) / x[1]);
    case Op::pow: {
      if (i == 1) return select(y == 0, zero, y * unary(Op::log, x[0]));
      const Handle lower = trace::emit(Op::pow, ir::Type::of(y.dtype()), {x[0].handle(), (x[1] - 1).handle()}, {});
      return select(x[1] == 0, zero, x[1] * AnyVal(Adopt{}, lower, y.dtype()));
    }
    default: return slope_of(op, x[0], y);
  }
}

class Differentiation {
 public:
  Differentiation(const ir::Function& function, std::span<const AnyVal> arguments, usize parameter)
      : from_(function), renamed_(function.insts.size()), rates_(function.insts.size()), slots_(function.insts.size()) {
    for (usize i = 0; i < arguments.size(); ++i) renamed_[i] = tracer_.value(arguments[i].handle());
    rates_[parameter] = constant(rate_type(arguments[parameter].dtype()), 1);
    copy(std::span(function.body).first(function.body.size() - 1).subspan(arguments.size()));
  }

  /// A traced function ends with a `print` of its results.
  std::vector<AnyVal> results() const {
    const std::vector<ir::Id>& printed = from_[from_.body.back()].operands;
    std::vector<AnyVal> all;
    all.reserve(2 * printed.size());
    for (const ir::Id id : printed) all.push_back(value(id));
    for (const ir::Id id : printed) all.push_back(rate_or_zero(id));
    return all;
  }

 private:
  AnyVal value(ir::Id id) const { return {Adopt{}, tracer_.handle(renamed_[id]), from_[id].type.dtype}; }
  AnyVal rate_or_zero(ir::Id id) const { return rates_[id].value_or(constant(rate_type(from_[id].type.dtype), 0)); }

  void copy(std::span<const ir::Id> code) {
    for (const ir::Id id : code) {
      const ir::Inst& inst = from_[id];
      ir::Inst same{inst.op, inst.type, inst.operands, inst.attrs, inst.text, inst.location};
      for (ir::Id& operand : same.operands) operand = renamed_[operand];
      renamed_[id] = tracer_.append_from(from_, std::move(same));
      for (const ir::Region& region : inst.regions) {
        tracer_.open(renamed_[id]);
        copy(region);
        tracer_.close(renamed_[id]);
      }
      follow(id);
    }
  }

  void follow(ir::Id id) {
    const ir::Inst& inst = from_[id];
    const bool is_real = is_float(inst.type.dtype) && inst.type.lanes == 1;
    if (inst.op == Op::var && is_real) {
      slots_[id].emplace(rate_type(inst.type.dtype)).set(rate_or_zero(inst.operands[0]));
    } else if (inst.op == Op::get || inst.op == Op::set) {
      const std::optional<AnyVar>& slot = slots_[inst.operands[0]];
      if (slot && inst.op == Op::get) rates_[id] = slot->get();
      if (slot && inst.op == Op::set) slot->set(rate_or_zero(inst.operands[1]));
    } else if (std::ranges::any_of(inst.operands, [&](ir::Id operand) { return rates_[operand].has_value(); })) {
      rates_[id] = rate_of(id);
    }
  }

  Rate rate_of(ir::Id id) const {
    const ir::Inst& inst = from_[id];
    const std::vector<ir::Id>& operands = inst.operands;
    const auto refuse = [&] {
      tracer_.refuse(format("{} cannot be differentiated through {}", from_.name, ir::info(inst.op).name));
    };
    constexpr std::array steps{Op::floor, Op::ceil, Op::trunc, Op::round, Op::rint, Op::print, Op::fail};
    if (std::ranges::count(steps, inst.op) != 0) return {};
    if (inst.effect() != ir::Effect::pure || inst.type.lanes != 1 || inst.op == Op::bit_cast) refuse();
    if (!is_float(inst.type.dtype)) return {};
    if (inst.op == Op::select)
      return select(value(operands[0]).to<bool>(), rate_or_zero(operands[1]), rate_or_zero(operands[2]));
    if (inst.op == Op::min || inst.op == Op::max)
      return select(value(id) == value(operands[0]), rate_or_zero(operands[0]), rate_or_zero(operands[1]));

    const DType dtype = rate_type(inst.type.dtype);
    std::vector<AnyVal> x;
    x.reserve(operands.size());
    for (const ir::Id operand : operands) x.push_back(value(operand).to(dtype));
    Rate sum;
    for (usize i = 0; i < operands.size(); ++i) {
      if (!rates_[operands[i]]) continue;
      const Rate slope = slope_of(inst.op, x, i, value(id).to(dtype));
      if (!slope) refuse();
      const AnyVal part = slope.value() * rate_or_zero(operands[i]).to(dtype);
      sum = sum ? *sum + part : part;
    }
    return sum;
  }

  Tracer& tracer_ = Tracer::at({});
  const ir::Function& from_;
  std::vector<ir::Id> renamed_;
  std::vector<Rate> rates_;                   // None where the value does not depend on the parameter.
  std::vector<std::optional<AnyVar>> slots_;  // The rates of variables.
};

}  // namespace

TracedFunction with_derivatives(const TracedFunction& function, usize parameter, Where where) {
  const ir::Function& code = function.program().function();
  return {code.name, function.parameters(), [&](std::span<const AnyVal> arguments) {
    const LinePin pin(where);
    if (parameter >= arguments.size() || !is_float(arguments[parameter].dtype()))
      pin->refuse(format("{} has no float as its parameter {}", code.name, parameter));
    return Differentiation(code, arguments, parameter).results();
  }, where};
}

}  // namespace ruda
