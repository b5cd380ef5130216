#include "common/checks.hpp"
#include "common/launch_order.hpp"
#include "trace/group.hpp"
#include "trace/kernels.hpp"

BOOST_HANA_ADAPT_STRUCT(ruda::fft::Schedule, slab_lines, slabs, lag);

namespace ruda::fft {
namespace {

std::string name_of(const Pass& pass) {
  const char* shape = pass.in.is_across ? (pass.out.is_across ? "columns" : "columns_to_rows")
                                        : (pass.out.is_across ? "rows_to_columns" : "rows");
  return format("{}{}_{}", pass.convolves ? "convolve_" : "", shape, pass.length);
}

template <class T>
Program trace_pass_of(const Pass& pass, const Tile& tile) {
  const KernelOptions options{.parameters = {"in", "out", "filter", "chirp", "geometry"},
                              .max_units = tile.units(),
                              .min_groups = tile.groups_per_multiprocessor};
  const auto body = [&](const Array<T>& in, Array<T>& out, const Array<T>& filter, const Array<T>& chirp,
                        const Val<Geometry>& geometry) {
    if (pass.convolves && pass.chirps_output && !pass.is_whole) {
      // Started early, the pass after this one has taken twice as long on an H100, where this one left multiprocessors
      // idle.
      if_target(Feature::dependent_launch, [] { wait_for_previous_launch(); });
    } else {
      follow_previous_launch();
    }
    const Lines<T> lines(pass, geometry, in, out, filter, chirp);
    Shared<T> shared(2 * tile.points(), "tile");
    Group<T>(pass, tile, lines, shared, tile.units(), GROUP_POS * tile.lines, lines.count).trace();
  };
  return Kernel{"fft." + name_of(pass), options, body};
}

template <class T>
Program trace_fused_of(const std::array<Pass, 2>& passes, const std::array<Tile, 2>& tiles) {
  const KernelOptions options{
      .parameters = {"in", "written", "first", "read", "out", "second", "counters", "schedule"},
      .max_units = std::max(tiles[0].units(), tiles[1].units()),
      .min_groups = std::min(tiles[0].groups_per_multiprocessor, tiles[1].groups_per_multiprocessor)};
  const auto body = [&](const Array<T>& in, Array<T>& written, const Val<Geometry>& first, const Array<T>& read,
                        Array<T>& out, const Val<Geometry>& second, Array<Atomic<u32>>& counters,
                        const Val<Schedule>& schedule) {
    Shared<T> shared(2 * std::max(tiles[0].points(), tiles[1].points()), "tile");
    // With tickets, a group waits only for groups that have started.
    Shared<u32> drawn(1, "ticket");
    if_(UNIT_POS == 0, [&] { drawn[0] = counters[0].fetch_add(1); });
    sync_group();
    const Val<u32> ticket = drawn[0];

    const Val<Vector<u32, 2>> slab_lines = schedule[&Schedule::slab_lines];
    const auto slab_tiles = [&](usize i) { return (slab_lines[i] + (tiles[i].lines - 1)) / tiles[i].lines; };
    const Val<u32> round = ticket / (slab_tiles(0) + slab_tiles(1));
    const Val<u32> turn = ticket % (slab_tiles(0) + slab_tiles(1));
    const auto work = [&](usize i, const Lines<T>& lines, const Val<u32>& slab, const Val<u32>& tile) {
      const Val<u64> start = cast<u64>(slab) * slab_lines[i];
      const Val<u64> begin = start + tile * tiles[i].lines;
      const Val<u64> end = min(start + slab_lines[i], lines.count);
      if_(begin < end, [&] { Group<T>(passes[i], tiles[i], lines, shared, options.max_units, begin, end).trace(); });
    };
    // The cache is for what passes from the first to the second.
    const Array<T> source = in.with_cache(Cache::streaming);
    Array<T> target = out.with_cache(Cache::streaming);
    if_(turn < slab_tiles(1), [&] {
      if_(round < schedule[&Schedule::lag], [&] { return_(); });
      const Val<u32> slab = round - schedule[&Schedule::lag];
      if_(UNIT_POS == 0,
          [&] { while_([&] { return counters[1 + slab].load(MemoryOrder::acquire) < slab_tiles(0); }, [] {}); });
      sync_group();
      work(1, {passes[1], second, read, target, read, read}, slab, turn);
    }).else_([&] {
      if_(round >= schedule[&Schedule::slabs], [&] { return_(); });
      work(0, {passes[0], first, source, written, in, in}, round, turn - slab_tiles(1));
      sync_group();
      if_(UNIT_POS == 0, [&] { counters[1 + round].fetch_add(1, MemoryOrder::release); });
    });
  };
  return Kernel{format("fft.{}_then_{}", name_of(passes[0]), name_of(passes[1])), options, body};
}

template <class T>
Program trace_untangle(u32 axes) {
  const Pass pass{.real = dtype_of<T>, .axes = axes};
  return Kernel{
      "fft.untangle", {.parameters = {"data", "geometry"}}, [&](Array<T>& data, const Val<Geometry>& geometry) {
    follow_previous_launch();
    const Lines<T> lines(pass, geometry, data, data, data, data);
    if_(ABSOLUTE_POS < lines.count, [&] {
      const Line line = lines.find(ABSOLUTE_POS);
      const Val<i64> unit = geometry[&Geometry::out][&Side::unit];
      const Val<i64> start = line.out - cast<i64>(line.index) * unit;
      const Val<i64> far = start + cast<i64>(select(line.index == 0, 0, lines.points - line.index)) * unit;
      lines.write_untangled(start, line.index, load_point<T>(data, line.out), load_point<T>(data, far));
    });
  }};
}

template <class T>
Program trace_chirp() {
  return Kernel{"fft.chirp", [](Array<T>& chirp, Array<T>& response, const Val<u64>& high, const Val<u64>& low) {
    const Val<u64> size = response.len() / 2;
    if_(ABSOLUTE_POS >= size, [&] { return_(); });
    const Val<u64> j = min(ABSOLUTE_POS, size - ABSOLUTE_POS);
    // The square may not fit 64 bits, but a turn's multiples do.
    const Point<f64> exact = root<f64>(phase_of<f64>(j, phase_of<f64>(j, high, low), j * low));
    const Point<T> value{cast<T>(exact.re), cast<T>(exact.im)};
    if_(ABSOLUTE_POS < chirp.len() / 2, [&] { store_point(chirp, ABSOLUTE_POS, value); });
    store_point(response, ABSOLUTE_POS, value.conjugate().or_zero_unless(j < chirp.len() / 2));
  }};
}

}  // namespace

Program trace_pass(const Pass& pass, const Tile& tile) {
  return pass.real == DType::f32 ? trace_pass_of<f32>(pass, tile) : trace_pass_of<f64>(pass, tile);
}

Program trace_fused(const std::array<Pass, 2>& passes, const std::array<Tile, 2>& tiles) {
  return passes[0].real == DType::f32 ? trace_fused_of<f32>(passes, tiles) : trace_fused_of<f64>(passes, tiles);
}

const Program& untangle_kernel(DType real, u32 axes) {
  static library::Kernels<std::pair<DType, u32>> kernels;
  return kernels.get({real, axes},
                     [&] { return real == DType::f32 ? trace_untangle<f32>(axes) : trace_untangle<f64>(axes); });
}

const Program& chirp_kernel(DType real) {
  static library::Kernels<DType> kernels;
  return kernels.get(real, [&] { return real == DType::f32 ? trace_chirp<f32>() : trace_chirp<f64>(); });
}

}  // namespace ruda::fft
