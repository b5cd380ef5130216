#pragma once

#include <numbers>

#include <ruda/tensor/random.hpp>

// Initialisers, as in `torch.nn.init`. They overwrite a tensor with no history, also if it is a parameter.
namespace ruda::nn::init {

void constant(const Tensor& x, f64 value);
void uniform(const Tensor& x, f64 low = 0, f64 high = 1, const Generator& generator = default_generator());
void normal(const Tensor& x, f64 mean = 0, f64 deviation = 1, const Generator& generator = default_generator());

// For these, `x` is `[outputs, inputs, taps...]`.

/// The deviation is `gain` over the root of the mean of the fan-in and the fan-out.
void xavier_uniform(const Tensor& x, f64 gain = 1, const Generator& generator = default_generator());
void xavier_normal(const Tensor& x, f64 gain = 1, const Generator& generator = default_generator());

struct KaimingOptions {
  /// By default that of a ReLU.
  f64 gain = std::numbers::sqrt2;
  bool uses_fan_out = false;
  Generator generator = default_generator();
};

/// The deviation is the gain over the root of the fan-in.
void kaiming_uniform(const Tensor& x, const KaimingOptions& options = {});
void kaiming_normal(const Tensor& x, const KaimingOptions& options = {});

}  // namespace ruda::nn::init
