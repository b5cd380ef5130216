#pragma once

#include <concepts>
#include <optional>

#include <ruda/dsl/val.hpp>

// Activations on traced values, for kernels, maps and epilogues. The ops of activation.hpp run exactly these. Each
// keeps a NaN. At a corner, a derivative is PyTorch's.
namespace ruda::dnn {

enum class Activation : u8 {
  relu,
  relu6,
  squared_relu,
  leaky_relu,  ///< Its parameter is the slope below zero, by default 0.01.
  elu,         ///< Its parameter is alpha, by default 1.
  celu,        ///< Likewise.
  selu,
  gelu,
  gelu_tanh,  ///< GELU by its tanh approximation.
  silu,
  mish,
  sigmoid,
  log_sigmoid,
  hard_sigmoid,
  hard_swish,
  tanh,
  softplus,  ///< Its parameter is beta, by default 1.
  softsign,
};

/// The default of its parameter, if it has one.
constexpr std::optional<f64> default_parameter(Activation activation) {
  using enum Activation;
  if (activation == leaky_relu) return 0.01;
  return activation == elu || activation == celu || activation == softplus ? std::optional(1.0) : std::nullopt;
}

template <std::floating_point T>
struct Activated {
  Val<T> value;
  Val<T> derivative;
};

/// For `f32` and `f64`. Whichever half is not used costs nothing.
template <std::floating_point T>
Activated<T> activate_with_derivative(Activation activation, const Val<T>& x,
                                      const std::type_identity_t<Val<T>>& parameter);

template <std::floating_point T>
Activated<T> activate_with_derivative(Activation activation, const Val<T>& x) {
  return activate_with_derivative<T>(activation, x, static_cast<T>(default_parameter(activation).value_or(0)));
}

// `gelu(x)` and `gelu_derivative(x)`, `elu(x)` or `elu(x, alpha)`, and so on. `tanh` is the DSL's own.
#define RUDA_ACTIVATION(name)                                                              \
  template <std::floating_point T, class... Parameter>                                     \
    requires(sizeof...(Parameter) == 0 || default_parameter(Activation::name).has_value()) \
  Val<T> name(const Val<T>& x, const Parameter&... parameter) {                            \
    return activate_with_derivative<T>(Activation::name, x, parameter...).value;           \
  }                                                                                        \
  template <std::floating_point T, class... Parameter>                                     \
    requires(sizeof...(Parameter) == 0 || default_parameter(Activation::name).has_value()) \
  Val<T> name##_derivative(const Val<T>& x, const Parameter&... parameter) {               \
    return activate_with_derivative<T>(Activation::name, x, parameter...).derivative;      \
  }
RUDA_ACTIVATION(relu)
RUDA_ACTIVATION(relu6)
RUDA_ACTIVATION(squared_relu)
RUDA_ACTIVATION(leaky_relu)
RUDA_ACTIVATION(elu)
RUDA_ACTIVATION(celu)
RUDA_ACTIVATION(selu)
RUDA_ACTIVATION(gelu)
RUDA_ACTIVATION(gelu_tanh)
RUDA_ACTIVATION(silu)
RUDA_ACTIVATION(mish)
RUDA_ACTIVATION(sigmoid)
RUDA_ACTIVATION(log_sigmoid)
RUDA_ACTIVATION(hard_sigmoid)
RUDA_ACTIVATION(hard_swish)
RUDA_ACTIVATION(softplus)
RUDA_ACTIVATION(softsign)
#undef RUDA_ACTIVATION

}  // namespace ruda::dnn
