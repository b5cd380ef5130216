#include "convolution/problem.hpp"

#include <algorithm>

#include <ruda/dsl/target.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/reduce.hpp>

#include "convolution/groups.hpp"
#include "convolution/layout.hpp"

namespace ruda::dnn::conv {
namespace {

using Path = ConvolutionPath;

std::string_view why_not_gathering(const Problem& problem) {
  if (!problem.device().target.has(Feature::async_copy)) return "it needs sm_80 or later";
  return problem.x.dtype() == DType::f64 ? "only the direct path takes f64" : "";
}

/// `no_wgmma` says what else rules that path out, and `suits_wgmma` whether it would be kept busy.
Path choose_path(const Problem& problem, std::string_view no_wgmma, bool suits_wgmma) {
  const std::string_view no_gathering = why_not_gathering(problem);
  if (problem.path > Path::direct) refuse(problem.op, format("there is no path {}", static_cast<int>(problem.path)));
  if (problem.path != Path::automatic && problem.path != Path::direct) {
    const std::string_view why = no_gathering.empty() && problem.path == Path::wgmma ? no_wgmma : no_gathering;
    if (!why.empty()) refuse(problem.op, format("the path that the options ask for cannot take this call: {}", why));
  }
  if (problem.x.element_count() == 0) return Path::direct;
  if (problem.path != Path::automatic) return problem.path;

  const bool is_depthwise = problem.groups() > 1 && std::min(problem.channels(), problem.filters()) == 1;
  if (!no_gathering.empty() || !problem.device().is_gpu() || is_depthwise) return Path::direct;
  // A patch has 64 channels, however few there are.
  return no_wgmma.empty() && suits_wgmma && problem.channels() >= 32 ? Path::wgmma : Path::gather;
}

/// Outputs that a path cannot write in place, and their stand-ins.
using Detours = std::vector<std::pair<DeviceTensor, DeviceTensor>>;

/// Makes one axis of the pixels of each tensor.
Detours flatten(const Problem& problem, Finish& finish) {
  Detours detours;
  for (DeviceTensor& out : finish.outputs) {
    if (can_merge_axes(out, 1, problem.rank()) && (problem.path != Path::wgmma || is_aligned(out))) continue;
    out = detours.emplace_back(out, problem.client.empty_tensor(out.shape(), out.dtype())).second;
  }
  finish.for_each_tensor([&](DeviceTensor& tensor) {
    if (!can_merge_axes(tensor, 1, problem.rank())) tensor = prim::contiguous(problem.client, tensor);
    tensor = merge_axes(tensor, 1, problem.rank());
  });
  return detours;
}

void sum_weight_parts(Problem problem, const Phase& phase, DeviceTensor given) {
  // A box has at least 8 pixels at each height.
  const bool fills_boxes = problem.batch() * count_targets(phase) >= 6 * phase[0].targets.count;
  problem.path = choose_path(problem, why_no_weight_parts_by_wgmma(problem, phase), fills_boxes);
  if (problem.batch() == 0) return prim::fill(problem.client, problem.weight, 0);
  if (problem.path != Path::direct) {
    problem.x = aligned(problem.client, problem.x);
    given = aligned(problem.client, given);
  }
  const auto find_parts = problem.path == Path::direct  ? weight_parts_directly
                          : problem.path == Path::wgmma ? weight_parts_by_wgmma
                                                        : weight_parts_by_gathering;
  // Atomics would spare this step, but round differently on each run.
  const DeviceTensor parts = find_parts(problem, phase, given).slice(-1, 0, problem.weight.shape()[-1]);
  prim::reduce_into(problem.client, prim::Reduction::sum, {parts}, 0, {problem.weight});
}

}  // namespace

DeviceTensor Problem::weight_of(const Phase& phase) const {
  DeviceTensor taps = weight;
  for (usize axis = 0; axis < rank(); ++axis) {
    const Progression& used = phase[axis].taps;
    if (used.count != weight.shape()[axis + 2])
      taps = taps.slice(static_cast<int>(axis) + 2, used.first, weight.shape()[axis + 2], used.step);
  }
  return taps;
}

u32 Problem::choose(std::string_view name, u32 given, std::initializer_list<u32> possible, usize usual) const {
  if (given == 0) return static_cast<u32>(usual);
  if (std::ranges::count(possible, given) != 0) return given;
  refuse(op, format("the tiling's {} is {}, but this path has only {}", name, given, to_string(Shape(possible))));
}

usize count_targets(const Phase& phase) {
  usize count = 1;
  for (const Axis& axis : phase) count *= axis.targets.count;
  return count;
}

usize count_taps(const Phase& phase) {
  usize count = 1;
  for (const Axis& axis : phase) count *= axis.taps.count;
  return count;
}

void convolve(Problem problem, const std::vector<Phase>& phases, Finish finish) {
  if (const usize count = groups_to_join(problem); count > 1) {
    const JoinedWeight joined(problem, count);
    prim::fill(problem.client, joined.whole, 0);
    prim::copy(problem.client, joined.original, joined.blocks);
    problem.x = join_groups(problem.x, count);
    problem.weight = joined.whole;
  }
  const usize sums = problem.batch() * problem.groups() * count_targets(phases[0]) * problem.filters();
  const usize terms = count_taps(phases[0]) * problem.channels();
  // Few long sums are better split, which only gathering does.
  const bool fills_device = phases.size() > 1 || terms < 2048 || sums >= usize{2048} * problem.device().multiprocessors;
  problem.path = choose_path(problem, why_not_wgmma(problem, phases[0], finish), fills_device);
  if (problem.path != Path::direct) {
    problem.x = aligned(problem.client, problem.x);
    // The copy engine and wgmma take a weight either way round, so the data gradient needs no copy of it.
    if (problem.path != Path::wgmma || problem.groups() > 1 || !is_aligned(problem.weight.transpose(1, -1)))
      problem.weight = aligned(problem.client, problem.weight);
  }
  const Detours detours = flatten(problem, finish);
  for (const Phase& phase : phases) {
    const bool is_direct = problem.path == Path::direct || count_taps(phase) == 0;
    (is_direct                     ? convolve_directly
     : problem.path == Path::wgmma ? convolve_by_wgmma
                                   : convolve_by_gathering)(problem, phase, finish);
  }
  for (const auto& [out, written] : detours) prim::copy(problem.client, written, out);
}

void find_weight_gradient(Problem problem, const Phase& phase, const DeviceTensor& given) {
  const usize count = groups_to_join(problem);
  if (count == 1) return sum_weight_parts(problem, phase, given);
  const JoinedWeight joined(problem, count);
  problem.x = join_groups(problem.x, count);
  problem.weight = joined.whole;
  sum_weight_parts(problem, phase, join_groups(given, count));
  prim::copy(problem.client, joined.blocks, joined.original);
}

}  // namespace ruda::dnn::conv
