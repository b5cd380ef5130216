#include "convolution/stages.hpp"

#include "convolution/layout.hpp"

namespace ruda::dnn::conv::gather {
namespace {

/// Of each 16 columns a unit has two pairs. Trading one with the next unit gives it four neighbours, so that a store of
/// halves fills whole sectors.
void trade_pairs(RowOfSums& held) {
  const Val<bool> is_odd = UNIT_POS % 2 == 1;
  for (usize first = 0; first < held.sums.size(); first += 4) {
    for (usize i = first; i < first + 2; ++i) {
      const Val<f32> near = held.sums[i].to<f32>();
      const Val<f32> far = held.sums[i + 2].to<f32>();
      const Val<f32> traded = plane_shuffle_xor(select(is_odd, near, far), 1);
      held.sums[i] = select(is_odd, traded, near);
      held.sums[i + 2] = select(is_odd, far, traded);
      held.offsets[i + 2][1] = held.offsets[i][1] + 2;
    }
  }
}

/// For the tensor cores. The teams have half of the rows each, but `mma_sync` reads less if they halve a wide tile's
/// columns.
template <class T>
class TileStages : public Stages {
 public:
  TileStages(const Plan& plan, bool is_along_lines)
      : plan_(plan),
        is_along_(is_along_lines),
        halves_columns_(!plan.has_wgmma && plan.columns == 128),
        tiles_{make_tiles(rows), make_tiles(plan.columns)},
        sums_(halves_columns_ ? rows : rows / 2, halves_columns_ ? plan.columns / 2 : plan.columns) {}

  detail::Place place(usize factor, const Val<u32>& stage, const Val<u32>& line, const Val<u32>& chunk) const override {
    return tile(factor, stage)(line, chunk * chunk_lanes(plan_.dtype));
  }

  void multiply(const Val<u32>& stage, const std::function<void()>& meanwhile) override {
    if (plan_.has_wgmma) async_fence();
    sync_group();
    const SharedTile<T> a = is_along_ ? tile(0, stage) : tile(0, stage).transposed();
    const SharedTile<T> b = is_along_ ? tile(1, stage).transposed() : tile(1, stage);
    if (!plan_.has_wgmma) meanwhile();
    sums_.start_product(halves_columns_ ? a : a.row_block(TEAM_POS, rows / 2),
                        halves_columns_ ? b.column_block(TEAM_POS, plan_.columns / 2) : b);
    if (plan_.has_wgmma) meanwhile();
    wait_products();
  }

  void for_each_row(const std::function<void(const RowOfSums&)>& use) const override {
    const bool trades = plan_.neighbours == 4;
    const Val<u32> row = sums_.held_origin()[0] + TEAM_POS * (halves_columns_ ? 0 : sums_.rows());
    const Val<u32> own = trades ? UNIT_POS % 2 * 8 + UNIT_POS / 2 % 2 * 4 : sums_.held_origin()[1];
    std::map<u32, RowOfSums> by_row;
    for (u32 i = 0; i < sums_.held_count(); ++i) {
      const auto [down, across] = sums_.held_offset(i);
      if (!by_row.contains(down))
        by_row.emplace(down, RowOfSums{row + down, own + TEAM_POS * (halves_columns_ ? sums_.columns() : 0)});
      by_row.at(down).offsets.push_back({0, across});
      by_row.at(down).sums.emplace_back(sums_.held(i));
    }
    for (auto& [down, held] : by_row) {
      if (trades) trade_pairs(held);
      use(held);
    }
  }

 private:
  SharedTiles<T> make_tiles(u32 side) const {
    constexpr u32 depth = depth_bytes / sizeof(T);
    return {plan_.stages, is_along_ ? side : depth, is_along_ ? depth : side};
  }

  SharedTile<T> tile(usize factor, const Val<u32>& stage) const {
    return tiles_.at(factor)[min(stage, plan_.stages - 1)];
  }

  const Plan& plan_;
  bool is_along_;
  bool halves_columns_;
  std::array<SharedTiles<T>, 2> tiles_;
  RegisterTile<f32> sums_;
};

/// Exact products of `f32`. The group is a square of 16 by 16 units, each with its share of the rows and of the
/// columns.
class PlainStages : public Stages {
 public:
  // A 16-byte read of shared memory takes half the time if each lane reads what the lane 1, or each the lane 2, away
  // does.
  PlainStages(const Plan& plan, bool is_along_lines)
      : factors_{Factor(plan, is_along_lines, rows, PLANE_POS / 2 * 4 + UNIT_POS / 16 % 2 * 2 + UNIT_POS / 2 % 2),
                 Factor(plan, is_along_lines, plan.columns, PLANE_POS % 2 * 8 + UNIT_POS / 4 % 4 * 2 + UNIT_POS % 2)},
        sums_(usize{rows / square} * (plan.columns / square)) {}

  detail::Place place(usize factor, const Val<u32>& stage, const Val<u32>& line, const Val<u32>& chunk) const override {
    const Factor& of = factors_.at(factor);
    return of.memory[stage * of.stage_size + line * of.pitch + chunk * run];
  }

  void multiply(const Val<u32>& stage, const std::function<void()>& meanwhile) override {
    sync_group();
    meanwhile();
    for_<u32>(0, depth / run, [&](const Val<u32>& slice) {
      const std::vector<Val<f32>> lefts = factors_[0].read(stage, slice);
      const std::vector<Val<f32>> rights = factors_[1].read(stage, slice);
      const u32 count = factors_[1].count;
      for (u32 i = 0; i < sums_.size() * run; ++i) {
        // The order finishes with what one load brought before it needs the next.
        const u32 row = i % factors_[0].count;
        const u32 rest = i / factors_[0].count;
        const u32 column = factors_[1].is_along ? rest / run : rest % count;
        const u32 term = factors_[1].is_along ? rest % run : rest / count;
        sums_[row * count + column] += lefts[row * run + term] * rights[column * run + term];
      }
    });
  }

  void for_each_row(const std::function<void(const RowOfSums&)>& use) const override {
    const auto& [a, b] = factors_;
    for (u32 row = 0; row < a.count; ++row) {
      RowOfSums held{a.first + a.offset(row), b.first};
      for (u32 column = 0; column < b.count; ++column) {
        held.offsets.push_back({0, b.offset(column)});
        held.sums.emplace_back(sums_[row * b.count + column]);
      }
      use(held);
    }
  }

 private:
  static constexpr u32 square = 16;
  static constexpr u32 run = chunk_lanes(DType::f32);
  static constexpr u32 depth = depth_bytes / sizeof(f32);

  struct Factor {
    /// Lines of terms are padded by a chunk, which puts neighbouring ones in different banks.
    Factor(const Plan& plan, bool is_along_lines, u32 side, const Val<u32>& unit)
        : is_along(is_along_lines),
          count(side / square),
          pitch(is_along ? depth + run : side),
          stage_size(pitch * (is_along ? side : depth)),
          first(unit * (is_along ? 1 : run)),
          memory(Shared<f32>::aligned(usize{plan.stages} * stage_size, chunk_bytes)) {}

    /// How far the unit's row or column `i` is from its first.
    u32 offset(u32 i) const { return is_along ? i * square : i / run * square * run + i % run; }

    /// Four terms of each of the unit's rows or columns.
    std::vector<Val<f32>> read(const Val<u32>& stage, const Val<u32>& slice) const {
      const Val<usize> start =
          stage * stage_size + (is_along ? first * pitch + slice * run : first + slice * (run * pitch));
      std::vector<Val<Vector<f32, run>>> chunks;
      for (u32 i = 0; i < count; ++i)
        chunks.push_back(
            memory.load<run>(start + (is_along ? offset(i) * pitch : i % run * pitch + offset(i / run * run))));
      std::vector<Val<f32>> values;
      for (u32 i = 0; i < count; ++i) {
        for (u32 term = 0; term < run; ++term)
          values.push_back(is_along ? chunks[i][term] : chunks[i / run * run + term][i % run]);
      }
      return values;
    }

    bool is_along;
    u32 count;
    u32 pitch;
    u32 stage_size;
    Val<u32> first;
    Shared<f32> memory;
  };

  std::array<Factor, 2> factors_;
  std::vector<Var<f32>> sums_;
};

}  // namespace

std::unique_ptr<Stages> Stages::make(const Plan& plan, bool is_along_lines) {
  if (plan.dtype == DType::f16) return std::make_unique<TileStages<f16>>(plan, is_along_lines);
  if (plan.dtype == DType::bf16) return std::make_unique<TileStages<bf16>>(plan, is_along_lines);
  return std::make_unique<PlainStages>(plan, is_along_lines);
}

}  // namespace ruda::dnn::conv::gather
