#include "convolution/direct.hpp"

#include <ruda/dsl/position.hpp>

#include "common/arithmetic.hpp"
#include "convolution/launch.hpp"
#include "convolution/layout.hpp"

namespace ruda::dnn::conv {
namespace {

using namespace direct;

/// A unit holds at most so many weights, or sums of their gradient.
constexpr u32 max_held = 72;

/// `x` and `sums` have one last axis for all groups.
Plan choose_plan(const Problem& problem, const Phase& phase, const DeviceTensor& x, const DeviceTensor& sums,
                 bool has_terms) {
  const Axis& first = phase[0];
  u32 taps = has_terms ? static_cast<u32>(std::min<usize>(first.taps.count, max_held / 2)) : 1;
  while (first.taps.count % taps != 0) --taps;

  const usize filters = sums.shape()[-1];
  const bool has_filters_last = is_innermost(sums, sums.rank() - 1);
  const bool is_depthwise = problem.channels() == 1 && problem.filters() == 1 && is_innermost(x, x.rank() - 1);
  u32 lanes = has_filters_last && (is_depthwise || !has_terms) ? chunk_lanes(x.dtype()) : 1;
  while (filters % lanes != 0 || lanes * taps > max_held) lanes /= 2;

  // In one dimension with the channels first, long runs would keep a plane's loads apart.
  const usize run = lanes > 2 || (problem.rank() == 1 && !has_filters_last) || first.targets.count <= 4 ? 4 : 8;
  return {.dtype = x.dtype(),
          .rank = static_cast<u8>(problem.rank()),
          .lanes = static_cast<u8>(lanes),
          .filter_units = 1,
          .run = problem.choose("height", problem.wanted.height, {1, 2, 4, 7, 8, 16}, run),
          .taps = taps,
          .stride = taps > 1 ? static_cast<u32>(first.stride) : 0,
          .dilation = taps > 1 ? static_cast<i32>(first.dilation) : 0};
}

}  // namespace

void convolve_directly(const Problem& problem, const Phase& phase, const Finish& finish) {
  const bool has_terms = count_taps(phase) * problem.channels() != 0;
  const DeviceTensor x = has_terms ? merge_groups(problem.x) : problem.x.select(-2, 0);
  const DeviceTensor& out = finish.outputs[0];
  const Plan plan = choose_plan(problem, phase, x, out, has_terms);
  DeviceTensor weight = move_axis(move_axis(has_terms ? problem.weight_of(phase) : problem.weight, 1, -1), 0, -1);
  if (has_terms && plan.lanes > 1) weight = aligned(problem.client, weight);

  const Sides sides{plan.run, 1, 1};
  const usize slots = out.shape()[2] / plan.lanes;
  const usize across = is_innermost(out, 2) ? divide_up(slots, plane_size) : slots;
  const usize filter_units = divide_up(slots, across);
  const usize down = divide_up(count_boxes(problem, phase, sides), units / filter_units);
  Launch(problem, "dnn.convolution_direct", plan, {x, weight}, &finish)
      .geometry(phase, sides)
      .divisor(problem.filters())
      .number(has_terms ? problem.channels() : 0)
      .divisor(across)
      .divisor(filter_units)
      .number(units / filter_units)
      .run(down * across, {.max_units = units},
           [&](Parameters& parameters) { trace_convolution(parameters, plan, finish); });
}

DeviceTensor weight_parts_directly(const Problem& problem, const Phase& phase, const DeviceTensor& given) {
  const DeviceTensor x = merge_groups(problem.x);
  const DeviceTensor sums = merge_groups(given);
  Plan plan = choose_plan(problem, phase, x, sums, true);
  const usize slots = sums.shape()[-1] / plan.lanes;
  if (is_innermost(sums, sums.rank() - 1)) plan.filter_units = 8;
  while (divide_up(slots, plan.filter_units) * plan.filter_units * 7 > slots * 8) plan.filter_units /= 2;
  const Sides sides{plan.run, 1, 1};
  const usize across = divide_up(slots, plan.filter_units);
  const usize tap_blocks = count_taps(phase) / plan.taps;
  const usize planes = tap_blocks * problem.channels() * across;

  // Each plane sums a part of the runs, for some of the taps.
  const usize runs = count_boxes(problem, phase, sides);
  const usize together = plane_size / plan.filter_units;
  const usize steps = divide_up(runs, together);
  const usize usual = std::min(usize{64} * problem.device().multiprocessors / planes, steps / 4);
  const Split split(steps, problem.wanted.splits != 0 ? problem.wanted.splits : usual);
  if (planes * split.parts >= max_count) refuse(problem.op, "the weight is too large for the direct path");

  Shape shape{split.parts};
  for (const Axis& axis : phase) shape.push_back(axis.taps.count);
  shape.push_back(problem.channels());
  shape.push_back(sums.shape()[-1]);
  const DeviceTensor parts = problem.client.empty_tensor(shape, arithmetic_of(plan.dtype));
  Phase blocked = phase;
  blocked[0].taps.count /= plan.taps;
  Launch(problem, "dnn.convolution_weight_direct", plan, {x, sums, parts})
      .geometry(blocked, sides)
      .divisor(problem.filters())
      .divisor(problem.channels())
      .divisor(across)
      .number(runs)
      .number(split.length * together)
      .run(divide_up(planes * split.parts, units / plane_size), {.max_units = units},
           [&](Parameters& parameters) { trace_weight_parts(parameters, plan); });
  return move_axis(move_axis(split_axis(parts, -1, {problem.groups(), problem.filters()}), -1, 1), -1, 1);
}

}  // namespace ruda::dnn::conv
