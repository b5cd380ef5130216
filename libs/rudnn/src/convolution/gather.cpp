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

Plan choose_plan(const Problem& problem, u32 least_columns) {
  const usize filters = problem.filters();
  const u32 usual = filters <= 32 ? 32 : (filters <= 64 || (filters > 128 && filters <= 192) ? 64 : 128);
  const u32 columns = std::max(problem.choose("filters", problem.wanted.filters, {32, 64, 128}, usual), least_columns);
  const bool is_plain = problem.path == ConvolutionPath::mma_sync;
  const DType dtype = problem.x.dtype();
  const bool has_wgmma = problem.device().target.has(Feature::wgmma) && !is_plain && dtype != DType::f32;
  return {.dtype = dtype,
          .is_plain = is_plain,
          .halves_columns = !has_wgmma && columns == 128,
          .neighbours = 1,
          .rank = static_cast<u32>(problem.rank()),
          .columns = columns,
          .stages = problem.choose("stages", problem.wanted.stages, {2, 3, 4}, columns == 128 ? 3 : 4)};
}

KernelOptions kernel_options(const Plan& plan) {
  KernelOptions options{.max_units = units, .min_groups = resident_groups};
  if (plan.is_plain) options.without = {Feature::wgmma};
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
  Plan plan = choose_plan(problem, 32);
  const usize chunks = problem.channels() / chunk_lanes(plan.dtype);
  const usize steps = divide_up(count_taps(phase) * chunks, depth_bytes / chunk_bytes);
  const usize down = divide_up(problem.batch() * count_targets(phase), rows);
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
  if (const DeviceTensor& out = written.outputs[0]; out.strides()[2] == 1)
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
  const auto depth = static_cast<u32>(depth_bytes / size_of(problem.x.dtype()));
  const Plan plan = choose_plan(problem, depth);
  const usize terms = count_taps(phase) * problem.channels();
  const usize steps = divide_up(problem.batch() * count_targets(phase), depth);
  const usize down = divide_up(terms, rows);
  const usize across = divide_up(problem.filters(), plan.columns);
  const usize tiles = down * across * problem.groups();
  const Split split = choose_split(problem, steps, tiles, problem.groups() * problem.filters() * terms * sizeof(f32));
  const DeviceTensor parts =
      problem.client.empty_tensor({split.parts, problem.groups(), problem.filters(), terms}, DType::f32);

  Launch(problem, "dnn.convolution_weight_gather", plan, {problem.x, given, parts.transpose()})
      .geometry(phase)
      .divisor(problem.channels() / chunk_lanes(plan.dtype))
      .divisor(across)
      .divisor(problem.groups())
      .divisor(down)
      .number(steps)
      .number(split.length)
      .run(tiles * split.parts, kernel_options(plan),
           [&](Parameters& parameters) { trace_weight_parts(parameters, plan); });

  Shape taps;
  for (const Axis& axis : phase) taps.push_back(axis.taps.count);
  taps.push_back(problem.channels());
  return split_axis(parts, -1, taps);
}

}  // namespace ruda::dnn::conv
