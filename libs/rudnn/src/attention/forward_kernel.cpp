#include "attention/scores.hpp"
#include "common/launch_order.hpp"

namespace ruda::dnn::attend {
namespace {

/// Combines values in pairs, which keeps the chains short.
template <class F>
Val<f32> combined(std::vector<Val<f32>> values, F combine) {
  for (usize next = 0; next + 1 < values.size(); next += 2) values.push_back(combine(values[next], values[next + 1]));
  return values.back();
}

/// Over the four lanes that share a row.
template <class F>
Val<f32> across_row(const Val<f32>& own, F combine) {
  const Val<f32> pair = combine(own, plane_shuffle_xor(own, 1));
  return combine(pair, plane_shuffle_xor(pair, 2));
}

Val<f32> larger(const Val<f32>& a, const Val<f32>& b) { return max(a, b); }
Val<f32> added(const Val<f32>& a, const Val<f32>& b) { return a + b; }

/// The softmax of a unit's two rows, a block at a time. Weights are relative to a peak that is raised only when a score
/// is far above it, so most blocks need neither the other lanes' maxima nor a correction of the sums.
class RunningSoftmax {
 public:
  explicit RunningSoftmax(const Val<f32>& to_base_two)
      : to_base_two_(to_base_two), headroom_(8 * fast::recip(to_base_two)) {}

  /// Turns scores into weights. `correct` must follow, unless the block is the first.
  void weigh(RegisterTile<f32>& tile, bool is_first) {
    const std::array highest{combined(row_of(tile, 0), larger), combined(row_of(tile, 1), larger)};
    std::array<Var<f32>, 2> shifts{rows_[0].shift, rows_[1].shift};
    has_moved_ = is_first ? Val<bool>(true) : plane_any((highest[0] > rows_[0].limit) | (highest[1] > rows_[1].limit));
    if_(has_moved_, [&] {
      const std::array peaks{raise(rows_[0], highest[0]), raise(rows_[1], highest[1])};
      for (u32 i = 0; i < tile.held_count(); ++i) tile.set_held(i, tile.held(i) - peaks.at(row_slot(i)));
      shifts[0] = shifts[1] = 0;
    });
    for (u32 i = 0; i < tile.held_count(); ++i)
      tile.set_held(i, fast::exp2(tile.held(i) * to_base_two_ - shifts.at(row_slot(i))));
    for (u32 slot = 0; slot < 2; ++slot) rows_.at(slot).total += combined(row_of(tile, slot), added);
  }

  /// Makes the sums of earlier blocks relative to the present peaks.
  void correct(RegisterTile<f32>& sums) const {
    if_(has_moved_, [&] {
      for (u32 i = 0; i < sums.held_count(); ++i) sums.set_held(i, sums.held(i) * rows_.at(row_slot(i)).correction);
    });
  }

  /// Divides the sums by their weights' totals, and gives the logarithms of the rows' sums of exponentials.
  std::vector<Val<f32>> finish(RegisterTile<f32>& sums) const {
    std::vector<Val<f32>> inverses;
    std::vector<Val<f32>> logarithms;
    for (const Row& row : rows_) {
      const Val<f32> total = across_row(row.total, added);
      inverses.push_back(select(total == 0, 0, fast::recip(total)));
      logarithms.emplace_back((row.peak * to_base_two_ + fast::log2(total)) * std::numbers::ln2_v<f32>);
    }
    for (u32 i = 0; i < sums.held_count(); ++i) sums.set_held(i, sums.held(i) * inverses[row_slot(i)]);
    return logarithms;
  }

 private:
  struct Row {
    Var<f32> peak = -infinity;
    Var<f32> limit = -infinity;  ///< A score above it raises the peak.
    Var<f32> shift = 0.0F;       ///< The peak in base two.
    Var<f32> total = 0.0F;       ///< Of this unit's weights.
    Var<f32> correction = 0.0F;
  };

  static std::vector<Val<f32>> row_of(const RegisterTile<f32>& tile, u32 slot) {
    std::vector<Val<f32>> values;
    for (u32 i = 0; i < tile.held_count(); ++i) {
      if (row_slot(i) == slot) values.push_back(tile.held(i));
    }
    return values;
  }

  /// Gives what to subtract from the block's scores.
  Val<f32> raise(Row& row, const Val<f32>& highest) const {
    const Val<f32> peak = max(row.peak, across_row(highest, larger));
    const Val<f32> base = select(peak == -infinity, 0, peak);
    row.correction = fast::exp2((row.peak - base) * to_base_two_);
    row.total *= row.correction;
    row.peak = peak;
    // The rounding of a large shift would spoil the weights, so such a row always comes this way and subtracts exactly.
    const Val<bool> is_moderate = abs(peak * to_base_two_) < 1024;
    row.shift = select(is_moderate, peak * to_base_two_, 0);
    row.limit = select(is_moderate, peak + headroom_, -infinity);
    return base;
  }

  Val<f32> to_base_two_;
  Val<f32> headroom_;
  std::array<Row, 2> rows_;
  Var<bool> has_moved_;
};

template <class T>
class Forward {
 public:
  Forward(Parameters& parameters, const Problem& problem, const Plan& plan)
      : plan_(plan),
        q_(parameters.input(plan.dtype, "q")),
        k_(parameters.input(plan.dtype, "k")),
        v_(parameters.input(plan.dtype, "v")),
        output_(parameters.output(plan.dtype, "output")),
        log_sums_(parameters.output(DType::f32, "log_sums")),
        schedule_(parameters, plan, q_, k_),
        scores_(parameters, problem, plan, {}),
        q_tiles_(plan.own_stages, plan.rows(), plan.key_size),
        k_tiles_(plan.stages, plan.block, plan.key_size),
        v_tiles_(plan.stages, plan.block, plan.value_size),
        writer_(plan),
        keys_(plan.stages, plan.teams),
        values_(keys_.add_ring(plan.stages)),
        queries_(keys_.add_ring(plan.own_stages)) {}

  void trace() {
    follow_previous_launch();
    keys_.run([&] { schedule_.for_each([&](const Work& work) { load(work); }); }, [&] {
      const Turns turns(plan_.turns == 2 ? plan_.teams : 1);
      schedule_.for_each([&](const Work& work) { attend(work, turns); });
    });
  }

 private:
  /// In the order in which they are used: each block of keys comes before the values of the block before it.
  void load(const Work& work) const {
    const Val<u32> head = work.head / schedule_.heads_in_group();
    const auto load_block = [&](const Ring& ring, const SharedTiles<T>& tiles, const AnyView& view,
                                const Val<u32>& first) {
      ring.produce([&](const ProducerStage& stage) {
        load_rows(plan_, stage, tiles[stage], view, work.batch, head, work.other, first);
      });
    };
    load_block(keys_, k_tiles_, k_, work.begin);
    queries_.produce([&](const ProducerStage& stage) {
      load_rows(plan_, stage, q_tiles_[stage], q_, work.batch, work.head, work.own, work.first);
    });
    for_(work.begin, work.end, plan_.block, [&](const Val<u32>& first) {
      if_(first + plan_.block < work.end, [&] { load_block(keys_, k_tiles_, k_, first + plan_.block); });
      load_block(values_, v_tiles_, v_, first);
    });
  }

  /// Each step starts two products, and makes weights of the first while the second runs.
  void attend(const Work& work, const Turns& turns) const {
    RunningSoftmax softmax(scores_.to_base_two());
    RegisterTile<f32> tile(team_rows, plan_.block);
    const auto weigh = [&](const Val<u32>& first, bool is_first) {
      const Block block{work, work.head, first};
      scores_.finish(tile, block);
      softmax.weigh(tile, is_first);
      const std::vector<Val<f32>> factors = scores_.dropout_factors(tile, block);
      for (u32 i = 0; i < factors.size(); ++i) tile.set_held(i, tile.held(i) * factors[i]);
    };
    const Val<u32> own_stage = queries_.acquire();
    const SharedTile<T> q = q_tiles_[own_stage].row_block(TEAM_POS, team_rows);
    keys_.consume([&](const Val<u32>& stage) { tile.set_product(q, k_tiles_[stage].transposed()); });
    weigh(work.begin, true);
    RegisterFactor<T> weights(tile);
    RegisterTile<f32> sums(team_rows, plan_.value_size);

    for_(work.begin + plan_.block, work.end, plan_.block, [&](const Val<u32>& first) {
      const Val<u32> key_stage = keys_.acquire();
      turns.take();
      tile.start_product(q, k_tiles_[key_stage].transposed(), false);
      const Val<u32> value_stage = values_.acquire();
      sums.start_product(weights, v_tiles_[value_stage]);
      turns.pass();
      wait_products(1);
      keys_.release(key_stage);
      weigh(first, false);
      wait_products();
      values_.release(value_stage);
      softmax.correct(sums);
      weights.assign(tile);
    });
    queries_.release(own_stage);
    values_.consume([&](const Val<u32>& stage) {
      sums.start_product(weights, v_tiles_[stage]);
      wait_products();
    });

    const std::vector<Val<f32>> logarithms = softmax.finish(sums);
    writer_.write(sums.as<T>(), output_, work);
    for (u32 slot = 0; slot < 2; ++slot) {
      const Val<u32> row = work.first + TEAM_POS * team_rows + sums.held_origin()[0] + 8 * slot;
      if_((row < work.own.length) & (sums.held_origin()[1] == 0),
          [&] { log_sums_.store({work.batch, work.head, work.own.start + row}, logarithms[slot]); });
    }
  }

  const Plan& plan_;
  AnyView q_;
  AnyView k_;
  AnyView v_;
  AnyView output_;
  AnyView log_sums_;
  Schedule schedule_;
  Scores scores_;
  SharedTiles<T> q_tiles_;
  SharedTiles<T> k_tiles_;
  SharedTiles<T> v_tiles_;
  RowWriter<T> writer_;
  Pipeline keys_;
  Ring values_;
  Ring queries_;
};

}  // namespace

void trace_forward(Parameters& parameters, const Problem& problem, const Plan& plan) {
  switch (plan.dtype) {
    case DType::f16: return Forward<f16>(parameters, problem, plan).trace();
    case DType::bf16: return Forward<bf16>(parameters, problem, plan).trace();
    default: return Forward<f32>(parameters, problem, plan).trace();
  }
}

}  // namespace ruda::dnn::attend
