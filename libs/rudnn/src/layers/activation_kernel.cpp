#include <ruda/dsl/dsl.hpp>

#include "common/arithmetic.hpp"
#include "layers/activation.hpp"

namespace ruda::dnn {
namespace {

/// Beyond this, every smooth activation's derivative is 0 or 1 in `f64`. Bounding `x` keeps infinities out of them.
constexpr f64 far = 1000;

/// A comparison with NaN chooses a side, which would hide it.
template <class T>
Val<T> unless_nan(const Val<T>& x, const Val<T>& result) {
  return select(is_nan(x), x, result);
}

template <class T>
Activated<T> logistic(const Val<T>& x) {
  // The smaller of the sigmoid and its complement is never a difference.
  const Val<T> power = exp(-abs(x));
  const Val<T> larger = fast::recip(1 + power);
  const Val<T> smaller = power * larger;
  return {select(x < 0, smaller, larger), smaller * larger};
}

/// `x * factor(x)`.
template <class T>
Activated<T> scaled_by(const Val<T>& x, const Activated<T>& factor) {
  return {x * factor.value, min(max(x, -far), far) * factor.derivative + factor.value};
}

/// `x` above zero, else `alpha * (exp(x * rate) - 1)`, all times `scale`.
template <class T>
Activated<T> exponential_unit(const Val<T>& x, const Val<T>& alpha, const Val<T>& rate, f64 scale = 1) {
  return {select(x > 0, x, alpha * expm1(x * rate)) * scale, select(x > 0, 1, alpha * rate * exp(x * rate)) * scale};
}

template <class T>
Activated<T> soft_rectifier(const Val<T>& x) {
  return {max(x, 0) + log1p(exp(-abs(x))), logistic(x).value};
}

template <class T>
Activated<T> normal_distribution(const Val<T>& x) {
  constexpr f64 root_half = std::numbers::sqrt2 / 2;
  const Val<T> bell = fast::exp2(x * x * (-0.5 * std::numbers::log2e));
  const Val<T> density = bell * (root_half * std::numbers::inv_sqrtpi);
  if constexpr (std::is_same_v<T, f64>) {
    return {0.5 * erf(x * root_half) + 0.5, density};
  } else {
    // Hastings's approximation of the tail shares the exponential, and is within 3e-7.
    const Val<T> t = fast::recip(abs(x) * (0.3275911 * root_half) + 1);
    Var<T> series = 1.061405429 / 2;
    for (const f64 term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592}) series = series * t + term / 2;
    const Val<T> tail = series * t * bell;
    return {select(x < 0, tail, 1 - tail), density};
  }
}

/// `(1 + tanh(u)) / 2` is the sigmoid of `2 * u`.
template <class T>
Activated<T> nearly_normal_distribution(const Val<T>& given) {
  constexpr f64 linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr f64 cubic = 0.044715 * linear;
  const Val<T> x = clamp(given, -far, far);
  const Val<T> square = x * x;
  const Activated<T> outer = logistic<T>(x * (square * cubic + linear));
  return {outer.value, outer.derivative * (square * (3 * cubic) + linear)};
}

/// `tanh(softplus(x))`, which is rational in `exp(x)`.
template <class T>
Activated<T> mish_factor(const Val<T>& x) {
  const Val<T> power = exp(select(x > 40, 40, x));
  const Val<T> excess = power * (power + 2);
  const Val<T> inverse = fast::recip(excess + 2);
  return {excess * inverse, 4 * (power * inverse) * ((power + 1) * inverse)};
}

template <class T>
Activated<T> ramp(const Val<T>& x) {
  return {clamp(x + 3, 0, 6) * (1.0 / 6), unless_nan<T>(x, select(abs(x) < 3, Val<T>(1.0 / 6), 0))};
}

template <class T>
std::vector<AnyVal> apply(Activation activation, layers::Use use, std::span<const AnyVal> arguments) {
  const auto at = [&](usize i) { return arguments[i].to<T>(); };
  const auto [value, derivative] = activate_with_derivative<T>(activation, at(1), at(0));
  switch (use) {
    case layers::Use::forward: return {value};
    case layers::Use::backward: return {derivative * at(2)};
    case layers::Use::gated: return {value * at(2)};
    case layers::Use::gated_backward: return {derivative * at(2) * at(3), value * at(3)};
    default: return {select(at(1) > 0, 0, at(1) * at(2))};
  }
}

}  // namespace

template <std::floating_point T>
Activated<T> activate_with_derivative(Activation activation, const Val<T>& x,
                                      const std::type_identity_t<Val<T>>& parameter) {
  const Val<T> one = 1;
  const Val<T> rectified = select(x < 0, 0, x);
  switch (activation) {
    case Activation::relu: return {rectified, select(x > 0, one, rectified)};
    case Activation::relu6: return {clamp(x, 0, 6), unless_nan<T>(x, select((x > 0) & (x < 6), one, 0))};
    case Activation::squared_relu: return {rectified * rectified, 2 * rectified};
    case Activation::leaky_relu:
      return {select(x > 0, x, x * parameter), unless_nan<T>(x, select(x > 0, 1, parameter))};
    case Activation::elu: return exponential_unit(x, parameter, one);
    case Activation::celu: return exponential_unit<T>(x, parameter, 1 / parameter);
    case Activation::selu: return exponential_unit<T>(x, 1.6732632423543772848, one, 1.0507009873554804934);
    case Activation::gelu: return scaled_by(x, normal_distribution(x));
    case Activation::gelu_tanh: return scaled_by(x, nearly_normal_distribution(x));
    case Activation::silu: return scaled_by(x, logistic(x));
    case Activation::mish: return scaled_by(x, mish_factor(x));
    case Activation::sigmoid: return logistic(x);
    case Activation::log_sigmoid: {
      const Activated<T> mirrored = soft_rectifier<T>(-x);
      return {-mirrored.value, mirrored.derivative};
    }
    case Activation::hard_sigmoid: return ramp(x);
    case Activation::hard_swish: return scaled_by(x, ramp(x));
    case Activation::tanh: return {tanh(x), 4 * logistic<T>(2 * x).derivative};
    case Activation::softplus: {
      const Val<T> scaled = x * parameter;
      const Activated<T> steep = soft_rectifier(scaled);
      return {select(scaled > far, x, steep.value * (1 / parameter)), steep.derivative};
    }
    case Activation::softsign: {
      const Val<T> inverse = 1 / (1 + abs(x));
      return {x * inverse, inverse * inverse};
    }
  }
  refuse("activate", format("there is no activation {}", static_cast<int>(activation)));
}

template Activated<f32> activate_with_derivative(Activation, const Val<f32>&, const Val<f32>&);
template Activated<f64> activate_with_derivative(Activation, const Val<f64>&, const Val<f64>&);

const TracedFunction& layers::activation_function(Activation activation, Use use, DType dtype) {
  static std::mutex mutex;
  static std::map<std::tuple<Activation, Use, DType>, TracedFunction> functions;
  const DType real = arithmetic_of(dtype);
  const std::vector parameters(use == Use::forward ? 2 : (use == Use::gated_backward ? 4 : 3), real);
  const TracedFunction::ScalarBody body = [&](std::span<const AnyVal> arguments) {
    return (real == DType::f64 ? apply<f64> : apply<f32>)(activation, use, arguments);
  };
  const std::scoped_lock lock(mutex);
  return functions.try_emplace({activation, use, real}, "activation", parameters, body).first->second;
}

}  // namespace ruda::dnn
