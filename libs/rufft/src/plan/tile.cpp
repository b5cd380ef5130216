#include "plan/tile.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "common/checks.hpp"
#include "plan/factors.hpp"

namespace ruda::fft {
namespace {

constexpr u32 sector_bytes = 32;
constexpr u32 cache_line_bytes = 128;
constexpr u32 usual_units = 128;
constexpr u32 max_units = 1024;
constexpr u32 registers_per_multiprocessor = 65536;

u32 point_bytes(DType real) { return 2 * static_cast<u32>(size_of(real)); }

/// It leaves room for padding.
u32 largest_tile_bytes(usize max_shared_bytes) {
  return static_cast<u32>(std::min<usize>(128 << 10, max_shared_bytes / 8 * 7));
}

std::vector<u32> choose_radices(const Pass& pass, u32 limit) {
  if (limit != 0) return balanced_factors(pass.length, limit);
  std::vector<u32> small = balanced_factors(pass.length, 16);
  if (pass.real == DType::f64) return small;
  // Large butterflies take many registers, which pays only where shared memory admits few groups anyway.
  std::vector<u32> large = balanced_factors(pass.length, 32);
  const bool is_crowded = pass.length > (pass.in.is_across || pass.out.is_across ? 256 : 4096);
  return is_crowded && large.size() < small.size() ? large : small;
}

u32 choose_lines(const Pass& pass, u32 units_per_line, u32 lines_each, u32 tile_bytes) {
  const u32 bytes = point_bytes(pass.real);
  const u32 fill = std::max(usual_units / units_per_line, 1U);
  if (!pass.in.is_across && !pass.out.is_across)
    return std::clamp(lines_each, std::min(fill, std::max(32 / units_per_line, 1U)), fill);
  // Memory is fastest in whole cache lines, even if only one group then fits a multiprocessor.
  const u32 fit = std::bit_floor(tile_bytes / (pass.length * bytes));
  const u32 wide = std::max(std::min(cache_line_bytes / bytes, fit), std::bit_floor(fill));
  return std::max({std::min(wide, lines_each), sector_bytes / bytes, std::bit_floor(32 / units_per_line)});
}

/// How many turns the banks of shared memory take to serve the first units of the group, once in each stage.
u32 count_turns(const Pass& pass, const Tile& tile) {
  const u32 banks = cache_line_bytes / point_bytes(pass.real);
  const u32 sample = std::min(tile.units(), 64U);
  u32 turns = 0;
  const auto access = [&](std::span<const Digit> digits, u32 per_line, u32 used, bool is_across) {
    for (u32 first = 0; first < sample; first += banks) {
      std::array<u32, 16> uses{};
      for (u32 unit = first; unit < std::min(first + banks, sample); ++unit) {
        const u32 line = is_across ? unit % tile.lines : unit / per_line;
        const u32 position = is_across ? unit / tile.lines : unit % per_line;
        if (position < used) ++uses[(line * tile.line_stride + place_of(position, digits)) % banks];
      }
      turns += std::ranges::max(uses);
    }
  };
  for (const Stage& stage : tile.stages(pass))
    access(stage.others, tile.units_per_line, pass.length / stage.digit.radix, stage.is_across);
  if (tile.stages_input) access(tile.input_digits(), pass.length, pass.length, false);
  if (tile.stages_output) {
    access(tile.output_digits(pass), pass.length, pass.length, false);
  } else if (pass.writing == Writing::untangled) {
    access(tile.output_digits(pass), tile.units_per_line, pass.length, pass.out.is_across);
  }
  return turns;
}

/// `pads` go after each line, and after each value of the first and of the second digit.
void lay_out(Tile& tile, const std::array<u32, 3>& pads) {
  u32 size = 1;
  for (usize i = tile.digits.size(); i-- > 0;) {
    tile.digits[i].stride = size + (i < 2 ? pads.at(i + 1) : 0);
    size = tile.digits[i].stride * tile.digits[i].radix;
  }
  tile.line_stride = size + pads[0];
}

/// Tries every padding, since no rule suits all radices, and weighs conflicts against memory.
void pad(const Pass& pass, Tile& tile, usize max_shared_bytes) {
  const u32 bytes = point_bytes(pass.real);
  const u32 banks = cache_line_bytes / bytes;
  const u32 room =
      static_cast<u32>(std::min<usize>(max_shared_bytes / bytes / tile.lines, pass.length * 5 / 4 + banks));
  std::array<u32, 3> best{};
  u64 least = std::numeric_limits<u64>::max();
  for (u32 second = 0; second < (tile.digits.size() > 2 ? banks : 1); ++second) {
    for (u32 first = 0; first < (tile.digits.size() > 1 ? banks : 1); ++first) {
      for (u32 line = 0; line < (tile.lines > 1 ? banks : 1); ++line) {
        lay_out(tile, {line, first, second});
        if (tile.line_stride > room) break;
        const u64 cost = u64{count_turns(pass, tile)} * tile.line_stride;
        if (cost >= least) continue;
        least = cost;
        best = {line, first, second};
      }
    }
  }
  lay_out(tile, best);
}

}  // namespace

std::vector<Stage> Tile::stages(const Pass& pass) const {
  std::vector<Stage> all;
  const auto sweep = [&](const std::vector<Digit>& order, bool is_second) {
    for (usize i = 0; i < order.size(); ++i) {
      Stage stage{order[i], {order.rbegin(), order.rend() - static_cast<i64>(i + 1)}, 1, pass.in.is_across, false};
      for (const Digit& digit : stage.others) stage.remaining *= digit.radix;
      stage.others.insert(stage.others.end(), order.begin(), order.begin() + static_cast<i64>(i));
      // The last digit of one transform's output is the first of the next one's input, and is still in registers.
      stage.convolves = is_second && i == 0;
      if (stage.convolves) all.pop_back();
      all.push_back(std::move(stage));
    }
  };
  sweep(digits, false);
  if (pass.convolves) sweep(input_digits(), true);
  all.back().is_across = pass.out.is_across;
  return all;
}

u32 longest_line(DType real, bool is_across, usize max_shared_bytes) {
  return largest_tile_bytes(max_shared_bytes) / (is_across ? sector_bytes : point_bytes(real));
}

Tile choose_tile(const Pass& pass, const Tiling& tiling, u32 lines_each, usize max_shared_bytes) {
  const u32 bytes = point_bytes(pass.real);
  const u32 tile_bytes = largest_tile_bytes(max_shared_bytes);
  Tile tile;
  for (const u32 radix : choose_radices(pass, tiling.radix)) tile.digits.push_back({radix, 0});

  const u32 radix = tile.digits[0].radix;
  const u32 butterflies = pass.length / radix;
  tile.lines = tiling.lines != 0 ? tiling.lines : choose_lines(pass, butterflies, lines_each, tile_bytes);
  tile.lines = std::min({tile.lines, tile_bytes / (pass.length * bytes), max_units});
  const usize rounds = divide_up(butterflies, max_units / tile.lines);
  tile.units_per_line = static_cast<u32>(divide_up(butterflies, rounds));

  const bool has_short_runs = tile.digits.size() == 1 ? radix > 1 : tile.units_per_line * bytes < 2 * sector_bytes;
  tile.stages_input = has_short_runs && !pass.in.is_across;
  tile.stages_output = has_short_runs && !pass.out.is_across;
  pad(pass, tile, max_shared_bytes);

  // Without a bound, the assembler spends registers that would hold another group.
  const u32 registers = std::max(radix * bytes / 4 * 5 / 4 + 24, 56U) + (pass.convolves ? 32 : 0) +
                        (pass.reading == Reading::tangled ? 16 : 0);
  const usize by_registers = registers_per_multiprocessor / (registers * divide_up(tile.units(), 32) * 32);
  const usize by_memory = max_shared_bytes / (tile.points() * bytes + 1024);
  tile.groups_per_multiprocessor = static_cast<u32>(std::clamp<usize>(std::min(by_registers, by_memory), 1, 16));
  return tile;
}

std::array<Tile, 2> choose_fused_tiles(const std::array<Pass, 2>& passes, const Tiling& tiling,
                                       usize max_shared_bytes) {
  // Half of the traffic stays in the cache, so a second group on each multiprocessor is worth more than whole lines.
  const auto tile_of = [&](const Pass& pass) {
    const u32 bytes = point_bytes(pass.real);
    const u32 lines =
        std::max(largest_tile_bytes(max_shared_bytes) / 2 / (pass.length * bytes), 2 * sector_bytes / bytes);
    return choose_tile(pass, tiling, std::bit_floor(lines), max_shared_bytes);
  };
  std::array tiles{tile_of(passes[0]), tile_of(passes[1])};
  const usize smaller = tiles[0].units() < tiles[1].units() ? 0 : 1;
  const u32 room = tiles[1 - smaller].units() / tiles[smaller].units_per_line;
  const bool is_across = passes[smaller].in.is_across || passes[smaller].out.is_across;
  const u32 lines = std::max(is_across ? std::bit_floor(room) : room, tiles[smaller].lines);
  tiles[smaller] = choose_tile(passes[smaller], {.radix = tiling.radix, .lines = lines}, max_units, max_shared_bytes);
  return tiles;
}

}  // namespace ruda::fft
