#include <algorithm>

#include "sort/kernels.hpp"

namespace ruda::prim::sorting {
namespace {

/// An odd number of items for each unit keeps units out of each other's banks.
Merging largest_merging(const Job& job) {
  constexpr usize shared_bytes = 60 << 10;
  const ItemType& key = job.keys.from.type();
  const usize item_bytes = (job.code ? std::max<usize>(key.size(), 4) : key.size()) + sizeof(u32);
  const u32 units = job.code && library::device_of(job.client).is_gpu() ? 512 : 256;
  const u32 items = job.less && !job.values && key.size() <= sizeof(u32) ? 17 : 9;
  Merging merging{key, types_of(job.values), {}, {}, job.less && job.descending, units, items};
  if (job.code) merging.code = job.code->form;
  if (job.less) merging.less = job.less->hash();
  while (merging.tile_size() * item_bytes > shared_bytes && merging.items > 1) merging.items -= 2;
  while (merging.tile_size() * item_bytes > shared_bytes && merging.units > 2) merging.units /= 2;
  return merging;
}

void sort_in_groups(const Job& job, GroupSort sort, usize groups,
                    const std::function<void(ArgumentList&)>& append_lists) {
  sort.gives_indices = job.values && is_absent(job.values->from);
  ArgumentList arguments;
  job.keys.append_to(arguments);
  if (job.values) job.values->append_to(arguments);
  if (job.code) job.code->append_to(arguments);
  append_lists(arguments);
  library::launch(job.client, group_sort_kernel(sort, job.less), {.groups = groups, .units = sort.merging.units},
                  arguments);
}

}  // namespace

usize group_capacity(const Job& job) { return largest_merging(job).tile_size(); }

void sort_short_rows(const Job& job, usize kept) {
  Merging merging = largest_merging(job);
  const auto units_per_row = static_cast<u32>(divide_up(job.length, merging.items));
  // Smaller groups wait less at their barriers.
  if (merging.units > 256 && units_per_row <= 256) merging.units = 256;
  const usize groups = divide_up(job.count() / job.length, merging.units / units_per_row);
  sort_in_groups(job, {merging, Lists::rows}, groups, [&](ArgumentList& arguments) {
    arguments.add(static_cast<u32>(job.length), static_cast<u32>(kept), units_per_row);
  });
}

void sort_short_segments(const Job& job, const SegmentPlan& plan) {
  const GroupSort sort{.merging = largest_merging(job), .lists = Lists::window, .offset_dtype = plan.offsets.dtype()};
  sort_in_groups(job, sort, plan.windows.element_count() - 1,
                 [&](ArgumentList& arguments) { arguments.add(plan.offsets, plan.windows, plan.is_bad); });
}

void merge_sort(const Job& job, const Tiles& tiles) {
  if (tiles.most == 0) return;
  const bool has_table = job.segments.has_value();
  u32 passes = 0;
  while (tiles.size << passes < job.length) ++passes;
  // Segments drop out when they are done, which must find them at the output.
  if (has_table) passes += passes % 2;

  // The runs take turns between the output and scratch memory, and end at the output.
  const auto places_for = [&](const Flow& flow) {
    const auto scratch = [&] { return job.empty(job.count(), flow.to.type()); };
    return std::array{is_absent(flow.to) ? scratch() : flow.to, scratch()};
  };
  const std::array keys = places_for(job.keys);
  const std::optional values = job.values ? std::optional(places_for(*job.values)) : std::nullopt;

  Job step = job;
  step.keys.to = keys[passes % 2];
  if (values) step.values->to = (*values)[passes % 2];
  sort_in_groups(step, {largest_merging(step), has_table ? Lists::table_tile : Lists::row_tile}, tiles.most,
                 [&](ArgumentList& arguments) { tiles.append_to(arguments); });

  const DeviceTensor splits = job.client.empty_tensor({tiles.most}, DType::u64);
  for (u32 pass = 0; pass < passes; ++pass) {
    const usize side = (passes - 1 - pass) % 2;
    step.keys = {keys[1 - side], keys[side]};
    if (values) step.values = {(*values)[1 - side], (*values)[side]};
    const Merging merging = largest_merging(step);
    const usize run_tiles = usize{1} << pass;
    const usize shortest = has_table ? tiles.size * run_tiles >> pass % 2 : 0;
    const auto launch = [&](const Program& kernel, usize groups, ArgumentList arguments) {
      arguments.add(splits, run_tiles, shortest);
      tiles.append_to(arguments);
      library::launch(job.client, kernel, {.groups = groups, .units = merging.units}, arguments);
    };
    launch(split_kernel(merging, has_table, *job.less), divide_up(tiles.most, merging.units),
           ArgumentList().add(step.keys.from.words()));
    ArgumentList flows;
    step.keys.append_to(flows);
    if (values) step.values->append_to(flows);
    launch(merge_kernel(merging, has_table, *job.less), tiles.most, flows);
  }
}

}  // namespace ruda::prim::sorting
