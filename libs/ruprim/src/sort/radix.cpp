#include <ruda/ruprim/copy.hpp>

#include <algorithm>
#include <bit>

#include "sort/kernels.hpp"

// A stable radix sort that reads the keys once to count all their digits, and then moves the items once for each digit.
namespace ruda::prim::sorting {
namespace {

/// Large tiles write longer runs and have fewer others to wait for, but need enough items to fill them and the device.
SortTiling usual_tiling(const Job& job, u32 item_bytes) {
  const DeviceInfo& device = library::device_of(job.client);
  const usize share = device.is_gpu() ? job.count() / device.multiprocessors : 0;
  if (share < 4096) return {.units = 256, .items = 8, .min_groups = 2, .window = 8};
  if (share < 12288 || job.length < 16384)
    return {.units = 256, .items = std::min(128 / item_bytes, 16U), .min_groups = 2, .window = 8};
  if (job.segments || job.length < 65536)
    return {.units = 384, .items = 112 / item_bytes, .min_groups = 3, .window = 2};
  if (item_bytes == 4) return {.units = 384, .items = 44, .min_groups = 2, .window = 2};
  return {.units = 512, .items = 288 / item_bytes, .min_groups = 1, .window = 4};
}

void choose_tiling(RadixPass& pass, const Job& job, const SortTiling& asked) {
  const DeviceInfo& device = library::device_of(job.client);
  const usize item_bytes =
      std::max<usize>(size_of(pass.key.word), 4) + (pass.values ? std::max<usize>(pass.staged().size(), 4) : 0);
  SortTiling& tiling = pass.tiling;
  tiling = usual_tiling(job, static_cast<u32>(item_bytes));
  while (device.is_gpu() && pass.shared_bytes() > device.max_shared_bytes) --tiling.items;
  for (const auto field : {&SortTiling::units, &SortTiling::items, &SortTiling::min_groups, &SortTiling::window}) {
    if (asked.*field != 0) tiling.*field = asked.*field;
  }
}

void count_digits(const Job& job, const RadixPass& pass, const Tiles& radix_tiles, const DeviceTensor& bins) {
  const DeviceInfo& device = library::device_of(job.client);
  constexpr usize step = usize{DigitCount::units} * DigitCount::items;
  constexpr usize most_steps = 64;
  const usize steps = std::clamp<usize>(job.count() / (step * 3 * device.multiprocessors), 1, most_steps);
  const Tiles tiles = pass.has_table ? radix_tiles : Tiles(job.count() / job.length, job.length, steps * step);
  const u32 digits = job.code->digits();
  const bool has_copies = std::min(tiles.size, job.length) >= 16 * step && device.max_shared_bytes >= 65536;
  const DigitCount count{pass.key, pass.counter, digits, has_copies ? std::min(64 / std::bit_ceil(digits), 32U) : 1,
                         pass.has_table};
  ArgumentList arguments;
  arguments.add(job.keys.from.words(), bins);
  job.code->append_to(arguments);
  tiles.append_to(arguments);
  arguments.add(tiles.size);
  library::launch(job.client, digit_count_kernel(count), {.groups = tiles.most, .units = DigitCount::units}, arguments);
}

/// The flows of the passes, which take turns with two places and end at the output. The place that is not the output
/// has `width` items for each key.
std::vector<Flow> route(const Job& job, const Flow& whole, const ItemType& carried, usize width) {
  const u32 passes = job.code->digits();
  const bool can_use_output = !is_absent(whole.to) && whole.to.type() == carried;
  const bool must_move = passes % 2 == 1 && library::may_overlap(whole.from.words(), whole.to.words());
  const std::array places{can_use_output ? whole.to : job.empty(passes > 2 ? job.count() : 0, carried),
                          job.empty(passes > 1 || must_move ? width * job.count() : 0, carried)};
  ItemTensor from = is_absent(whole.from) ? job.empty(0, carried) : whole.from;
  if (must_move) copy(job.client, std::exchange(from, places[1]).words(), places[1].words());
  std::vector<Flow> flows;
  for (u32 left = passes; left-- > 0; from = flows.back().to)
    flows.push_back({from, left == 0 ? whole.to : places[left % 2]});
  return flows;
}

}  // namespace

void radix_sort(const Job& job, const SortTiling& tiling, const std::function<Tiles(usize)>& cut) {
  const u32 passes = job.code->digits();
  const ItemType index_type = job.length >> 32 == 0 ? DType::u32 : DType::u64;
  const ItemType carried = !job.values || is_absent(job.values->from) ? index_type : job.values->from.type();
  // Short runs are what slows a pass, so in scratch memory a value lies beside its key where it can.
  const bool joins = job.values && carried == job.keys.from.type() && passes % 2 == 0;
  const std::vector<Flow> keys = route(job, job.keys, job.keys.from.type(), joins ? 2 : 1);
  std::vector<std::optional<Flow>> values(passes);
  if (job.values) std::ranges::copy(route(job, *job.values, carried, joins ? 0 : 1), values.begin());
  RadixPass pass{job.code->form,
                 types_of(values[0]),
                 job.length >> 30 == 0 ? DType::u32 : DType::u64,
                 {},
                 job.segments.has_value()};
  choose_tiling(pass, job, tiling);
  const Tiles tiles = cut(pass.tile_size());
  if (tiles.most == 0) return;

  // A list of one tile needs no counts but the tile's own.
  const usize whole_tiles = job.length > tiles.size ? job.count() / tiles.size : 0;
  const usize lists = pass.has_table || whole_tiles == 0 ? whole_tiles : job.count() / job.length;
  const usize bins_end = (1 + lists * passes) * digit_count;
  const DeviceTensor zeros =
      job.client.empty_tensor({bins_end + (pass.tiling.window + whole_tiles) * digit_count}, pass.counter);
  job.client.fill_bytes(zeros.storage(), 0);
  const DeviceTensor tickets = zeros.slice(0, 0, passes);
  const DeviceTensor bins = zeros.slice(0, digit_count, bins_end);
  const DeviceTensor statuses = zeros.slice(0, bins_end, zeros.element_count());
  if (whole_tiles != 0) count_digits(job, pass, tiles, bins);

  for (u32 index = 0; index < passes; ++index) {
    const KeyCode digit = job.code->digit(index);
    pass.values = types_of(values[index]);
    pass.joins_input = joins && index % 2 == 1;
    pass.joins_output = joins && index % 2 == 0;
    ArgumentList arguments;
    keys[index].append_to(arguments);
    if (job.values) values[index]->append_to(arguments);
    arguments.add(bins, statuses, tickets, index, passes);
    digit.append_to(arguments);
    tiles.append_to(arguments);
    library::launch(job.client, radix_pass_kernel(pass), {.groups = tiles.most, .units = pass.tiling.units}, arguments);
  }
}

}  // namespace ruda::prim::sorting
