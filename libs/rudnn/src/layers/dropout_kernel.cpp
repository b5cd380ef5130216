#include <ruda/dsl/dsl.hpp>
#include <ruda/rurand/philox.hpp>

#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "layers/dropout.hpp"

namespace ruda::dnn::layers {
namespace {

/// A product, so that a NaN is not hidden by being dropped.
template <class T>
Val<T> masked(const Val<T>& x, const Val<bool>& is_kept, const Val<T>& scale) {
  return x * select(is_kept, scale, 0);
}

template <class T>
void trace_dropout(Parameters& parameters, DType dtype, bool has_base) {
  const AnyView x = parameters.input(dtype, "x");
  const AnyView out = parameters.output(dtype, "out");
  const Val<f32> chance = parameters.value<f32>("chance");
  const AnyVal scale = parameters.value(DType::f64, "scale");
  const Val<u64> given_seed = parameters.value<u64>("seed");
  const Val<u64> given_offset = parameters.value<u64>("offset");
  const std::optional<AnyView> base = has_base ? std::optional(parameters.input(DType::u64, "base")) : std::nullopt;
  follow_previous_launch();

  const Val<u64> seed = base ? Val<u64>(given_seed + base->load({0}).to<u64>()) : given_seed;
  const Val<u64> offset = base ? Val<u64>(given_offset + base->load({1}).to<u64>()) : given_offset;
  const Val<usize> first = ABSOLUTE_POS * dropout_run;
  std::vector<Val<bool>> kept;
  for (u32 block = 0; block < dropout_run / 4; ++block) {
    const auto draws = prng::to_bernoulli(prng::random_block(seed, offset + first / 4 + block), chance);
    for (u32 lane = 0; lane < 4; ++lane) kept.push_back(draws[lane]);
  }
  const auto result = [&](u32 i) { return masked(x.load({first + i}).to<T>(), kept[i], scale.to<T>()); };
  if_(first + dropout_run <= x.shape(0), [&] {
    std::vector<Val<T>> results;
    for (u32 i = 0; i < dropout_run; ++i) results.push_back(result(i));
    for (u32 i = 0; i < dropout_run; ++i) out.store({first + i}, results[i]);
  }).else_([&] {
    for (u32 i = 0; i + 1 < dropout_run; ++i) if_(first + i < x.shape(0), [&] { out.store({first + i}, result(i)); });
  });
}

}  // namespace

const Program& dropout_kernel(DType dtype, bool has_base) {
  static library::Kernels<std::pair<DType, bool>> kernels;
  return kernels.get({dtype, has_base}, [&] {
    return trace_program("dnn.dropout", {.max_units = dropout_units}, [&](Parameters& parameters) {
      (dtype == DType::f64 ? trace_dropout<f64> : trace_dropout<f32>)(parameters, dtype, has_base);
    });
  });
}

const TracedFunction& masking(DType dtype) {
  static const TracedFunction narrow(masked<f32>);
  static const TracedFunction wide(masked<f64>);
  return dtype == DType::f64 ? wide : narrow;
}

}  // namespace ruda::dnn::layers
