#pragma once

#include <bit>
#include <stdexcept>
#include <vector>

#include <ruda/dsl/dsl.hpp>

namespace bench {

/// How a transpose divides its input among groups.
struct Tiling {
  ruda::u32 rows = 64;
  ruda::u32 columns = 64;
  ruda::u32 units = 256;

  /// Consecutive groups go down this many tiles before moving right. More makes longer writes and shorter reads.
  ruda::u32 band = 256;

  void validate() const {
    const bool powers = std::has_single_bit(rows) && std::has_single_bit(columns) && std::has_single_bit(units);
    if (!powers || rows < 32 || columns < 32 || rows * columns < 16 * units || band == 0) {
      throw std::invalid_argument("a tile's sides are powers of two from 32, with 16 or more elements to a unit");
    }
  }

  ruda::Grid grid(ruda::usize matrix_rows, ruda::usize matrix_columns) const {
    const ruda::usize band_rows = ruda::usize{rows} * band;
    const ruda::usize bands = (matrix_rows + band_rows - 1) / band_rows;
    return {.groups = bands * band * ((matrix_columns + columns - 1) / columns), .units = units};
  }
};

/// Transposes a matrix of `height` by `width` blocks, each `N` by `N` elements. A unit turns whole blocks in its
/// registers, so every access to global and to shared memory moves a vector.
template <ruda::u32 N>
auto transpose_kernel(const Tiling& tiling) {
  using namespace ruda;
  using Line = Vector<f32, N>;
  tiling.validate();
  const u32 down = tiling.rows / N;
  const u32 across = tiling.columns / N;

  const auto body = [&](const Array<Line>& in, Array<Line>& out, Val<usize> height, Val<usize> width) {
    const Val<u32> tiles_across = cast<u32>((width + (across - 1)) / across);
    const Val<u32> strip = cast<u32>(GROUP_POS) / tiling.band;
    const Val<usize> top = cast<usize>(strip / tiles_across * tiling.band + cast<u32>(GROUP_POS) % tiling.band) * down;
    const Val<usize> left = cast<usize>(strip % tiles_across) * across;
    if_(top >= height, [&] { return_(); });

    // The tile is kept as the output has it. The xor spreads both its rows and its columns over all 32 banks.
    Shared<Line> tile(tiling.columns * down);
    const auto slot = [&](const Val<u32>& row, const Val<u32>& line) {
      return row * down + (line ^ (row / N % (32 / N)));
    };

    // Past the edges, units read the last block again. With no branch, all of a unit's loads are in flight together.
    std::vector<Val<Line>> lines;
    for (u32 first = 0; first < down * across; first += tiling.units) {
      const Val<usize> row = min(top + (first + UNIT_POS) / across, height - 1);
      const Val<usize> column = min(left + (first + UNIT_POS) % across, width - 1);
      for (u32 i = 0; i < N; ++i) lines.push_back(in[(row * N + i) * width + column]);
    }
    for (u32 first = 0; first < down * across; first += tiling.units) {
      for (u32 j = 0; j < N; ++j) {
        Var<Line> turned;
        for (u32 i = 0; i < N; ++i) turned[i] = lines[first / tiling.units * N + i][j];
        tile[slot((first + UNIT_POS) % across * N + j, (first + UNIT_POS) / across)] = turned;
      }
    }
    sync_group();

    for (u32 first = 0; first < tiling.columns * down; first += tiling.units) {
      const Val<u32> row = (first + UNIT_POS) / down;
      const Val<u32> line = (first + UNIT_POS) % down;
      const Val<Line> value = tile[slot(row, line)];
      if_(left * N + row < width * N && top + line < height,
          [&] { out[(left * N + row) * height + top + line] = value; });
    }
  };
  return Kernel{"transpose", {.max_units = tiling.units}, body};
}

}  // namespace bench
