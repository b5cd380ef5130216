#include <ruda/tensor/nn/activation.hpp>

#include <ruda/tensor/math.hpp>

#include "autodiff/step.hpp"
#include "ops/elementwise.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

/// In the order of `Activation`.
constexpr std::array names{"relu",        "relu6",        "squared_relu", "leaky_relu", "elu",      "celu",
                           "selu",        "gelu",         "gelu_tanh",    "silu",       "mish",     "sigmoid",
                           "log_sigmoid", "hard_sigmoid", "hard_swish",   "tanh",       "softplus", "softsign"};
static_assert(names.size() == static_cast<usize>(Activation::softsign) + 1);

/// The value and the derivative at the first operand. Any parameter is the last.
std::pair<AnyVal, AnyVal> curve(Activation activation, Items x) {
  const auto in = [&]<class T>(T) -> std::pair<AnyVal, AnyVal> {
    const Val<T> parameter = dnn::default_parameter(activation) ? x.back().to<T>() : Val<T>(0);
    const dnn::Activated<T> at = dnn::activate_with_derivative<T>(activation, x[0].to<T>(), parameter);
    return {at.value, at.derivative};
  };
  return x[0].type() == DType::f64 ? in(f64{}) : in(f32{});
}

/// Only the slope of a leaky ReLU can be a tensor.
Formula plain_formula(Activation activation, const std::string& name) {
  const auto pullback = [=](Items x, const AnyItem& g, usize i) -> AnyItem {
    if (i == 0) return real(g) * curve(activation, x).second;
    return select(real(x[0]) > 0, constant(real(g).dtype(), 0), real(g) * real(x[0]));
  };
  return {name, [=](Items x) -> AnyItem { return curve(activation, x).first; }, pullback};
}

Formula gated_formula(Activation activation, const std::string& name) {
  const auto pullback = [=](Items x, const AnyItem& g, usize i) -> AnyItem {
    const auto [value, derivative] = curve(activation, x);
    return real(g) * (i == 0 ? derivative * real(x[1]) : value);
  };
  return {"gated_" + name, [=](Items x) -> AnyItem { return curve(activation, x).first * real(x[1]); }, pullback};
}

const Formula& formula_of(Activation activation, bool is_gated) {
  static const auto& formulas = *[] {
    auto* all = new std::vector<std::array<Formula, 2>>;
    for (usize i = 0; i < names.size(); ++i) {
      const auto each = static_cast<Activation>(i);
      all->push_back({plain_formula(each, names[i]), gated_formula(each, names[i])});
    }
    return all;
  }();
  const auto index = static_cast<usize>(activation);
  if (index >= names.size()) refuse("activate", format("there is no activation {}", index));
  return formulas[index][is_gated ? 1 : 0];
}

template <class... Tensors>
Tensor activated(const ActivationOptions& options, Tensors&... x) {
  const Formula& formula = formula_of(options.activation, sizeof...(x) == 2);
  const f64 parameter = ruda::detail::checked_parameter(formula.name, options);
  return dnn::default_parameter(options.activation) ? apply_to(formula, on_floats, x..., parameter)
                                                    : apply_to(formula, on_floats, x...);
}

}  // namespace

Tensor activate(Tensor x, const ActivationOptions& options) {
  if (options.activation != Activation::relu || !needs_gradient({x})) return activated(options, x);
  // The next op saves the result too, so the operand need never be stored.
  Tensor detached = x.detach();
  const Tensor result = activated(options, detached);
  return with_gradient("relu", result, {x}, {result}, [](const Backward& backward) {
    return std::vector{where(backward.saved[0] <= 0, 0, backward.gradient())};
  });
}

#define RUDA_ACTIVATION(name) \
  Tensor name(Tensor x) { return activate(std::move(x), Activation::name); }
RUDA_ACTIVATION(relu)
RUDA_ACTIVATION(relu6)
RUDA_ACTIVATION(squared_relu)
RUDA_ACTIVATION(selu)
RUDA_ACTIVATION(gelu)
RUDA_ACTIVATION(gelu_tanh)
RUDA_ACTIVATION(silu)
RUDA_ACTIVATION(mish)
RUDA_ACTIVATION(log_sigmoid)
RUDA_ACTIVATION(hard_sigmoid)
RUDA_ACTIVATION(hard_swish)
RUDA_ACTIVATION(softsign)
#undef RUDA_ACTIVATION

Tensor leaky_relu(Tensor x, f64 slope) { return activate(std::move(x), {Activation::leaky_relu, slope}); }
Tensor elu(Tensor x, f64 alpha) { return activate(std::move(x), {Activation::elu, alpha}); }
Tensor celu(Tensor x, f64 alpha) { return activate(std::move(x), {Activation::celu, alpha}); }
Tensor softplus(Tensor x, f64 beta) { return activate(std::move(x), {Activation::softplus, beta}); }

Tensor prelu(Tensor x, const Tensor& slopes) {
  static const Formula& formula = lasting(plain_formula(Activation::leaky_relu, "prelu"));
  std::vector<usize> shape(x.rank(), 1);
  if (slopes.element_count() != 1 && x.rank() >= 2) shape[1] = x.shape()[1];
  if (slopes.rank() > 1 || slopes.element_count() != Shape(shape).element_count()) {
    refuse("prelu", format("slopes is {}, but must be one number, or a vector with one for each channel of {}",
                           describe(slopes), describe(x)));
  }
  const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::f32;
  Tensor spread = slopes.reshape(Shape(shape));
  return apply_to(formula, on_floats, x, spread).to(dtype);
}

Tensor gated_unit(Tensor gate, Tensor x, const ActivationOptions& options) { return activated(options, gate, x); }

Tensor glu(const Tensor& x, int axis, const ActivationOptions& options) {
  const usize extent = x.shape()[axis_in("glu", x, axis)];
  if (extent % 2 != 0) refuse("glu", format("axis {} of {} has no two equal halves", axis, describe(x)));
  return gated_unit(x.slice(axis, extent / 2, extent), x.slice(axis, 0, extent / 2), options);
}

}  // namespace ruda::nn
