#include "convolution/wgmma.hpp"

#include <algorithm>
#include <limits>

#include <ruda/dsl/target.hpp>
#include <ruda/dsl/tile/pipeline.hpp>
#include <ruda/ruprim/copy.hpp>

#include "convolution/layout.hpp"

namespace ruda::dnn::conv {
namespace {

using namespace by_wgmma;

/// A group's shared memory, less its barriers, in rows of a tile.
constexpr usize shared_rows = usize{226} * 1024 / row_bytes;
constexpr u32 max_patch_pixels = 384;
constexpr usize max_views = 8;
constexpr usize max_across_staying = 8;

// By what an H100 measures, a multiprocessor takes 32 cycles for 1024 sums over a block of channels. Loading a row
// takes about so many, which is less for the rows that all want at once.
constexpr f64 pixel_cycles = 3.2;
constexpr f64 weight_cycles = 2;

std::string_view why_not_at_all(const Problem& problem) {
  if (!problem.device().target.has(Feature::wgmma)) return "it needs sm_90a";
  if (size_of(problem.x.dtype()) != 2) return "it takes f16 and bf16";
  const bool has_whole_blocks = problem.channels() % block == 0 && problem.filters() % block == 0;
  return problem.groups() == 1 || has_whole_blocks ? "" : "its groups have multiples of 64 channels and filters";
}

/// Calls `use` with each box of that height and that many pixels at each, whose other sides are powers of two. Wide
/// ones come first.
template <class Use>
void for_each_box(const Problem& problem, u32 height, u32 line, const Use& use) {
  const ConvolutionTiling& wanted = problem.wanted;
  if (wanted.height != 0 && height != wanted.height) return;
  const usize rank = problem.rank();
  for (u32 width = rank > 1 ? line : 1; width > 0; width /= 2) {
    if (rank > 1 && wanted.width != 0 && width != wanted.width) continue;
    for (u32 middle = rank > 2 ? line / width : 1; middle > 0; middle /= 2)
      use(Box{line / width / middle, rank > 2 ? Sides{height, middle, width} : Sides{height, width, 1}, 1, 0});
  }
}

/// Lets all taps along the first axis share a patch, if they can.
bool share_patch(Box& box, const Axis& axis) {
  const usize height = box.sides[0] + (axis.taps.count - 1) * static_cast<usize>(std::abs(axis.dilation));
  if (axis.stride != 1 || axis.taps.count < 2 || axis.taps.count > 8 || box.line() % 8 != 0) return false;
  if (height > box.sides[0] * axis.taps.count || height * box.line() > max_patch_pixels) return false;
  box.taps = static_cast<u32>(axis.taps.count);
  box.dilation = static_cast<i32>(axis.dilation);
  return true;
}

[[noreturn]] void refuse_tiling(const Problem& problem) {
  const ConvolutionTiling& wanted = problem.wanted;
  refuse(problem.op, format("wgmma has no tile of {} pixels, {} high and {} wide, by {} filters in {} stages here",
                            wanted.pixels, wanted.height, wanted.width, wanted.filters, wanted.stages));
}

/// `[first spatial axis, batch, other spatial axes..., channels]`.
DeviceTensor in_box_order(const DeviceTensor& images) { return images.transpose(0, 1); }

bool reads_pixels(const Finish& finish) {
  return std::ranges::any_of(finish.arguments, [](const Finish::Value& argument) {
    const auto* tensor = std::get_if<DeviceTensor>(&argument);
    return tensor != nullptr && (tensor->strides()[1] != 0 || (tensor->shape()[0] > 1 && tensor->strides()[0] != 0));
  });
}

usize count_across(const Problem& problem, u32 filters) {
  return problem.groups() * divide_up(problem.filters(), filters);
}

usize count_patches(const Problem& problem, const Phase& phase, const Box& box) {
  return count_taps(phase) / box.taps * divide_up(problem.channels(), block);
}

f64 cycles(const Problem& problem, const Phase& phase, const Plan& plan) {
  const Box& box = plan.box;
  const usize tiles = count_boxes(problem, phase, box.sides, box.images) * count_across(problem, plan.filters);
  const f64 area = box.pixels() * plan.filters;
  // An instruction with only 64 columns waits for shared memory.
  const f64 product = area / 32 * ((plan.has_filter_rows ? box.pixels() : plan.filters) == block ? 1.5 : 1) + 30;
  const f64 loads = box.patch_pixels() * pixel_cycles + box.taps * plan.filters * weight_cycles;
  const f64 summing =
      static_cast<f64>(count_patches(problem, phase, box)) * (std::max(box.taps * product, loads) + loads / 20);
  const f64 leaving = area / 8 + 400;
  const auto waves = static_cast<f64>(divide_up(tiles, problem.device().multiprocessors));
  return waves * std::max(summing, (summing + leaving) / 2) + leaving;
}

void choose_tile(const Problem& problem, const Phase& phase, const Finish& finish, Plan& best) {
  const ConvolutionTiling& wanted = problem.wanted;
  const bool may_swap = !reads_pixels(finish);
  f64 least = std::numeric_limits<f64>::infinity();
  for (const auto& [pixels, filters] : {std::pair{128U, 128U}, {256U, 64U}, {128U, 64U}, {64U, 128U}, {64U, 64U}}) {
    if ((wanted.pixels != 0 && pixels != wanted.pixels) || (wanted.filters != 0 && filters != wanted.filters)) continue;
    if (problem.groups() > 1 && problem.filters() % filters != 0) continue;
    Plan plan = best;
    plan.filters = filters;
    plan.has_filter_rows = may_swap && pixels > filters;
    for (u32 height = 1; height <= pixels; height *= 2) {
      for_each_box(problem, height, pixels / height, [&](const Box& box) {
        plan.box = box;
        if (height > 1) share_patch(plan.box, phase[0]);
        if (const f64 cost = cycles(problem, phase, plan); cost < least) {
          least = cost;
          best = plan;
        }
      });
    }
  }
  if (best.filters == 0) refuse_tiling(problem);
}

void choose_stages(const Problem& problem, const Phase& phase, const Finish& finish, Plan& plan) {
  usize output_bytes = 0;
  for (const DeviceTensor& out : finish.outputs) output_bytes += size_of(out.dtype());
  plan.part_columns = std::min(plan.has_filter_rows ? plan.box.pixels() : plan.filters, output_bytes > 2 ? 64U : 128U);
  const usize room = shared_rows - usize{2} * block * plan.part_columns * output_bytes / row_bytes;
  const usize patch = plan.box.patch_pixels();
  const usize weights = count_patches(problem, phase, plan.box) * plan.box.taps;

  // If a group keeps to the same filters, and has a stage for each tile of their weight, it loads that only once.
  const bool stays = count_across(problem, plan.filters) <= max_across_staying && weights >= 2 &&
                     weights * plan.filters + 3 * patch <= room;
  usize patches =
      stays ? (room - weights * plan.filters) / patch : divide_up(room, patch + usize{plan.box.taps} * plan.filters);
  patches = std::clamp<usize>(patches, 2, 8);
  while (!stays && patches > 2 && patches * patch + std::max<usize>(plan.box.taps + 1, patches) * plan.filters > room)
    --patches;
  if (problem.wanted.stages != 0) patches = problem.wanted.stages;
  if (patches < 2 || patches * patch + usize{2} * plan.filters > room) refuse_tiling(problem);
  plan.patch_stages = static_cast<u32>(patches);
  plan.weight_stages = static_cast<u32>(std::min((room - patches * patch) / plan.filters, stays ? weights : 16));
}

/// A view of `x` for each remainder of the strides, in row-major order.
std::vector<DeviceTensor> views_by_remainder(const DeviceTensor& x, const Phase& phase) {
  std::vector views{x};
  for (usize axis = 0; axis < phase.size(); ++axis) {
    std::vector<DeviceTensor> finer;
    for (const DeviceTensor& view : views) {
      for (usize first = 0; first < phase[axis].stride; ++first)
        finer.push_back(view.slice(static_cast<int>(axis) + 1, first, x.shape()[axis + 1], phase[axis].stride));
    }
    views = std::move(finer);
  }
  return views;
}

DeviceTensor targets_of(const DeviceTensor& out, const Phase& phase) {
  Shape extents;
  for (const Axis& axis : phase) extents.push_back(axis.extent);
  DeviceTensor targets = split_axis(out, 1, extents);
  for (usize axis = 0; axis < phase.size(); ++axis)
    targets =
        targets.slice(static_cast<int>(axis) + 1, phase[axis].targets.first, extents[axis], phase[axis].targets.step);
  return targets;
}

std::optional<WeightPlan> choose_weight_plan(const Problem& problem, const Phase& phase) {
  const usize taps = phase[0].taps.count;
  const usize patches = count_taps(phase) / taps * divide_up(problem.channels(), block);
  const usize teams = taps <= 3 && patches != 4 ? std::min<usize>(patches, 3) : std::min<usize>(patches, 2);
  std::optional<WeightPlan> best;
  f64 least = std::numeric_limits<f64>::infinity();
  for (u32 line = 8; line <= 64; line *= 2) {
    for (u32 height = 1; height * line <= 128; ++height) {
      if (height * line % 16 != 0 || (problem.wanted.pixels != 0 && height * line != problem.wanted.pixels)) continue;
      for_each_box(problem, height, line, [&](Box box) {
        if (!share_patch(box, phase[0])) return;
        const usize rows = box.pixels() + teams * box.patch_pixels();
        const usize stages =
            problem.wanted.stages != 0 ? problem.wanted.stages : std::min<usize>(shared_rows / rows, 8);
        if (stages * rows > shared_rows || (stages < 3 && problem.wanted.stages == 0)) return;
        const f64 loads = static_cast<f64>(rows) * pixel_cycles;
        const f64 step = std::max(2.0 * static_cast<f64>(teams * taps * box.pixels()), loads) + loads / 20 + 50;
        if (const f64 cost = step * static_cast<f64>(count_boxes(problem, phase, box.sides, box.images));
            cost < least) {
          least = cost;
          best = {problem.x.dtype(), static_cast<u8>(problem.rank()), static_cast<u8>(teams), static_cast<u8>(stages),
                  box};
        }
      });
    }
  }
  return best;
}

}  // namespace

std::string_view why_not_wgmma(const Problem& problem, const Phase& phase, const Finish& finish) {
  if (const std::string_view why = why_not_at_all(problem); !why.empty()) return why;
  usize views = 1;
  for (usize axis = 0; axis < phase.size(); ++axis) {
    if (phase[axis].stride > problem.x.shape()[axis + 1]) return "a stride is longer than x";
    views *= std::min(phase[axis].stride, max_views + 1);
  }
  if (views > max_views) return "the product of the strides is more than 8";
  for (const DeviceTensor& out : finish.outputs) {
    if (out.dtype() != DType::f16 && out.dtype() != DType::bf16 && out.dtype() != DType::f32)
      return "its outputs are f16, bf16 or f32";
  }
  return problem.filters() % 8 != 0 ? "it needs a multiple of 8 filters" : "";
}

void convolve_by_wgmma(const Problem& problem, const Phase& phase, const Finish& finish) {
  const DeviceTensor taps = problem.weight_of(phase);
  const DeviceTensor weight =
      move_axis(merge_axes(can_merge_axes(taps, 0, 2) ? taps : prim::contiguous(problem.client, taps), 0, 2), 0, -2);
  Plan plan{};
  plan.dtype = weight.dtype();
  plan.rank = static_cast<u8>(problem.rank());
  plan.has_filters_last = !is_aligned(weight);
  plan.strides = {1, 1, 1};
  for (usize axis = 0; axis < phase.size(); ++axis) plan.strides.at(axis) = static_cast<u32>(phase[axis].stride);
  plan.cluster = problem.choose("cluster", problem.wanted.cluster, {1, 2}, 1);
  choose_tile(problem, phase, finish, plan);
  choose_stages(problem, phase, finish, plan);

  std::vector<DeviceTensor> tensors{plan.has_filters_last ? weight.transpose() : weight};
  for (const DeviceTensor& view : views_by_remainder(merge_groups(problem.x), phase))
    tensors.push_back(in_box_order(view));
  for (const DeviceTensor& out : finish.outputs) tensors.push_back(in_box_order(targets_of(out, phase)));
  Phase blocked = phase;
  blocked[0].taps.count /= plan.box.taps;
  const usize across = count_across(problem, plan.filters);
  const usize tiles = divide_up(count_boxes(problem, phase, plan.box.sides, plan.box.images), plan.cluster) * across;
  if (tiles >= max_count) refuse(problem.op, format("it has {} tiles, and at most 2^30 fit", tiles));
  const usize steps = count_patches(problem, phase, plan.box);
  usize clusters = std::clamp<usize>(problem.device().multiprocessors / plan.cluster, 1, tiles);
  const bool weight_stays =
      steps * plan.box.taps == plan.weight_stages && across <= std::min(clusters, max_across_staying);
  if (weight_stays) clusters -= clusters % across;
  Launch(problem, "dnn.convolution_wgmma", plan, std::move(tensors), &finish)
      .geometry(blocked, plan.box.sides)
      .divisor(across)
      .divisor(across / problem.groups())
      .number(problem.channels())
      .number(tiles)
      .number(steps)
      .number(weight_stays ? 1 : 0)
      .run(clusters * plan.cluster, {.max_units = Pipeline::units(2), .cluster = plan.cluster},
           [&](Parameters& parameters) { trace_convolution(parameters, plan, finish); });
}

std::string_view why_no_weight_parts_by_wgmma(const Problem& problem, const Phase& phase) {
  if (const std::string_view why = why_not_at_all(problem); !why.empty()) return why;
  if (std::ranges::any_of(phase, [](const Axis& axis) { return axis.stride != 1; })) return "it takes no strides";
  if (phase[0].taps.count < 2 || phase[0].taps.count > 4 || phase[0].dilation > 4)
    return "it needs 2 to 4 taps along the first spatial axis, with a dilation of at most 4";
  return "";
}

DeviceTensor weight_parts_by_wgmma(const Problem& problem, const Phase& phase, const DeviceTensor& given) {
  const std::optional<WeightPlan> chosen = choose_weight_plan(problem, phase);
  if (!chosen) refuse_tiling(problem);
  const WeightPlan& plan = *chosen;
  const usize down = count_across(problem, block);
  const usize across = divide_up(count_patches(problem, phase, plan.box), plan.teams);
  const usize boxes = count_boxes(problem, phase, plan.box.sides, plan.box.images);
  const usize usual = std::min(problem.device().multiprocessors / (down * across), boxes / 4);
  const Split split(boxes, problem.wanted.splits != 0 ? problem.wanted.splits : usual);

  Shape shape{split.parts, problem.groups() * problem.filters()};
  for (const Axis& axis : phase) shape.push_back(axis.taps.count);
  shape.push_back(problem.channels());
  const DeviceTensor parts = problem.client.empty_tensor(shape, DType::f32);
  Phase blocked = phase;
  blocked[0].taps.count = 1;
  Launch(problem, "dnn.convolution_weight_wgmma", plan,
         {in_box_order(merge_groups(problem.x)), in_box_order(merge_groups(given)), move_axis(parts, 1, -2)})
      .geometry(blocked, plan.box.sides)
      .divisor(across)
      .divisor(down)
      .divisor(down / problem.groups())
      .number(boxes)
      .number(split.length)
      .run(down * across * split.parts, {.max_units = Pipeline::units(plan.teams)},
           [&](Parameters& parameters) { trace_weight_parts(parameters, plan); });
  return split_axis(parts, 1, {problem.groups(), problem.filters()});
}

}  // namespace ruda::dnn::conv
