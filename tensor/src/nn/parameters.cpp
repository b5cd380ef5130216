// Making, initialising and listing parameters.
#include <ruda/nn/init.hpp>
#include <ruda/nn/module.hpp>

#include "core/state.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

Tensor as_parameter(const Tensor& values) { return values.evaluate().set_requires_grad(); }

void overwrite(const Tensor& x, const Tensor& values) {
  const NoGrad no_history;
  x.copy_from(values);
}

/// How many inputs each output has, and the reverse.
std::pair<f64, f64> fans_of(std::string_view op, const Tensor& x) {
  if (x.rank() < 2) refuse(op, format("{} has no axes for the outputs and the inputs", describe(x)));
  if (x.element_count() == 0) return {1, 1};
  const auto count = static_cast<f64>(x.element_count());
  return {count / static_cast<f64>(x.shape()[0]), count / static_cast<f64>(x.shape()[1])};
}

f64 xavier_deviation(std::string_view op, const Tensor& x, f64 gain) {
  const auto [in, out] = fans_of(op, x);
  return gain * std::sqrt(2 / (in + out));
}

f64 kaiming_deviation(std::string_view op, const Tensor& x, const init::KaimingOptions& options) {
  const auto [in, out] = fans_of(op, x);
  return options.gain / std::sqrt(options.uses_fan_out ? out : in);
}

void spread_evenly(const Tensor& x, f64 deviation, const Generator& generator) {
  init::uniform(x, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation, generator);
}

}  // namespace

Tensor Factory::full(const Shape& shape, f64 value) const {
  return as_parameter(Tensor::full(client, shape, value, dtype));
}

Tensor Factory::uniform(const Shape& shape, f64 low, f64 high) const {
  return as_parameter(generator.uniform(client, shape, low, high, dtype));
}

Tensor Factory::normal(const Shape& shape, f64 mean, f64 deviation) const {
  return as_parameter(generator.normal(client, shape, mean, deviation, dtype));
}

NamedTensors detail::distinct(const NamedTensors& tensors) {
  NamedTensors kept;
  std::set<const State*> seen;
  for (const NamedTensor& named : tensors) {
    if (named.tensor.is_defined() && seen.insert(&state_of(named.tensor)).second) kept.push_back(named);
  }
  return kept;
}

void init::constant(const Tensor& x, f64 value) { overwrite(x, Tensor::full(x.client(), {}, value, x.dtype())); }

void init::uniform(const Tensor& x, f64 low, f64 high, const Generator& generator) {
  overwrite(x, generator.uniform(x.client(), x.shape(), low, high, x.dtype()));
}

void init::normal(const Tensor& x, f64 mean, f64 deviation, const Generator& generator) {
  overwrite(x, generator.normal(x.client(), x.shape(), mean, deviation, x.dtype()));
}

void init::xavier_uniform(const Tensor& x, f64 gain, const Generator& generator) {
  spread_evenly(x, xavier_deviation("xavier_uniform", x, gain), generator);
}

void init::xavier_normal(const Tensor& x, f64 gain, const Generator& generator) {
  normal(x, 0, xavier_deviation("xavier_normal", x, gain), generator);
}

void init::kaiming_uniform(const Tensor& x, const KaimingOptions& options) {
  spread_evenly(x, kaiming_deviation("kaiming_uniform", x, options), options.generator);
}

void init::kaiming_normal(const Tensor& x, const KaimingOptions& options) {
  normal(x, 0, kaiming_deviation("kaiming_normal", x, options), options.generator);
}

}  // namespace ruda::nn
