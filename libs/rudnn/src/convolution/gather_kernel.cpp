#include "convolution/gather.hpp"

#include "common/launch_order.hpp"
#include "convolution/geometry.hpp"
#include "convolution/layout.hpp"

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

/// The stages of both factors, and their product.
template <class T>
class Product {
 public:
  static constexpr u32 lanes = chunk_bytes / sizeof(T);
  static constexpr u32 depth = depth_bytes / sizeof(T);

  /// A line of a stage holds the terms of one sum if `has_terms_along_lines`, and else one term of many sums.
  Product(const Plan& plan, bool has_terms_along_lines)
      : plan_(plan),
        is_along_(has_terms_along_lines),
        a_(plan.stages, is_along_ ? rows : depth, is_along_ ? depth : rows),
        b_(plan.stages, is_along_ ? plan.columns : depth, is_along_ ? depth : plan.columns) {}

  /// Starts to copy this unit's chunk of one round, or zeros.
  static void copy(const SharedTile<T>& tile, std::array<u32, 2> round, const AnyView& view,
                   const detail::Indices& indices, const Val<bool>& exists) {
    copy_async(tile(own_line(round[0]), own_chunk(round[1]) * lanes), {view.load(indices).handle(), {}}, lanes,
               select(exists, Val<u32>(lanes), 0));
  }

  /// The same for what a term meets at a position.
  static void gather(const SharedTile<T>& tile, std::array<u32, 2> round, const AnyView& x, const Geometry& geometry,
                     const Point& position, const Val<u32>& group, const Term& term) {
    std::vector<Val<u32>> at;
    Var<bool> exists = (position.outer < cast<u32>(x.shape(0))) & (term.tap.outer == 0);
    for (usize axis = 0; axis < geometry.rank(); ++axis) {
      at.push_back(geometry.source(axis, position.at[axis], term.tap.at[axis]));
      exists = exists & (at.back() < cast<u32>(x.shape(axis + 1)));
    }
    copy(tile, round, x, join_indices({position.outer}, at, {group, term.chunk * lanes}), exists);
  }

  /// Where this team's sums lie in the tile.
  Val<u32> team_top() const { return TEAM_POS * (plan_.halves_columns ? 0 : rows / 2); }
  Val<u32> team_left() const { return TEAM_POS * (plan_.halves_columns ? plan_.columns / 2 : 0); }

  /// `fill(a, b, step)` starts the copies of one step.
  RegisterTile<f32> run(
      const Work& work,
      const std::function<void(const SharedTile<T>&, const SharedTile<T>&, const Val<u32>&)>& fill) const {
    const u32 last = plan_.stages - 1;
    const auto start_step = [&](const Val<u32>& stage, const Val<u32>& step) {
      if_(step < work.end_step, [&] { fill(a_[min(stage, last)], b_[min(stage, last)], step); });
      commit_copies();
    };
    follow_previous_launch();
    for_<u32>(0, last, [&](const Val<u32>& stage) { start_step(stage, work.first_step + stage); });

    RegisterTile<f32> sums(plan_.halves_columns ? rows : rows / 2, plan_.columns / (plan_.halves_columns ? 2 : 1));
    Var<u32> stage = 0;
    Var<u32> spare = last;
    for_(work.first_step, work.end_step, [&](const Val<u32>& step) {
      wait_copies(last - 1);
      if_target(Feature::wgmma, [] { async_fence(); });
      sync_group();
      const SharedTile<T> a = is_along_ ? a_[min(stage, last)] : a_[min(stage, last)].transposed();
      const SharedTile<T> b = is_along_ ? b_[min(stage, last)].transposed() : b_[min(stage, last)];
      // Only wgmma goes on by itself while the next addresses are worked out.
      const bool copies_first = plan_.is_plain || plan_.halves_columns || std::is_same_v<T, f32>;
      if (copies_first) start_step(spare, step + last);
      sums.start_product(plan_.halves_columns ? a : a.row_block(TEAM_POS, rows / 2),
                         plan_.halves_columns ? b.column_block(TEAM_POS, plan_.columns / 2) : b);
      if (!copies_first) start_step(spare, step + last);
      wait_products();
      spare = stage;
      stage = select(stage == last, 0, stage + 1);
    });
    return sums;
  }

 private:
  const Plan& plan_;
  bool is_along_;
  SharedTiles<T> a_;
  SharedTiles<T> b_;
};

/// Of each 16 columns a unit has two pairs. Trading one with the next unit gives it four neighbours, so that a store of
/// halves fills whole sectors.
void trade_pairs(Fragment& fragment) {
  const Val<bool> is_odd = UNIT_POS % 2 == 1;
  for (usize first = 0; first < fragment.sums.size(); first += 4) {
    for (usize i = first; i < first + 2; ++i) {
      const Val<f32> near = fragment.sums[i].to<f32>();
      const Val<f32> far = fragment.sums[i + 2].to<f32>();
      const Val<f32> traded = plane_shuffle_xor(select(is_odd, near, far), 1);
      fragment.sums[i] = select(is_odd, traded, near);
      fragment.sums[i + 2] = select(is_odd, far, traded);
      fragment.offsets[i + 2][1] = fragment.offsets[i][1] + 2;
    }
  }
}

/// Rows are positions, and the sums run over taps and channels.
template <class T>
void convolution_with(Parameters& parameters, const Plan& plan, const Finish& finish) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView weight = parameters.input(plan.dtype, "weight");
  const Finisher output(parameters, finish);
  const Schedule schedule(parameters, plan);
  const Geometry& geometry = schedule.geometry;
  const Product<T> product(plan, true);
  const Work work = schedule.work();
  const Val<u32> batch = cast<u32>(x.shape(0));
  const Val<u32> filters = cast<u32>(weight.shape(1));

  std::vector<Point> positions;
  for (u32 round = 0; round < rows / round_lines; ++round)
    positions.push_back(geometry.position(work.top + own_line(round)));
  const RegisterTile<f32> sums = product.run(work, [&](const auto& a, const auto& b, const Val<u32>& step) {
    const Term term = schedule.term(step * round_chunks + own_chunk(0));
    for (u32 round = 0; round < positions.size(); ++round)
      product.gather(a, {round, 0}, x, geometry, positions[round], work.group, term);
    for (u32 round = 0; round < plan.columns / round_lines; ++round) {
      const Val<u32> filter = work.left + own_line(round);
      product.copy(b, {round, 0}, weight, join_indices({work.group, filter}, term.tap.at, {term.chunk * product.lanes}),
                   (filter < filters) & (term.tap.outer == 0));
    }
  });

  const Val<u32> first_filter = work.group * filters;
  const Val<u32> row = sums.held_origin()[0];
  const Val<u32> column = plan.neighbours == 4 ? UNIT_POS % 2 * 8 + UNIT_POS / 2 % 2 * 4 : sums.held_origin()[1];
  // Rounding changes nothing, but shows that neighbours are aligned.
  const Val<u32> left = (first_filter + work.left + product.team_left() + column) / plan.neighbours * plan.neighbours;
  for (u32 further = 0; further < sums.rows(); further += further % 64 == 0 ? 8 : 56) {
    const Point position = geometry.position(work.top + product.team_top() + row + further);
    Fragment fragment{work.part * batch + position.outer, geometry.target(position.at), left,
                      output.views()[0].shape(1)};
    fragment.column_end.emplace(first_filter + filters);
    for (u32 i = 0; i < sums.held_count(); ++i) {
      if (sums.held_offset(i)[0] != further) continue;
      fragment.offsets.push_back({0, sums.held_offset(i)[1]});
      fragment.sums.emplace_back(sums.held(i));
    }
    if (plan.neighbours == 4) trade_pairs(fragment);
    if_(position.outer < batch, [&] { output.store(fragment); });
  }
}

/// Rows are taps and channels, and the sums run over positions.
template <class T>
void weight_parts_with(Parameters& parameters, const Plan& plan) {
  const AnyView x = parameters.input(plan.dtype, "x");
  const AnyView given = parameters.input(plan.dtype, "output_gradient");
  View<f32> parts = parameters.output(DType::f32, "parts").as<f32>();
  const Schedule schedule(parameters, plan);
  const Product<T> product(plan, false);
  const Work work = schedule.work();

  std::vector<Term> terms;
  for (u32 round = 0; round < rows / product.depth; ++round)
    terms.push_back(schedule.term(work.top / product.lanes + own_chunk(round)));
  const RegisterTile<f32> sums = product.run(work, [&](const auto& a, const auto& b, const Val<u32>& step) {
    for (u32 down = 0; down < product.depth / round_lines; ++down) {
      const Point position = schedule.geometry.position(step * product.depth + own_line(down));
      for (u32 across = 0; across < terms.size(); ++across)
        product.gather(a, {down, across}, x, schedule.geometry, position, work.group, terms[across]);
      for (u32 across = 0; across < plan.columns / product.depth; ++across) {
        const Val<u32> filter = work.left + own_chunk(across) * product.lanes;
        product.copy(b, {down, across}, given, join_indices({position.outer}, position.at, {work.group, filter}),
                     (position.outer < cast<u32>(given.shape(0))) & (filter < cast<u32>(given.shape(plan.rank + 2))));
      }
    }
  });
  sums.store(parts, {work.part, work.group, work.top + product.team_top(), work.left + product.team_left()});
}

}  // namespace

void trace_convolution(Parameters& parameters, const Plan& plan, const Finish& finish) {
  (plan.dtype == DType::f16    ? convolution_with<f16>
   : plan.dtype == DType::bf16 ? convolution_with<bf16>
                               : convolution_with<f32>)(parameters, plan, finish);
}

void trace_weight_parts(Parameters& parameters, const Plan& plan) {
  (plan.dtype == DType::f16    ? weight_parts_with<f16>
   : plan.dtype == DType::bf16 ? weight_parts_with<bf16>
                               : weight_parts_with<f32>)(parameters, plan);
}

}  // namespace ruda::dnn::conv::gather
