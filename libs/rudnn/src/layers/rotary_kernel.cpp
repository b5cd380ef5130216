#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "layers/rotary.hpp"

namespace ruda::dnn::layers {
namespace {

/// By squaring, since `pow` on `f64` would need libdevice.
Val<f64> power_of(const Val<f64>& ratio, const Val<u32>& exponent, u32 end) {
  Var<f64> power = 1;
  Var<f64> square = ratio;
  for (u32 bit = 1; bit < end; bit *= 2) {
    power *= select((exponent & bit) != 0, square, 1);
    square *= square;
  }
  return power;
}

template <class T>
void trace_rotation(Parameters& parameters, const Rotation& form) {
  const AnyView x = parameters.input(form.dtype, "x");
  const AnyView out = parameters.output(form.dtype, "out");
  const Val<f64> ratio = parameters.value<f64>("ratio");
  const Val<f64> direction = parameters.value<f64>("direction");
  const Val<i64> offset = parameters.value<i64>("offset");
  const Val<i64> step = parameters.value<i64>("step");
  std::optional<AnyView> frequencies;
  std::optional<AnyView> positions;
  if (form.frequency_dtype) frequencies = parameters.input(*form.frequency_dtype, "frequencies");
  if (form.position_dtype) positions = parameters.input(*form.position_dtype, "positions");

  const u32 runs = form.pairs / form.run;
  const Val<usize> first_pair = ABSOLUTE_POS % runs * form.run;
  const Val<usize> shares = x.shape(1) / form.heads;
  const Val<usize> first_head = ABSOLUTE_POS / runs % shares * form.heads;
  const Val<usize> row = ABSOLUTE_POS / runs / shares % x.shape(2);
  const Val<usize> batch = ABSOLUTE_POS / runs / shares / x.shape(2);
  follow_previous_launch();
  if_(batch >= x.shape(0), [&] { return_(); });

  // Element `i` of this unit is in a run of first elements and then one of second ones, or in one of both.
  const auto column = [&](u32 i) {
    return form.interleaved ? first_pair * 2 + i : first_pair + (i / form.run * form.pairs + i % form.run);
  };
  std::vector<std::vector<Val<T>>> heads(form.heads);
  for (u32 head = 0; head < form.heads; ++head) {
    for (u32 i = 0; i < 2 * form.run; ++i)
      heads[head].push_back(x.load({batch, first_head + head, row, column(i)}).template to<T>());
  }

  Var<i64> position = offset + step * cast<i64>(row);
  if (positions) position += positions->load({batch, row}).to<i64>();
  const Val<f64> turns_per_frequency = cast<f64>(position) * direction * (std::numbers::inv_pi / 2);
  Var<f64> frequency = power_of(ratio, cast<u32>(first_pair), form.pairs);
  std::vector<std::pair<Val<T>, Val<T>>> angles;
  for (u32 pair = 0; pair < form.run; ++pair, frequency *= ratio) {
    if (frequencies) frequency = frequencies->load({first_pair + pair}).to<f64>();
    const Val<f64> turns = turns_per_frequency * frequency;
    const Val<T> angle = cast<T>(turns - rint(turns)) * (2 * std::numbers::pi);
    angles.emplace_back(fast::cos(angle), fast::sin(angle));
  }

  for (u32 head = 0; head < form.heads; ++head) {
    for (u32 i = 0; i < 2 * form.run; ++i) {
      const u32 distance = form.interleaved ? 1 : form.run;
      const auto& [cosine, sine] = angles[form.interleaved ? i / 2 : i % form.run];
      const Val<T> across = heads[head][i ^ distance] * ((i & distance) == 0 ? -sine : sine);
      out.store({batch, first_head + head, row, column(i)}, heads[head][i] * cosine + across);
    }
  }
}

}  // namespace

const Program& rotary_kernel(const Rotation& rotation) {
  static library::Kernels<Rotation> kernels;
  return kernels.get(rotation, [&] {
    return trace_program("dnn.rotary_embedding", {.max_units = rotary_units}, [&](Parameters& parameters) {
      (rotation.dtype == DType::f64 ? trace_rotation<f64> : trace_rotation<f32>)(parameters, rotation);
    });
  });
}

}  // namespace ruda::dnn::layers
