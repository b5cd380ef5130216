#include <ruda/rurand/distributions.hpp>

#include <algorithm>
#include <cmath>

#include "fill.hpp"

namespace ruda::prng {
namespace {

using ruda::detail::WideInteger;

/// Joins the axes that are evenly spaced in all of `tensors`, which have one shape. The elements keep their order.
void join_axes(std::span<DeviceTensor> tensors) {
  const Shape shape = tensors[0].shape();
  std::vector<usize> joined{1};
  for (usize axis = 0, last = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const DeviceTensor& tensor) {
      return tensor.strides()[last] == tensor.strides()[axis] * static_cast<i64>(shape[axis]);
    };
    if (joined.back() > 1 && !std::ranges::all_of(tensors, continues)) joined.push_back(1);
    joined.back() *= shape[axis];
    last = axis;
  }
  for (DeviceTensor& tensor : tensors) tensor = tensor.reshape(Shape(joined));
}

/// `tensors` are the output and then any probabilities.
State draw(const ComputeClient& client, std::string_view op, const State& state, Fill fill,
           std::vector<DeviceTensor> tensors, std::initializer_list<Argument> parameters) {
  require_destination(client, op, state, tensors[0]);
  const usize blocks = divide_up(tensors[0].element_count(), fill.lanes());
  if (blocks == 0) return state;

  join_axes(tensors);
  fill.rank = tensors[0].rank();
  fill.has_base = state.base.has_value();
  std::vector<Argument> arguments{tensors[0], state.seed, state.offset};
  if (state.base) arguments.emplace_back(*state.base);
  arguments.insert(arguments.end(), tensors.begin() + 1, tensors.end());
  arguments.insert(arguments.end(), parameters);
  const Grid grid{.groups = divide_up(blocks, fill_units * fill.blocks_per_unit()), .units = fill_units};
  library::launch(client, fill_kernel(fill), grid, arguments);
  return {state.seed, state.offset + blocks, state.base};
}

void require_state(const ComputeClient& client, std::string_view op, const State& state) {
  if (!state.base) return;
  require_on(client, op, "the base", *state.base);
  if (state.base->dtype() != DType::u64 || state.base->shape() != Shape{2})
    refuse(op, format("the base is {}, but must be u64[2]: a seed and an offset", to_string(*state.base)));
}

void require_flags(const DeviceTensor& out) {
  if (out.dtype() != DType::boolean && !is_integer(out.dtype()) && !is_float(out.dtype()))
    refuse("bernoulli", format("out, {}, must hold bools, integers or floats", to_string(out)));
}

f64 rounded(DType dtype, f64 x) {
  switch (dtype) {
    case DType::f16: return static_cast<f32>(f16(x));
    case DType::bf16: return static_cast<f32>(bf16(x));
    case DType::f32: return static_cast<f32>(x);
    default: return x;
  }
}

std::string to_string(WideInteger x) {
  return x.negative ? std::to_string(static_cast<i64>(x.bits)) : std::to_string(x.bits);
}

}  // namespace

void require_floats(std::string_view op, std::string_view name, const DeviceTensor& tensor) {
  if (!is_float(tensor.dtype())) refuse(op, format("{}, {}, must hold f16, bf16, f32 or f64", name, to_string(tensor)));
}

void require_destination(const ComputeClient& client, std::string_view op, const State& state,
                         const DeviceTensor& out) {
  require_state(client, op, state);
  require_output(client, op, "out", out);
  if (state.base) require_apart(op, "out", out, "the base", *state.base);
}

State advance(const ComputeClient& client, const State& state) {
  require_state(client, "advance", state);
  if (!state.base) refuse("advance", "the state has no base in device memory");
  require_output(client, "advance", "the base", *state.base);
  library::launch(client, advance_kernel(), {}, std::array<Argument, 2>{*state.base, state.offset});
  return {state.seed, 0, state.base};
}

State bits(const ComputeClient& client, const State& state, const DeviceTensor& out) {
  if (!is_integer(out.dtype()) || size_of(out.dtype()) < 4)
    refuse("bits", format("out, {}, must hold integers of 32 or 64 bits", to_string(out)));
  return draw(client, "bits", state, {Distribution::bits, out.dtype(), size_of(out.dtype()) == 8}, {out}, {});
}

State uniform(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 low, f64 high) {
  require_floats("uniform", "out", out);
  const bool is_wide = out.dtype() == DType::f64;
  if (low > high) refuse("uniform", format("low, {}, is above high, {}", low, high));
  const f64 width = rounded(out.dtype(), high) - rounded(out.dtype(), low);
  if (!std::isfinite(rounded(is_wide ? DType::f64 : DType::f32, width)))
    refuse("uniform", format("the range from {} to {} is not finite in {}", low, high, name_of(out.dtype())));
  return draw(client, "uniform", state, {Distribution::uniform, out.dtype(), is_wide}, {out}, {low, high});
}

State normal(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 mean, f64 deviation) {
  require_floats("normal", "out", out);
  if (deviation < 0) refuse("normal", format("the deviation, {}, is negative", deviation));
  if (!std::isfinite(rounded(out.dtype(), mean)) || !std::isfinite(rounded(out.dtype(), deviation))) {
    refuse("normal",
           format("the mean, {}, and the deviation, {}, must be finite in {}", mean, deviation, name_of(out.dtype())));
  }
  const Fill fill{Distribution::normal, out.dtype(), out.dtype() == DType::f64};
  return draw(client, "normal", state, fill, {out}, {mean, deviation});
}

State bernoulli(const ComputeClient& client, const State& state, const DeviceTensor& out, f64 probability) {
  require_flags(out);
  if (std::isnan(probability) || probability < 0 || probability > 1)
    refuse("bernoulli", format("the probability is {}, but must be from 0 to 1", probability));
  const auto steps = static_cast<f32>(std::ceil(probability * 0x1p24));
  return draw(client, "bernoulli", state, {Distribution::bernoulli, out.dtype()}, {out}, {steps * 0x1p-24F});
}

State bernoulli(const ComputeClient& client, const State& state, const DeviceTensor& out,
                const DeviceTensor& probabilities) {
  require_flags(out);
  require_floats("bernoulli", "probabilities", probabilities);
  require_on(client, "bernoulli", "probabilities", probabilities);
  std::vector tensors{out};
  try {
    tensors.push_back(probabilities.expand(out.shape()));
  } catch (const ArgumentError&) {
    refuse("bernoulli",
           format("probabilities, {}, do not broadcast to out, {}", to_string(probabilities), to_string(out)));
  }
  if (!library::is_same_view(out, tensors[1])) require_apart("bernoulli", "out", out, "probabilities", probabilities);
  return draw(client, "bernoulli", state, {Distribution::bernoulli_each, out.dtype(), false, probabilities.dtype()},
              std::move(tensors), {});
}

State integers(const ComputeClient& client, const State& state, const DeviceTensor& out, WideInteger low,
               WideInteger high) {
  if (!is_integer(out.dtype())) refuse("integers", format("out, {}, must hold integers", to_string(out)));
  if (low.negative == high.negative ? low.bits >= high.bits : high.negative)
    refuse("integers", format("low, {}, must be below high, {}", to_string(low), to_string(high)));
  WideInteger last = high;
  last.negative |= last.bits-- == 0;
  if (!low.fits(out.dtype()) || !last.fits(out.dtype())) {
    refuse("integers",
           format("out, {}, cannot hold all from {} to {}", to_string(out), to_string(low), to_string(last)));
  }
  const u64 count = high.bits - low.bits;
  if (count == 0) refuse("integers", "the range has all 2^64 integers; use bits");
  return draw(client, "integers", state, {Distribution::integers, out.dtype(), count >> 32 != 0}, {out},
              {low.bits, count});
}

}  // namespace ruda::prng
