#include "launch.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "common/checks.hpp"
#include "plan/recent.hpp"
#include "trace/kernels.hpp"

namespace ruda::fft {
namespace {

using Stride = i64 LineAxis::*;

struct Traced {
  static usize cost() { return 1; }

  Program program;
  std::array<u32, 2> lines;  ///< In a tile of each pass.
  u32 units;
  u32 groups_per_multiprocessor;
};

/// The passes, the tiling's radix and lines, the lines for each multiprocessor, and the shared memory.
using Key = std::tuple<Pass, std::optional<Pass>, u32, u32, u32, usize>;

Recent<Key, Traced>& kernels() {
  static Recent<Key, Traced> recent(512);
  return recent;
}

bool is_across(const Place& place, const std::vector<LineAxis>& axes, Stride stride) {
  return std::ranges::any_of(
      axes, [&](const LineAxis& axis) { return axis.*stride != 0 && std::abs(axis.*stride) < std::abs(place.step); });
}

/// Finds which way the lines lie, and puts the axes in the order of their strides.
void arrange(Launch& launch) {
  Pass& pass = launch.pass;
  std::erase_if(launch.axes, [](const LineAxis& axis) { return axis.extent == 1; });
  pass.in.is_across = is_across(launch.in, launch.axes, &LineAxis::in);
  pass.out.is_across = is_across(launch.out, launch.axes, &LineAxis::out);
  // Stores that are scattered cost more than loads that are.
  const Stride stride = pass.in.is_across && !pass.out.is_across ? &LineAxis::in : &LineAxis::out;
  std::ranges::sort(launch.axes, {}, [&](const LineAxis& axis) {
    return std::tuple(axis.*stride == 0, std::abs(axis.*stride), std::abs(axis.out));
  });
}

/// Makes one axis of those that continue each other.
void join(std::vector<LineAxis>& axes) {
  for (usize i = axes.size(); i-- > 1;) {
    LineAxis& inner = axes[i - 1];
    const auto extent = static_cast<i64>(inner.extent);
    if (axes[i].in != inner.in * extent || axes[i].out != inner.out * extent ||
        axes[i].weight != inner.weight * inner.extent)
      continue;
    inner.extent *= axes[i].extent;
    axes.erase(axes.begin() + static_cast<i64>(i));
  }
}

Side describe(const Place& place, const std::vector<LineAxis>& axes, Stride stride, Access& access) {
  i64 all = place.offset | place.step | place.unit;
  for (const LineAxis& axis : axes) all |= axis.*stride;
  access.storage = !place.gap ? Storage::real : (*place.gap == 1 && all % 2 == 0 ? Storage::paired : Storage::split);
  const i64 size = access.storage == Storage::paired ? 2 : 1;
  access.is_dense = place.step == size;
  Side side{place.offset / size,
            place.step / size,
            place.unit / size,
            place.gap.value_or(0),
            place.count,
            place.imaginary_count,
            {}};
  for (usize i = 0; i < axes.size(); ++i) side.strides[i] = axes[i].*stride / size;
  return side;
}

/// Also completes `launch.pass`.
Geometry describe(Launch& launch) {
  Pass& pass = launch.pass;
  std::vector<LineAxis>& axes = launch.axes;
  join(axes);
  if (axes.empty()) axes.push_back({1, 0, 0, 0});  // One line shares its kernel with a batch.
  if (axes.size() > max_line_axes) throw InternalError(format("fft: a pass has {} axes", axes.size()));
  pass.axes = static_cast<u32>(axes.size());

  Geometry geometry{};
  geometry.in = describe(launch.in, axes, &LineAxis::in, pass.in);
  geometry.out = describe(launch.out, axes, &LineAxis::out, pass.out);
  const bool is_plain = pass.is_whole && !pass.convolves && pass.axes == 1;
  const auto is_gapless = [&](const Side& side) { return is_plain && side.strides[0] == side.step * pass.length; };
  pass.in.is_gapless = is_gapless(geometry.in) && pass.reading == Reading::plain && !pass.is_padded;
  pass.out.is_gapless = is_gapless(geometry.out) && pass.writing == Writing::plain;
  geometry.lines = 1;
  for (usize i = 0; i < axes.size(); ++i) {
    geometry.lines *= axes[i].extent;
    geometry.extents[i] = axes[i].extent;
    geometry.weights[i] = axes[i].weight;
  }
  geometry.point_weight = launch.point_weight;
  geometry.points = launch.points;
  geometry.twiddle = Turn::one_over(launch.twiddle_length);
  geometry.tangle = Turn::one_over(2 * launch.points);
  geometry.sign = launch.sign;
  geometry.real_scale = launch.real_scale;
  geometry.imaginary_scale = launch.imaginary_scale;
  return geometry;
}

void launch_alone(const ComputeClient& client, const Tiling& tiling, Launch& launch) {
  const Geometry geometry = describe(launch);
  const Pass& pass = launch.pass;
  const DeviceInfo& device = library::device_of(client);
  // A small batch is spread over the GPU in smaller tiles. The CPU device gains less from that than compiling costs.
  constexpr u64 plenty = 256;
  const u64 share = device.is_gpu() ? geometry.lines / device.multiprocessors : plenty;
  const auto lines_each = static_cast<u32>(std::bit_ceil(std::min(share, plenty)));
  const Traced traced = kernels().get({pass, {}, tiling.radix, tiling.lines, lines_each, device.max_shared_bytes}, [&] {
    const Tile tile = choose_tile(pass, tiling, lines_each, device.max_shared_bytes);
    return Traced{trace_pass(pass, tile), {tile.lines}, tile.units(), tile.groups_per_multiprocessor};
  });
  const DeviceTensor& in = launch.in.memory;
  library::launch(client, traced.program, {.groups = divide_up(geometry.lines, traced.lines[0]), .units = traced.units},
                  std::array<Argument, 5>{in, launch.out.memory, launch.chirp ? launch.chirp->filter : in,
                                          launch.chirp ? launch.chirp->chirp : in, geometry});
}

u64 count_lines(const Launch& launch) {
  u64 lines = 1;
  for (const LineAxis& axis : launch.axes) lines *= axis.extent;
  return lines;
}

/// A batch of items, each of which is a run of lines in two passes and is independent of the others.
struct Slabs {
  u64 items = 1;
  u64 items_each = 0;  ///< Zero if the passes are not to be fused.
};

Slabs choose_slabs(const DeviceInfo& device, const Tiling& tiling, const Launch& first, const Launch& second) {
  Slabs slabs;
  for (auto a = first.axes.rbegin(), b = second.axes.rbegin(); a != first.axes.rend() && b != second.axes.rend();
       ++a, ++b) {
    if (!a->of_tensor || a->of_tensor != b->of_tensor || a->extent != b->extent) break;
    slabs.items *= a->extent;
  }
  const u64 lines = std::max(count_lines(first), count_lines(second));
  if (first.chirp || second.chirp || lines >= codegen::small_limit) return slabs;
  const u64 bytes = count_lines(first) * first.pass.length * 2 * size_of(first.pass.real);
  const u64 item_bytes = bytes / slabs.items;
  if (tiling.slab != 0) {
    slabs.items_each = std::min<u64>(tiling.slab, slabs.items);
  } else if (device.is_gpu() && bytes > device.l2_cache_bytes && item_bytes <= device.l2_cache_bytes / 5) {
    slabs.items_each = divide_up(device.l2_cache_bytes / 50, item_bytes);
  }
  return slabs;
}

void launch_fused(const ComputeClient& client, const Tiling& tiling, Launch& first, Launch& second,
                  const Slabs& slabs) {
  const std::array geometries{describe(first), describe(second)};
  const DeviceInfo& device = library::device_of(client);
  const Traced traced =
      kernels().get({first.pass, second.pass, tiling.radix, tiling.lines, 0, device.max_shared_bytes}, [&] {
    const std::array passes{first.pass, second.pass};
    const std::array tiles = choose_fused_tiles(passes, tiling, device.max_shared_bytes);
    return Traced{trace_fused(passes, tiles),
                  {tiles[0].lines, tiles[1].lines},
                  std::max(tiles[0].units(), tiles[1].units()),
                  std::min(tiles[0].groups_per_multiprocessor, tiles[1].groups_per_multiprocessor)};
  });

  Schedule schedule{.slab_lines = {}, .slabs = static_cast<u32>(divide_up(slabs.items, slabs.items_each)), .lag = 0};
  usize round = 0;
  for (usize i = 0; i < 2; ++i) {
    schedule.slab_lines[i] = static_cast<u32>(geometries[i].lines / slabs.items * slabs.items_each);
    round += divide_up(schedule.slab_lines[i], traced.lines[i]);
  }
  // The groups between a slab's two passes all but fill the device, so the first has ended when the second starts.
  const usize resident = usize{device.multiprocessors} * traced.groups_per_multiprocessor * 19 / 20;
  schedule.lag = static_cast<u32>(std::min<usize>(1 + divide_up(resident, round), schedule.slabs));

  const Buffer<u32> counters = client.zeros<u32>(1 + schedule.slabs);
  library::launch(client, traced.program, {.groups = (schedule.slabs + schedule.lag) * round, .units = traced.units},
                  std::array<Argument, 8>{first.in.memory, first.out.memory, geometries[0], second.in.memory,
                                          second.out.memory, geometries[1], counters, schedule});
}

}  // namespace

void Launcher::add(Launch launch) {
  arrange(launch);
  if (held_) {
    if (const Slabs slabs = choose_slabs(library::device_of(client), tiling, *held_, launch); slabs.items_each != 0) {
      launch_fused(client, tiling, *held_, launch, slabs);
      return held_.reset();
    }
  }
  flush();
  held_ = std::move(launch);
}

void Launcher::flush() {
  if (held_) launch_alone(client, tiling, *held_);
  held_.reset();
}

void Launcher::untangle(Launch launch) {
  flush();
  arrange(launch);
  const Geometry geometry = describe(launch);
  library::launch(client, untangle_kernel(launch.pass.real, launch.pass.axes),
                  {.groups = divide_up(geometry.lines, single_point_units), .units = single_point_units},
                  std::array<Argument, 2>{launch.out.memory, geometry});
}

void clear_kernels() { kernels().clear(); }

}  // namespace ruda::fft
