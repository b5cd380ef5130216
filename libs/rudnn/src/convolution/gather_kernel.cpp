#include "convolution/gather.hpp"

#include "common/launch_order.hpp"
#include "convolution/geometry.hpp"
#include "convolution/layout.hpp"
#include "convolution/stages.hpp"

namespace ruda::dnn::conv::gather {
namespace {

/// In one round, the group copies so many chunks of each of so many lines.
constexpr u32 round_chunks = depth_bytes / chunk_bytes;
constexpr u32 round_lines = units / round_chunks;

Val<u32> own_line(u32 round) { return UNIT_POS / round_chunks + round * round_lines; }
Val<u32> own_chunk(u32 round) { return UNIT_POS % round_chunks + round * round_chunks; }

/// A chunk of one tap's channels. Past the last tap, its `outer` is not zero.
struct Term {
  Point tap;
  Val<u32> chunk;
};

/// This group's tile.
struct Work {
  Val<u32> top;
  Val<u32> left;
  Val<u32> group;
  Val<u32> part;
  Val<u32> first_step;
  Val<u32> end_step;
};

/// The last parameters of both kernels.
class Schedule {
 public:
  Schedule(Parameters& parameters, const Plan& plan)
      : geometry(parameters, plan.rank),
        chunks_(parameters, "chunks"),
        across_(parameters, "across"),
        groups_(parameters, "groups"),
        down_(parameters, "down"),
        steps_(parameters.value<u32>("steps")),
        part_steps_(parameters.value<u32>("part_steps")),
        columns_(plan.columns) {}

  Work work() const {
    const auto [beyond_columns, right] = across_.divide(cast<u32>(GROUP_POS));
    const auto [beyond_groups, group] = groups_.divide(beyond_columns);
    const auto [part, below] = down_.divide(beyond_groups);
    return {below * rows, right * columns_, group, part, part * part_steps_, min((part + 1) * part_steps_, steps_)};
  }

  Term term(const Val<u32>& number) const {
    const auto [tap, chunk] = chunks_.divide(number);
    return {geometry.tap(tap), chunk};
  }

  Geometry geometry;

 private:
  Divisor chunks_;
  Divisor across_;
  Divisor groups_;
  Divisor down_;
  Val<u32> steps_;
  Val<u32> part_steps_;
  u32 columns_;
};

/// Fills one stage.
struct Filler {
  /// Starts to copy this unit's chunk of one round, or zeros.
  void copy(usize factor, std::array<u32, 2> round, const AnyView& view, const detail::Indices& indices,
            const Val<bool>& exists) const {
    const u32 lanes = chunk_lanes(view.dtype());
    copy_async(stages.place(factor, stage, own_line(round[0]), own_chunk(round[1])), {view.load(indices).handle(), {}},
               lanes, select(exists, Val<u32>(lanes), 0));
  }

  /// The same for what a term meets at a position.
  void gather(std::array<u32, 2> round, const AnyView& x, const Geometry& geometry, const Point& position,
              const Val<u32>& group, const Term& term) const {
    std::vector<Val<u32>> at;
    Var<bool> exists = (position.outer < cast<u32>(x.shape(0))) & (term.tap.outer == 0);
    for (usize axis = 0; axis < geometry.rank(); ++axis) {
      at.push_back(geometry.source(axis, position.at[axis], term.tap.at[axis]));
      exists = exists & (at.back() < cast<u32>(x.shape(axis + 1)));
    }
    copy(0, round, x, join_indices({position.outer}, at, {group, term.chunk * chunk_lanes(x.dtype())}), exists);
  }

  const Stages& stages;
  Val<u32> stage;
};

/// `fill(filler, step)` starts the copies of one step.
void sum_steps(const Plan& plan, Stages& stages, const Work& work,
               const std::function<void(const Filler&, const Val<u32>&)>& fill) {
  const u32 last = plan.stages - 1;
  const auto start_step = [&](const Val<u32>& stage, const Val<u32>& step) {
    if_(step < work.end_step, [&] { fill({stages, stage}, step); });
    commit_copies();
  };
  follow_previous_launch();
  for_<u32>(0, last, [&](const Val<u32>& stage) { start_step(stage, work.first_step + stage); });

  Var<u32> stage = 0;
  Var<u32> spare = last;
  for_(work.first_step, work.end_step, [&](const Val<u32>& step) {
    wait_copies(last - 1);
    stages.multiply(stage, [&] { start_step(spare, step + last); });
    spare = stage;
    stage = select(stage == last, 0, stage + 1);
  });
}

}  // namespace

/// Rows are positions, and the sums run over taps and channels.
void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView weight = parameters.input(plan.dtype, "weight");
  const Finisher output(parameters, finish);
  const Schedule schedule(parameters, plan);
  const Geometry& geometry = schedule.geometry;
  const std::unique_ptr<Stages> stages = Stages::make(plan, true);
  const Work work = schedule.work();
  const Val<u32> batch = cast<u32>(x.shape(0));
  const Val<u32> filters = cast<u32>(weight.shape(1));

  std::vector<Point> positions;
  for (u32 round = 0; round < rows / round_lines; ++round)
    positions.push_back(geometry.position(work.top + own_line(round)));
  sum_steps(plan, *stages, work, [&](const Filler& filler, const Val<u32>& step) {
    const Term term = schedule.term(step * round_chunks + own_chunk(0));
    for (u32 round = 0; round < positions.size(); ++round)
      filler.gather({round, 0}, x, geometry, positions[round], work.group, term);
    for (u32 round = 0; round < plan.columns / round_lines; ++round) {
      const Val<u32> filter = work.left + own_line(round);
      filler.copy(1, {round, 0}, weight,
                  join_indices({work.group, filter}, term.tap.at, {term.chunk * chunk_lanes(plan.dtype)}),
                  (filter < filters) & (term.tap.outer == 0));
    }
  });

  const Val<u32> first_filter = work.group * filters;
  stages->for_each_row([&](const RowOfSums& held) {
    const Point position = geometry.position(work.top + held.row);
    // Rounding changes nothing, but shows that neighbours are aligned.
    const Val<u32> column = (first_filter + work.left + held.column) / plan.neighbours * plan.neighbours;
    if_(position.outer < batch, [&] {
      output.store({work.part * batch + position.outer, geometry.target(position.at), column,
                    output.views()[0].shape(1), held.offsets, held.sums, Val<usize>(first_filter + filters)});
    });
  });
}

/// Rows are taps and channels, and the sums run over positions.
void trace_weight_parts(Parameters& parameters, const Plan& plan, const Finish& parts) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView given = parameters.input(plan.dtype, "output_gradient");
  const Finisher output(parameters, parts);
  const Schedule schedule(parameters, plan);
  const std::unique_ptr<Stages> stages = Stages::make(plan, false);
  const Work work = schedule.work();
  const u32 lanes = chunk_lanes(plan.dtype);
  const u32 depth = round_chunks * lanes;

  std::vector<Term> terms;
  for (u32 round = 0; round < rows / depth; ++round)
    terms.push_back(schedule.term(work.top / lanes + own_chunk(round)));
  sum_steps(plan, *stages, work, [&](const Filler& filler, const Val<u32>& step) {
    for (u32 down = 0; down < depth / round_lines; ++down) {
      const Point position = schedule.geometry.position(step * depth + own_line(down));
      for (u32 across = 0; across < terms.size(); ++across)
        filler.gather({down, across}, x, schedule.geometry, position, work.group, terms[across]);
      for (u32 across = 0; across < plan.columns / depth; ++across) {
        const Val<u32> filter = work.left + own_chunk(across) * lanes;
        filler.copy(1, {down, across}, given, join_indices({position.outer}, position.at, {work.group, filter}),
                    (position.outer < cast<u32>(given.shape(0))) & (filter < cast<u32>(given.shape(plan.rank + 2))));
      }
    }
  });

  const Val<usize> matrix = work.part * x.shape(plan.rank + 1) + work.group;
  stages->for_each_row([&](const RowOfSums& held) {
    output.store(
        {matrix, work.top + held.row, work.left + held.column, output.views()[0].shape(1), held.offsets, held.sums});
  });
}

}  // namespace ruda::dnn::conv::gather
