#include "product/wgmma.hpp"

#include <algorithm>
#include <limits>

#include <ruda/dsl/target.hpp>
#include <ruda/dsl/tile/pipeline.hpp>

namespace ruda::blas {
namespace {

using namespace by_wgmma;

bool is_byte_float(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }
bool needs_k_contiguous(const Product& product) { return size_of(product.factors[0]) != 2; }

u32 exits_of(const Product& product) {
  u32 flags = 0;
  u32 shift = 0;
  for (const DeviceTensor& out : product.finish.outputs) {
    const DType dtype = out.dtype();
    const bool can_stage = dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::i32;
    if (!can_stage || out.strides()[2] != 1) return static_cast<u32>(Exit::direct);
    const bool is_bulk = !product.counts && is_aligned(out) && out.shape()[2] * size_of(dtype) % 16 == 0;
    flags |= static_cast<u32>(is_bulk ? Exit::bulk : Exit::staged) << shift;
    shift += 2;
  }
  return flags;
}

/// An H100's multiprocessor takes this long to load a line of 128 bytes, which may start within a sector of 32.
f64 line_cycles(const DeviceTensor& factor) {
  const i64 pitch = factor.strides()[is_k_contiguous(factor) ? 1 : 2];
  return static_cast<u64>(pitch) * size_of(factor.dtype()) % 32 == 0 ? 2.4 : 4.5;
}

/// About how many cycles a tiling takes, by what an H100 measures. A multiprocessor needs 32 for 1024 sums over 128
/// bytes of K. `lines` has the `line_cycles` of each factor.
f64 cycles(const Product& product, const Tiling& tiling, u32 multiprocessors, const std::array<f64, 2>& lines) {
  const f64 loads = static_cast<f64>(std::min<usize>(tiling.rows, product.m())) * lines[0] +
                    static_cast<f64>(std::min<usize>(tiling.columns, product.n())) * lines[1] / tiling.cluster;
  const f64 area = tiling.rows * tiling.columns;
  const auto steps =
      static_cast<f64>(divide_up(divide_up(product.k() * size_of(product.factors[0]), 128), tiling.splits));
  const usize tiles =
      count_tiles(product, tiling.rows * tiling.cluster, tiling.columns) * tiling.cluster * tiling.splits;
  const auto waves = static_cast<f64>(divide_up(tiles, multiprocessors));
  // A tile whose output does not fit shared memory at once is slower to leave.
  const f64 leaving =
      area / 12 + (tiling.columns > 192 ? 700 : 200) + (product.finish.function != nullptr ? area / 14 : 0);
  const f64 step = std::max({area / 32, loads, 200.0});
  f64 total = waves * (steps * (step + 80) + leaving);
  if (tiling.turns == 2) {
    // One team takes twice as long to leave, but the other is summing meanwhile.
    const f64 summing = steps * (step + (tiling.columns > 128 ? 140 : 60));
    total = waves * std::max(summing, summing / 2 + leaving) + std::max(2 * leaving, 4000.0);
  }
  if (tiling.cluster > 1) total += 1000;
  if (tiling.splits > 1)
    total += 3000 + static_cast<f64>(tiling.splits * product.batch() * product.m() * product.n()) / 200;
  return total;
}

/// The widest tile of 128 rows whose sums and epilogue fit the registers of one team.
u32 widest_turn(const Product& product) {
  const auto is_matrix = [](const EpilogueArgument::Value& argument) {
    const auto* tensor = std::get_if<DeviceTensor>(&argument);
    return tensor != nullptr && tensor->strides()[1] != 0 && tensor->strides()[2] != 0;
  };
  const auto is_half = [](const DeviceTensor& out) { return size_of(out.dtype()) == 2; };
  if (size_of(product.factors[0]) != 2 || std::ranges::any_of(product.finish.arguments, is_matrix)) return 0;
  return std::ranges::all_of(product.finish.outputs, is_half) ? 192 : 128;
}

/// Each tiling is another kernel, so the rarer layouts choose among fewer.
enum class Layout : u8 {
  ragged,  ///< Bulk copies cannot take the rows of a factor, or of the output.
  aligned,
  linear,  ///< That of a linear layer: aligned, with halves that are contiguous along K.
};

Layout layout_of(const Product& product) {
  const auto has_whole_lines = [](const DeviceTensor& factor) {
    return is_aligned(factor) || is_aligned(factor.transpose());
  };
  if (!has_whole_lines(product.a) || !has_whole_lines(product.b) || !is_aligned(product.finish.outputs[0]))
    return Layout::ragged;
  const bool is_linear =
      is_aligned(product.a) && is_aligned(product.b) && size_of(product.factors[0]) == 2 && !product.counts;
  return is_linear ? Layout::linear : Layout::aligned;
}

Tiling choose_shape(const Product& product, u32 multiprocessors, Layout layout) {
  const Tiling& wanted = product.wanted;
  Tiling best;
  f64 least = std::numeric_limits<f64>::infinity();
  const std::array lines{line_cycles(product.a), line_cycles(product.b)};
  const u32 most_splits = max_splits(product);
  const u32 widest = widest_turn(product);
  const auto consider = [&](Tiling tiling, usize splits, u32 cluster) {
    tiling.splits = wanted.splits != 0 ? wanted.splits : static_cast<u32>(std::clamp<usize>(splits, 1, most_splits));
    tiling.cluster = wanted.cluster != 0 ? wanted.cluster : cluster;
    tiling.turns = wanted.turns != 0 ? wanted.turns : std::max(tiling.turns, 1U);
    if (const f64 cost = cycles(product, tiling, multiprocessors, lines); cost < least) {
      least = cost;
      best = tiling;
    }
  };
  // Below this depth, no split can repay the launch that adds the parts.
  const bool may_split = product.k() * size_of(product.factors[0]) > 512;
  for (Tiling tiling : {Tiling{128, 256}, Tiling{128, 192}, Tiling{128, 128}, Tiling{128, 64}, Tiling{64, 64}}) {
    // Summing 8-bit floats takes a second set of registers.
    if (tiling.columns > 192 && is_byte_float(product.factors[0])) continue;
    const bool may_pair_up = tiling.columns == 256 && !product.counts && is_aligned(product.finish.outputs[0]);
    if (wanted.turns == 2 && tiling.columns > 192) continue;
    if (wanted.rows != 0) tiling.rows = wanted.rows;
    if (wanted.columns != 0) tiling.columns = wanted.columns;
    consider(tiling, 1, 1);
    if (may_pair_up) consider(tiling, 1, 2);
    // Splitting fills the device once, or its last wave.
    const usize tiles = count_tiles(product, tiling.rows, tiling.columns);
    const bool is_rare =
        layout == Layout::ragged && tiling.rows == 128 && (tiling.columns == 256 || tiling.columns == 64);
    for (usize waves = 1; may_split && !is_rare && waves <= 2; ++waves)
      consider(tiling, waves * multiprocessors / tiles, 1);
    if (tiling.rows == 128 && tiling.columns >= (layout == Layout::ragged ? 192 : 128) && tiling.columns <= widest &&
        wanted.stages != 1) {
      tiling.turns = 2;
      consider(tiling, 1, 1);
    }
  }
  const bool is_free =
      (wanted.rows | wanted.columns | wanted.depth | wanted.stages | wanted.cluster | wanted.turns) == 0;
  if (layout != Layout::linear || !is_free) return best;
  least *= 0.95;  // These are a little slower than their cycles say.
  for (const Tiling tiling : {Tiling{128, 224}, Tiling{128, 160}, Tiling{256, 128}}) consider(tiling, 1, 2);
  const usize splits = multiprocessors / 2 / count_tiles(product, 2 * 64, 128);
  if (may_split && splits > 1) consider({64, 128}, splits, 2);
  return best;
}

/// All groups finish their tiles together, so one that stages its output in parts waits for the L2 cache between them.
/// With few steps and an epilogue, room for the whole output is worth more than a fourth stage.
usize choose_stages(const Product& product, const Tiling& tiling, usize most) {
  usize output_bytes = 0;
  for (const DeviceTensor& out : product.finish.outputs)
    output_bytes += usize{tiling.rows} * tiling.columns * size_of(out.dtype());
  const bool fits = 3 * stage_bytes(tiling, product.factors[0]) + output_bytes <= shared_bytes;
  return most == 4 && fits && tiling.columns > 192 && product.finish.function != nullptr && tiling.splits == 1 &&
                 product.k() <= usize{24} * tiling.depth
             ? 3
             : most;
}

Tiling choose_tiling(const Product& product, const DeviceInfo& device, Layout layout) {
  const Tiling& wanted = product.wanted;
  const auto either = [](u32 given, usize usual) { return given != 0 ? given : static_cast<u32>(usual); };
  Tiling tiling = choose_shape(product, device.multiprocessors, layout);
  const usize element = size_of(product.factors[0]);
  // A small tile needs deeper stages, or waiting for them would take as long as using them.
  tiling.depth = either(wanted.depth, (tiling.columns <= 64 ? 256 : 128) / element);
  const usize stage = stage_bytes(tiling, product.factors[0]);
  const usize room = shared_bytes - consumer_teams(tiling) * min_staging_bytes;
  tiling.stages = either(wanted.stages, choose_stages(product, tiling, std::clamp<usize>(room / stage, 1, 8)));
  tiling.band = either(wanted.band, std::max(2048 / tiling.rows / tiling.cluster, 1U));

  if (tiling.turns > 2 || (tiling.turns == 2 && (tiling.rows * tiling.columns > 128 * 192 || tiling.stages < 2 ||
                                                 is_byte_float(product.factors[0])))) {
    refuse(product.op, format("wgmma cannot have {} turns with tiles of {} by {} of {} in {} stages: 2 is the most, "
                              "and takes at most 24576 sums, at least 2 stages and no 8-bit floats",
                              tiling.turns, tiling.rows, tiling.columns, name_of(product.factors[0]), tiling.stages));
  }
  const bool is_possible = (tiling.rows == 64 || tiling.rows == 128 || tiling.rows == 256) &&
                           tiling.columns % 32 == 0 && tiling.columns <= 256 &&
                           tiling.rows * tiling.columns <= 128 * 256 && tiling.depth * element % 128 == 0 &&
                           tiling.stages * stage <= room && (tiling.cluster <= 2 || tiling.cluster == 4);
  if (is_possible) return tiling;
  refuse(product.op, format("wgmma has no tiles of {} by {} by {} in {} stages and clusters of {}: they have 64, 128 "
                            "or 256 rows, a multiple "
                            "of 32 columns up to 256, at most 32768 sums, a multiple of 128 bytes of depth, {} bytes "
                            "in all, and clusters of 1, 2 or 4",
                            tiling.rows, tiling.columns, tiling.depth, tiling.stages, tiling.cluster, room));
}

}  // namespace

std::string_view why_not_wgmma(const Product& product, const DeviceInfo& device) {
  if (!device.target.has(Feature::wgmma)) return "it needs sm_90a";
  const DType dtype = product.factors[0];
  if (dtype == DType::f32 || dtype == DType::f64 || dtype == DType::i32 || product.sum == DType::f64)
    return "it has no instruction for these types";
  return can_align_factors(product, needs_k_contiguous(product)) ? ""
                                                                 : "aligning the factors would take too much memory";
}

void multiply_by_wgmma(const ComputeClient& client, Product product) {
  const DeviceInfo& device = library::device_of(client);
  const Layout layout = layout_of(product);
  align_factors(client, product, needs_k_contiguous(product));
  const Tiling tiling = choose_tiling(product, device, layout);
  launch_tiled(client, std::move(product),
               {.body = by_wgmma::trace,
                .name = "blas.wgmma",
                .tiling = tiling,
                .units = Pipeline::units(consumer_teams(tiling)),
                .resident_groups = device.multiprocessors,
                .flags = exits_of});
}

}  // namespace ruda::blas
