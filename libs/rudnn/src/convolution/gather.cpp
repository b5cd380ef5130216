#include "convolution/gather.hpp"

#include <numeric>

#include <ruda/dsl/target.hpp>

#include "convolution/launch.hpp"
#include "convolution/layout.hpp"

namespace ruda::dnn::conv {
namespace {

using namespace gather;

constexpr u32 resident_groups = 2;
constexpr usize workspace_bytes = usize{32} << 20;

/// `down` tiles lie below each other, in all groups together.
u32 choose_columns(const Problem& problem, usize down, u32 least) {
  const usize filters = problem.filters();
  const auto cost = [&](usize columns) {
    const usize tiles = down * divide_up(filters, columns);
    const usize multiprocessors = problem.device().multiprocessors;
    // Fewer tiles are split. A narrow one gathers as much as a wide one, which costs more beside the tensor cores.
    return (tiles < multiprocessors ? tiles : divide_up(tiles, multiprocessors) * multiprocessors) *
           (columns + (problem.x.dtype() == DType::f32 ? 24 : 96));
  };
  u32 best = 128;
  for (const u32 columns : {64U, 32U}) {
    if (cost(columns) < cost(best)) best = columns;
  }
  return std::max(problem.choose("filters", problem.wanted.filters, {32, 64, 128}, best), least);
}

Plan choose_plan(const Problem& problem, u32 columns) {
  const DeviceInfo& device = problem.device();
  const DType dtype = problem.x.dtype();
  const usize stage_bytes = usize{rows + columns} * (depth_bytes + (dtype == DType::f32 ? chunk_bytes : 0));
  // The device keeps a kilobyte for each group.
  const usize stages = std::clamp<usize>((device.max_shared_bytes / resident_groups - 1024) / stage_bytes, 2, 4);
  return {.dtype = dtype,
          .rank = static_cast<u8>(problem.rank()),
          .has_wgmma =
              device.target.has(Feature::wgmma) && problem.path != ConvolutionPath::mma_sync && dtype != DType::f32,
          .neighbours = 1,
          .columns = columns,
          .stages = problem.choose("stages", problem.wanted.stages, {2, 3, 4}, stages)};
}

KernelOptions kernel_options(const Plan& plan) {
  KernelOptions options{.max_units = units, .min_groups = resident_groups};
  if (!plan.has_wgmma) options.without = {Feature::wgmma};
  return options;
}

/// As many parts as fill the device once, if each then still has a few steps.
Split choose_split(const Problem& problem, usize steps, usize tiles, usize part_bytes) {
  const usize filling = usize{resident_groups} * problem.device().multiprocessors / tiles;
  const usize usual = std::min({filling, steps / 4, workspace_bytes / part_bytes});
  return {steps, problem.wanted.splits != 0 ? problem.wanted.splits : usual};
}

}  // namespace

void convolve_by_gathering(const Problem& problem, const Phase& phase, const Finish& finish) {
  const usize down = divide_up(problem.batch() * count_targets(phase), rows);
  Plan plan = choose_plan(problem, choose_columns(problem, down * problem.groups(), 32));
  const usize chunks = problem.channels() / chunk_lanes(plan.dtype);
  const usize steps = divide_up(count_taps(phase) * chunks, depth_bytes / chunk_bytes);
  const usize across = divide_up(problem.filters(), plan.columns);
  const usize tiles = down * across * problem.groups();

  // Parts are added for a whole output, in runs of four.
  const Shape& shape = finish.outputs[0].shape();
  const bool may_split = count_targets(phase) == shape[1] && shape[2] % 4 == 0;
  const Split split =
      may_split ? choose_split(problem, steps, tiles, shape.element_count() * sizeof(f32)) : Split(steps, 1);
  Finish parts;
  if (split.parts > 1)
    parts.outputs = {problem.client.empty_tensor({split.parts * shape[0], shape[1], shape[2]}, DType::f32)};
  const Finish& written = split.parts > 1 ? parts : finish;
  if (const DeviceTensor& out = written.outputs[0]; out.strides()[2] == 1 && plan.dtype != DType::f32)
    plan.neighbours = static_cast<u8>(std::gcd(problem.filters(), size_of(out.dtype()) < 4 ? 4 : 2));

  Launch(problem, "dnn.convolution_gather", plan, {problem.x, problem.weight_of(phase)}, &written)
      .geometry(phase)
      .divisor(chunks)
      .divisor(across)
      .divisor(problem.groups())
      .divisor(down)
      .number(steps)
      .number(split.length)
      .run(tiles * split.parts, kernel_options(plan),
           [&](Parameters& parameters) { trace_convolution(parameters, plan, written); });
  if (split.parts > 1) finish_parts(problem.client, parts.outputs[0], finish);
}

DeviceTensor weight_parts_by_gathering(const Problem& problem, const Phase& phase, const DeviceTensor& given) {
  const usize terms = count_taps(phase) * problem.channels();
  const usize down = divide_up(terms, rows);
  const Plan plan = choose_plan(problem, choose_columns(problem, down * problem.groups(), 64));
  const usize steps = divide_up(problem.batch() * count_targets(phase), depth_bytes / size_of(plan.dtype));
  const usize across = divide_up(problem.filters(), plan.columns);
  const usize tiles = down * across * problem.groups();
  const Split split = choose_split(problem, steps, tiles, problem.groups() * problem.filters() * terms * sizeof(f32));
  const DeviceTensor parts =
      problem.client.empty_tensor({split.parts, problem.groups(), problem.filters(), terms}, DType::f32);

  const Finish written{{merge_axes(parts, 0, 2).transpose()}};
  Launch(problem, "dnn.convolution_weight_gather", plan, {problem.x, given}, &written)
      .geometry(phase)
      .divisor(problem.channels() / chunk_lanes(plan.dtype))
      .divisor(across)
      .divisor(problem.groups())
      .divisor(down)
      .number(steps)
      .number(split.length)
      .run(tiles * split.parts, kernel_options(plan),
           [&](Parameters& parameters) { trace_weight_parts(parameters, plan, written); });

  Shape taps;
  for (const Axis& axis : phase) taps.push_back(axis.taps.count);
  taps.push_back(problem.channels());
  return split_axis(parts, -1, taps);
}

}  // namespace ruda::dnn::conv
