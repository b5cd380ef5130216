#include "attention/scores.hpp"
#include "common/launch_order.hpp"

// With weights p = exp(score - log sum), and g = output gradient * v^T, the gradient of a score is p * (g - mean),
// where the mean of g under p is the product of the output with its gradient. The statistics are each query's log sum
// and mean.
namespace ruda::dnn::attend {
namespace {

enum class Statistic : u8 { log_sum, mean };

/// Two neighbouring queries have both their log sums first, so that a unit loads a pair of either.
Val<usize> index_of(Statistic statistic, const Val<u32>& query) {
  return cast<usize>(query / 2) * 4 + query % 2 + 2 * static_cast<u32>(statistic);
}

/// Each side has two tensors: q and the output's gradient, or k and v. The first two multiply to the scores and the
/// second two to g, whichever side is the group's own, so one kernel serves both.
template <class T>
class Gradients {
 public:
  Gradients(Parameters& parameters, const Problem& problem, const Plan& plan, const BiasSums& bias_sums)
      : plan_(plan),
        q_(parameters.input(plan.dtype, "q")),
        k_(parameters.input(plan.dtype, "k")),
        v_(parameters.input(plan.dtype, "v")),
        given_(parameters.input(plan.dtype, "output_gradient")),
        statistics_(parameters.input(DType::f32, "statistics")),
        first_gradient_(declare(parameters, plan.pass != Pass::value_gradient, "gradient")),
        value_gradient_(declare(parameters, plan.pass >= Pass::value_gradient, "value_gradient")),
        schedule_(parameters, plan, q_, k_),
        scores_(parameters, problem, plan, bias_sums),
        own_{{{plan.own_stages, plan.rows(), plan.key_size}, {plan.own_stages, plan.rows(), plan.value_size}}},
        other_{{{plan.stages, plan.block, plan.key_size}, {plan.stages, plan.block, plan.value_size}}},
        writer_(plan),
        staged_statistics_(Shared<f32>::aligned(owns_keys(plan.pass) ? 2 * plan.block * plan.stages : 4, 16)),
        blocks_(plan.stages, plan.teams),
        tiles_(blocks_.add_ring(plan.own_stages)) {}

  void trace() {
    follow_previous_launch();
    blocks_.run([&] { schedule_.for_each([&](const Work& work) { load(work); }); }, [&] {
      const Turns turns(plan_.turns == 2 ? plan_.teams : 1);
      schedule_.for_each([&](const Work& work) { differentiate(work, turns); });
    });
  }

 private:
  /// Gives one for an element of a tile.
  using Statistics = std::function<Val<f32>(Statistic, u32)>;

  std::optional<AnyView> declare(Parameters& parameters, bool is_wanted, std::string_view name) const {
    return is_wanted ? std::optional(parameters.output(plan_.dtype, name)) : std::nullopt;
  }

  /// A head of keys collects from all the heads of queries that share it.
  void for_each_block(const Work& work, const std::function<void(const Block&)>& body) const {
    const auto for_head = [&](const Val<u32>& head) {
      for_(work.begin, work.end, plan_.block, [&](const Val<u32>& first) { body({work, head, first}); });
    };
    if (!owns_keys(plan_.pass)) return for_head(work.head);
    for_(work.head * schedule_.heads_in_group(), (work.head + 1) * schedule_.heads_in_group(), for_head);
  }

  void load(const Work& work) const {
    const bool of_keys = owns_keys(plan_.pass);
    const auto load_side = [&](const ProducerStage& stage, const std::array<SharedTiles<T>, 2>& tiles, bool is_keys,
                               const Val<u32>& head, const Span& span, const Val<u32>& first) {
      load_rows(plan_, stage, tiles[0][stage], is_keys ? k_ : q_, work.batch, head, span, first);
      load_rows(plan_, stage, tiles[1][stage], is_keys ? v_ : given_, work.batch, head, span, first);
    };
    tiles_.produce(
        [&](const ProducerStage& stage) { load_side(stage, own_, of_keys, work.head, work.own, work.first); });
    const Val<u32> key_head = work.head / schedule_.heads_in_group();
    for_each_block(work, [&](const Block& block) {
      blocks_.produce([&](const ProducerStage& stage) {
        load_side(stage, other_, !of_keys, of_keys ? block.head : key_head, work.other, block.first);
        if (!of_keys) return;
        stage.load_run(staged_statistics_, stage * (2 * plan_.block), statistics_.as<f32>(),
                       {work.batch, block.head, 2 * cast<usize>(work.statistics_start + block.first)}, 2 * plan_.block);
      });
    });
  }

  /// Those of a unit's two rows. A row past the end is not stored, so any will do for it.
  Statistics statistics_of_rows(const Work& work, const RegisterTile<f32>& tile) const {
    std::vector<Val<f32>> values;
    for (u32 slot = 0; slot < 2; ++slot) {
      const Val<u32> row = work.first + TEAM_POS * team_rows + tile.held_origin()[0] + 8 * slot;
      const Val<u32> query = work.statistics_start + min(row, work.own.length - 1);
      for (const Statistic statistic : {Statistic::log_sum, Statistic::mean})
        values.push_back(statistics_.load({work.batch, work.head, index_of(statistic, query)}).to<f32>());
    }
    return [=](Statistic statistic, u32 i) { return values[2 * row_slot(i) + static_cast<u32>(statistic)]; };
  }

  /// They are loaded only as they are used, because there are no registers to keep them in.
  Statistics statistics_of_columns(const Val<u32>& stage, const RegisterTile<f32>& tile) const {
    const Val<usize> first = cast<usize>(stage * plan_.block + tile.held_origin()[1]) * 2;
    return [=, this, &tile](Statistic statistic, u32 i) -> Val<f32> {
      const u32 offset = tile.held_offset(i)[1] / 2 * 4 + 2 * static_cast<u32>(statistic);
      const Val<Vector<f32, 2>> pair = staged_statistics_.load<2>(first + offset);
      return pair[i % 2];
    };
  }

  void differentiate(const Work& work, const Turns& turns) const {
    RegisterTile<f32> first_sums(team_rows, first_gradient_ ? plan_.key_size : 8);
    RegisterTile<f32> value_sums(team_rows, value_gradient_ ? plan_.value_size : 8);
    const Statistics of_rows = owns_keys(plan_.pass) ? nullptr : statistics_of_rows(work, first_sums);
    const Val<u32> own_stage = tiles_.acquire();
    const auto own = [&](usize i) { return own_.at(i)[own_stage].row_block(TEAM_POS, team_rows); };

    for_each_block(work, [&](const Block& block) {
      const Val<u32> stage = blocks_.acquire();
      RegisterTile<f32> weights(team_rows, plan_.block);
      RegisterTile<f32> slopes(team_rows, plan_.block);
      turns.take();
      weights.start_product(own(0), other_[0][stage].transposed(), false);
      if (first_gradient_) slopes.start_product(own(1), other_[1][stage].transposed(), false);
      turns.pass();
      weigh(weights, slopes, block, of_rows ? of_rows : statistics_of_columns(stage, weights));

      const RegisterFactor<T> packed_weights(weights);
      const RegisterFactor<T> packed_slopes(slopes);
      turns.take();
      if (value_gradient_) value_sums.start_product(packed_weights, other_[1][stage]);
      if (first_gradient_) first_sums.start_product(packed_slopes, other_[0][stage]);
      turns.pass();
      wait_products();
      blocks_.release(stage);
    });
    tiles_.release(own_stage);

    const auto scaled = [&](const Val<f32>& sum) { return cast<T>(sum * scores_.scale()); };
    if (first_gradient_) writer_.write(first_sums.map(scaled), *first_gradient_, work);
    if (value_gradient_) writer_.write(value_sums.as<T>(), *value_gradient_, work);
  }

  /// Turns the two running products into the weights after dropout, and the gradients of the scaled products.
  void weigh(RegisterTile<f32>& weights, RegisterTile<f32>& slopes, const Block& block,
             const Statistics& statistics) const {
    wait_products(first_gradient_ ? 1 : 0);
    const std::vector<Val<f32>> derivatives = scores_.finish(weights, block);
    for (u32 i = 0; i < weights.held_count(); ++i) {
      const Val<f32> score = weights.held(i);
      const Val<f32> log_sum = statistics(Statistic::log_sum, i);
      weights.set_held(i, fast::exp2(scores_.are_changed() ? Val<f32>((score - log_sum) * scores_.to_base_two())
                                                           : Val<f32>(score * scores_.to_base_two() - log_sum)));
    }
    const std::vector<Val<f32>> factors = scores_.dropout_factors(weights, block);
    wait_products();
    for (u32 i = 0; i < weights.held_count(); ++i) {
      const Val<f32> kept = factors.empty() ? slopes.held(i) : Val<f32>(slopes.held(i) * factors[i]);
      slopes.set_held(i, weights.held(i) * (kept - statistics(Statistic::mean, i)));
    }
    scores_.add_bias_gradient(slopes, block);
    // Where a key is not seen, the function's derivative may be anything.
    for (u32 i = 0; i < derivatives.size(); ++i)
      slopes.set_held(i, select(weights.held(i) == 0, 0, slopes.held(i) * derivatives[i]));
    for (u32 i = 0; i < factors.size(); ++i) weights.set_held(i, weights.held(i) * factors[i]);
  }

  const Plan& plan_;
  AnyView q_;
  AnyView k_;
  AnyView v_;
  AnyView given_;
  AnyView statistics_;
  std::optional<AnyView> first_gradient_;
  std::optional<AnyView> value_gradient_;
  Schedule schedule_;
  Scores scores_;
  std::array<SharedTiles<T>, 2> own_;
  std::array<SharedTiles<T>, 2> other_;
  RowWriter<T> writer_;
  Shared<f32> staged_statistics_;
  Pipeline blocks_;
  Ring tiles_;
};

/// The product of one row of each, by eight neighbouring lanes.
Val<f32> row_product(const AnyView& a, const AnyView& b, const Work& work, const Val<u32>& row, u32 columns) {
  const auto run = static_cast<u32>(16 / size_of(a.dtype()));
  const Val<u32> within = work.own.start + row;
  Var<f32> sum = 0.0F;
  for (u32 across = 0; across < columns; across += 8 * run) {
    const Val<usize> first = cast<usize>(UNIT_POS % 8) * run + across;
    const auto add = [&](const Val<usize>& column) {
      sum += a.load({work.batch, work.head, within, column}).to<f32>() *
             b.load({work.batch, work.head, within, column}).to<f32>();
    };
    if_(row < work.own.length, [&] {
      if_(first + run <= a.shape(3), [&] {
        for (u32 i = 0; i < run; ++i) add(first + i);
      }).else_([&] { for_(first, a.shape(3), add); });
    });
  }
  for (const u32 distance : {1U, 2U, 4U}) sum += plane_shuffle_xor(sum, distance);
  return sum;
}

}  // namespace

void trace_statistics(Parameters& parameters, const Problem& problem, const Plan& plan) {
  const AnyView q = parameters.input(plan.dtype, "q");
  const AnyView k = parameters.input(plan.dtype, "k");
  const AnyView output = parameters.input(plan.dtype, "output");
  const AnyView given = parameters.input(plan.dtype, "output_gradient");
  const AnyView log_sums = parameters.input(DType::f32, "log_sums");
  const AnyView statistics = parameters.output(DType::f32, "statistics");
  const Schedule schedule(parameters, plan, q, k);
  const Scores scores(parameters, problem, plan, {});
  follow_previous_launch();
  schedule.for_each([&](const Work& work) {
    for_(work.first + UNIT_POS / 8, work.first + statistics_rows, GROUP_DIM / 8, [&](const Val<u32>& row) {
      const Val<f32> mean = row_product(output, given, work, row, plan.value_size);
      if_(UNIT_POS % 8 != 0, [] { continue_(); });
      // An infinite sum makes every weight zero, for a query that sees no key or does not exist.
      Var<f32> log_sum = -infinity;
      if_(row < work.own.length,
          [&] { log_sum = log_sums.load({work.batch, work.head, work.own.start + row}).to<f32>(); });
      const f32 unit = scores.are_changed() ? 1 : std::numbers::log2e_v<f32>;
      const Val<u32> query = work.statistics_start + row;
      statistics.store({work.batch, work.head, index_of(Statistic::log_sum, query)},
                       select(log_sum == -infinity, infinity, log_sum * unit));
      statistics.store({work.batch, work.head, index_of(Statistic::mean, query)}, mean);
    });
  });
}

void trace_gradients(Parameters& parameters, const Problem& problem, const Plan& plan, const BiasSums& bias_sums) {
  switch (plan.dtype) {
    case DType::f16: return Gradients<f16>(parameters, problem, plan, bias_sums).trace();
    case DType::bf16: return Gradients<bf16>(parameters, problem, plan, bias_sums).trace();
    default: return Gradients<f32>(parameters, problem, plan, bias_sums).trace();
  }
}

}  // namespace ruda::dnn::attend
