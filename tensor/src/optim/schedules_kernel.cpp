#include <ruda/optim/schedules.hpp>

#include <numbers>

#include <ruda/dsl/function.hpp>
#include <ruda/tensor/math.hpp>

#include "common/checks.hpp"
#include "optim/power.hpp"

namespace ruda::optim {

using common::format;
using common::refuse;

namespace {

void require_factor(std::string_view op, f64 factor) {
  if (!(factor >= 0) || std::isinf(factor)) refuse(op, format("{} cannot be the factor of a rate", factor));
}

/// `(1 + cos(pi * share)) / 2` for a share from 0 to 1, by a series, since `cos` would need libdevice.
Val<f64> half_cosine(Val<f64> share) {
  const Val<f64> angle = share * (std::numbers::pi / 2);
  Var<f64> cosine = 1.0;
  for (int degree = 22; degree > 0; degree -= 2) cosine = 1 - cosine * angle * angle / (degree * (degree - 1));
  return cosine * cosine;
}

}  // namespace

Schedule warm_up(usize steps, Schedule then) {
  return [steps, then = std::move(then)](const Tensor& taken) {
    const Tensor rising = (taken + 1) / steps;
    return then ? where(taken < steps, rising, then(taken - steps)) : minimum(rising, 1);
  };
}

Schedule cosine_decay(usize steps, f64 last) {
  if (steps == 0) refuse("cosine_decay", "it needs at least one step");
  require_factor("cosine_decay", last);
  return [=](const Tensor& taken) {
    static const TracedFunction curve("half_cosine", [](Val<f64> share) { return half_cosine(share); });
    return last + (1 - last) * elementwise(curve, {minimum(taken / steps, 1)});
  };
}

Schedule step_decay(usize period, f64 factor) {
  if (period == 0) refuse("step_decay", "its period needs at least one step");
  require_factor("step_decay", factor);
  return [=](const Tensor& taken) {
    static const TracedFunction raised("power", [](Val<f64> base, Val<i64> times) { return power(base, times); });
    return elementwise(raised, {factor, floor(taken / period)});
  };
}

}  // namespace ruda::optim
