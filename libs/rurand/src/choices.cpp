#include <ruda/rurand/choices.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/reduce.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/ruprim/search.hpp>
#include <ruda/ruprim/sort.hpp>
#include <ruda/rurand/distributions.hpp>

#include "choosing.hpp"

namespace ruda::prng {
namespace {

bool holds(const DeviceTensor& out, usize index) {
  return is_integer(out.dtype()) && ruda::detail::WideInteger(index).fits(out.dtype());
}

bool has_row_for_each(const DeviceTensor& weights, const DeviceTensor& out) {
  if (weights.rank() != out.rank()) return weights.rank() == 1;
  for (usize axis = 0; axis + 1 < out.rank(); ++axis) {
    if (weights.shape()[axis] != out.shape()[axis]) return false;
  }
  return out.rank() != 0;
}

}  // namespace

// The weights become integers, whose sums are the same in any order and so on any device.
State categorical(const ComputeClient& client, const State& state, const DeviceTensor& out, const DeviceTensor& weights,
                  const CategoricalOptions& options) {
  constexpr std::string_view op = "categorical";
  require_destination(client, op, state, out);
  require_floats(op, "weights", weights);
  require_on(client, op, "weights", weights);
  if (!has_row_for_each(weights, out)) {
    refuse(op, format("weights, {}, must be a vector, or have a row for each row of out, {}", to_string(weights),
                      to_string(out)));
  }
  const usize count = weights.shape()[-1];
  if (!holds(out, count)) refuse(op, format("out, {}, must hold integers up to {}", to_string(out), count));
  if (out.element_count() == 0) return state;
  if (count == 0) refuse(op, format("weights, {}, have nothing to choose from", to_string(weights)));

  // A total below 2^60 is seldom drawn twice.
  const f64 scale = std::ldexp(1.0, 60 - static_cast<int>(std::bit_width(count)));
  const DeviceTensor ends = client.empty_tensor(weights.shape(), DType::u64);
  prim::map_into(client, weight_to_steps(weights.dtype() == DType::f64, options.logits),
                 {weights, prim::max(client, weights, -1, {.keep_axes = true}), scale, prim::Position{-1}}, {ends});
  prim::inclusive_scan_into(client, ends, ends);

  const DeviceTensor totals = weights.rank() == 1 ? ends.select(0, count - 1) : ends.slice(-1, count - 1, count);
  const auto base = [&](usize part) { return state.base ? prim::Input(state.base->select(0, part)) : u64{0}; };
  const DeviceTensor draws = client.empty_tensor(out.shape(), DType::u64);
  prim::map_into(client, draw_below(), {prim::Position{}, totals, state.seed, state.offset, base(0), base(1)}, {draws});
  prim::search_sorted_into(client, ends, draws, out, {.right = true});
  return {state.seed, state.offset + divide_up(out.element_count(), 2), state.base};
}

// Sorts by random keys and shuffles the ties. So the keys need only about as many values as there are elements.
State permutation(const ComputeClient& client, const State& state, const DeviceTensor& out) {
  constexpr std::string_view op = "permutation";
  require_destination(client, op, state, out);
  if (out.rank() == 0) refuse(op, format("out, {}, must have an axis", to_string(out)));
  const usize length = out.shape()[-1];
  const usize last = std::max<usize>(length, 1) - 1;
  if (size_of(out.dtype()) < 4 || !holds(out, last))
    refuse(op, format("out, {}, must hold integers of 32 or 64 bits up to {}", to_string(out), last));
  if (out.element_count() == 0) return state;

  const auto key_bits = static_cast<u32>(8 * std::min<usize>(divide_up(std::bit_width(last), 8), sizeof(u32)));
  const DeviceTensor keys = client.empty_tensor(out.shape(), DType::u32);
  const DeviceTensor order = out.is_contiguous() ? out : client.empty_tensor(out.shape(), out.dtype());
  const State ties = bits(client, state, keys);
  prim::sort_with_indices_into(client, keys, keys, order, {.end_bit = key_bits});

  const auto mask = static_cast<u32>((u64{1} << key_bits) - 1);
  std::vector<Argument> arguments{keys, order, length, mask, ties.seed, ties.offset};
  if (state.base) arguments.emplace_back(*state.base);
  library::launch(client, shuffle_ties_kernel(out.dtype(), state.base.has_value()), Grid::cover(out.element_count()),
                  arguments);
  if (!out.is_contiguous()) prim::copy(client, order, out);
  return {state.seed, ties.offset + divide_up(out.element_count(), 4), state.base};
}

}  // namespace ruda::prng
