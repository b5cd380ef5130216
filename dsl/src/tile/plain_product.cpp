#include <ruda/dsl/plane.hpp>

#include "tile/layout.hpp"

// Products of `f32` tiles, which the tensor cores would round.
namespace ruda::detail::tile {
namespace {

/// How much of K one step takes.
constexpr u32 step = 4;

using Line = std::vector<Val<f32>>;

/// A step along K of `count` neighbouring lines, from `line + line_base` on, with loads as wide as the layout allows.
std::vector<Line> load_lines(const SharedMatrix& tile, bool is_k_contiguous, const Val<u32>& line, u32 line_base,
                             u32 count, const Val<u32>& k) {
  std::vector<Line> lines(count);
  const u32 lanes = is_k_contiguous ? step : count;
  for (u32 i = 0; i < count * step / lanes; ++i) {
    const Handle run = is_k_contiguous ? load_stored(tile, line + i, line_base, k, 0, lanes)
                                       : load_stored(tile, k + i, 0, line, line_base, lanes);
    for (u32 lane = 0; lane < lanes; ++lane) {
      lines[is_k_contiguous ? i : lane].push_back({Adopt{}, {lanes == 1 ? run : trace::extract(run, lane, {})}});
    }
  }
  return lines;
}

/// A step along K of one of this unit's rows, which it shares with three other lanes.
Line gather_line(const FactorMatrix& a, u32 row, u32 k) {
  Line line;
  for (u32 column = k; column < k + step; ++column) {
    const u32 lane = column % 16 / 8 * 4 + row % 16 / 8 * 2 + column % 2;
    const Val<f32> own(Adopt{}, {trace::extract(trace::read(a.fragments_at(row, column), {}), lane, {})});
    line.push_back(plane_shuffle(own, UNIT_POS_PLANE / 4 * 4 + column % 8 / 2));
  }
  return line;
}

/// `rows` has a line for each of the unit's rows.
void add_step(const RegisterMatrix& sums, const std::vector<Line>& rows, const SharedMatrix& b, const Val<u32>& k) {
  for (u32 column = 0; column < sums.columns; column += 8) {
    const std::vector<Line> columns = load_lines(b, b.is_transposed, first_column(sums), column, 2, k);
    for (u32 i = 0; i < sums.variables.size(); ++i) {
      if (column_offset(sums, i) / 8 != column / 8) continue;
      Line partial{{Adopt{}, {trace::read(sums.variables[i], {})}}};
      for (u32 j = 0; j < step; ++j)
        partial.push_back(fma(rows[row_slot(sums, i)][j], columns[i % 2][j], partial.back()));
      trace::assign(sums.variables[i], partial.back().handles()[0], {});
    }
  }
}

}  // namespace

void add_plain_product(const RegisterMatrix& sums, const SharedMatrix* a, const FactorMatrix* a_registers,
                       const SharedMatrix& b) {
  const auto rows_by = [&](const std::function<Line(u32)>& line) {
    std::vector<Line> rows;
    for (u32 row = 0; row < sums.rows; row += team_rows) {
      for (const u32 further : {0U, 8U}) rows.push_back(line(row + further));
    }
    return rows;
  };
  if (a == nullptr) {
    for (u32 k = 0; k < b.rows(); k += step)
      add_step(sums, rows_by([&](u32 row) { return gather_line(*a_registers, row, k); }), b, k);
    return;
  }
  for_<u32>(0, b.rows() / step, [&](const Val<u32>& i) {
    const Val<u32> k = i * step;
    add_step(sums, rows_by([&](u32 row) { return load_lines(*a, !a->is_transposed, first_row(), row, 1, k)[0]; }), b,
             k);
  });
}

}  // namespace ruda::detail::tile
