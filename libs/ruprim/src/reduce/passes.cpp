#include "reduce/passes.hpp"

#include <algorithm>
#include <bit>

namespace ruda::prim::walk {
namespace {

// A plan does not ask the device, so that the order of a sum is the same on all of them.
constexpr usize resident_units = usize{1} << 18;
constexpr usize scratch_bytes = usize{1} << 20;

/// The longest chain of operations in a unit, which bounds the error of a sum.
constexpr usize most_steps = 128;

bool is_tensor_input(const Operand& operand) { return operand.role == Role::input && operand.source == Source::memory; }

/// The input with the most bytes to read.
usize leader_of(const Walk& walk) {
  const auto bytes = [&](const Operand& operand) {
    usize count = is_tensor_input(operand) ? operand.type.size() : 0;
    for (usize axis = 0; axis < walk.rank; ++axis) count *= operand.strides[axis] != 0 ? walk.extents[axis] : 1;
    return count;
  };
  return static_cast<usize>(std::ranges::max_element(walk.operands, {}, bytes) - walk.operands.begin());
}

/// Whether an index rises with the points from axis `first` on.
bool is_row_major(const Walk& walk, const Operand& index, usize first) {
  return std::is_sorted(index.strides.begin() + first, index.strides.begin() + walk.rank, std::greater{});
}

/// How the units of one launch share a walk. Neighbouring units take neighbouring runs along `axis`, which is the last
/// kept or the last reduced one.
struct Plan {
  Plan(const Walk& walk, usize kept, usize leader, const Task& task, bool is_first) {
    const ItemType& state = task.state;
    choose_runs(walk, kept, walk.operands[leader], state);
    results = walk.count(0, kept) / (axis < kept ? lanes : 1);
    runs = walk.count(kept, walk.rank) / (axis < kept ? 1 : lanes);

    // Long lines stream fastest if a unit loads its whole share at once. Only short code is worth unrolling that far.
    const bool is_light = !task.fusion.before && task.reducer.reduction() && state.is_scalar();
    const bool streams =
        is_light && axis >= kept && lanes > 1 && lanes <= 4 && runs >= 16 * units && walk.count() >> 24 != 0;
    if (streams) batch = 16;
    const usize batches = std::max<usize>(divide_up(runs, batch), 1);

    // A unit takes several batches, which spreads the cost of combining units, once there are units enough.
    const usize steps = std::clamp<usize>(results * batches / resident_units, 1, streams ? 1 : 4);
    const usize wanted = std::bit_ceil(divide_up(batches, steps));
    const usize line = std::clamp<usize>(std::bit_floor(128 / (lanes * walk.operands[leader].type.size())), 1, 32);
    if (axis < kept) {
      usize width = std::min<usize>(32, std::bit_ceil(walk.extents[axis] / lanes));
      while (width > std::max<usize>(line / 2, 1) && results / width < 128 && units / width < wanted) width /= 2;
      along = std::min(wanted, units / width);
    } else {
      along = std::clamp<usize>(wanted, std::min(line, std::bit_ceil(batches)), units);
    }
    tiles = divide_up(results, units / along);

    const usize all_steps = divide_up(batches, along);
    // A second launch pays sooner where few groups would be at work.
    const bool is_quick = all_steps <= (is_first && tiles < 64 ? 4 : 16);
    spans = is_quick || tiles >= 4096 ? 1 : divide_up(all_steps, steps);
    spans = std::min(spans, scratch_bytes / (walk.count(0, kept) * state.size()));
    spans = std::max(spans, divide_up(all_steps, most_steps));
    span = divide_up(all_steps, spans) * along * batch;
    spans = std::max<usize>(divide_up(runs, span), 1);
  }

  /// They do not depend on addresses, because they decide the order of a sum.
  void choose_runs(const Walk& walk, usize kept, const Operand& leader, const ItemType& state) {
    const usize last = walk.rank - 1;
    const bool is_across =
        walk.extents[kept - 1] > 1 && (walk.extents[last] == 1 || distance(leader, kept - 1) < distance(leader, last));
    axis = is_across ? kept - 1 : last;
    // Each lane of a kept axis has a state of its own, in registers and in shared memory.
    lanes = is_across ? std::clamp(static_cast<u32>(std::bit_floor(96 / state.size())), 1U, 8U) : 16;
    usize bytes = 0;
    for (const Operand& operand : walk.operands) {
      if (!is_tensor_input(operand) || operand.strides[axis] == 0) continue;
      lanes = std::min(lanes, widest_run(operand.type));
      bytes += operand.type.size();
    }
    const auto suits = [&] {
      for (usize other = 0; other < walk.rank; ++other) {
        if (other != axis && leader.strides[other] % lanes != 0) return false;
      }
      return leader.strides[axis] == 1 && (axis == kept || walk.extents[axis] % lanes == 0);
    };
    while (lanes > 1 && !suits()) lanes /= 2;
    const usize most = lanes == 1 ? 8 : std::min(4U, 32 / lanes);
    batch = static_cast<u32>(std::clamp<usize>(std::bit_floor(64 / std::max<usize>(bytes * lanes, 1)), 2, most));
  }

  usize axis = 0;
  u32 lanes = 1;
  u32 batch = 1;
  usize results = 0;  ///< In runs, if the axis is kept.
  usize runs = 0;     ///< For each of those.
  usize along = 1;    ///< How many units of a group share one. A power of two.
  usize tiles = 1;    ///< How many groups it takes to hold all results.
  usize span = 0;     ///< In runs.
  usize spans = 1;
};

void launch(const ComputeClient& client, const Walk& walk, const Plan& plan, ReduceKernel kernel, const Task& task) {
  const bool is_across = plan.axis < kernel.kept;
  Binding binding(walk);
  binding.signature.is_wide = binding.signature.is_wide || plan.tiles > (usize{1} << 22);
  for (const Operand& operand : walk.operands)
    binding.add(operand, plan.axis, is_across || operand.role == Role::input ? plan.lanes : 1);
  std::array extents = walk.extents;
  extents[plan.axis] /= plan.lanes;
  binding.add_extents(std::span(extents).first(kernel.kept));
  binding.add_extents(std::span(extents).first(walk.rank).subspan(kernel.kept));
  // Neighbouring groups read neighbouring memory.
  binding.add_extents(is_across ? std::array{plan.spans, plan.tiles} : std::array{plan.tiles, plan.spans});
  for (const usize number : {plan.results, plan.runs, plan.span, walk.extents[plan.axis] % plan.lanes})
    binding.add(number);
  binding.add(std::countr_zero(plan.along));
  kernel.batch = plan.batch;
  kernel.signature = std::move(binding.signature);
  binding.finish(reduce_kernel(kernel, task), plan.tiles * plan.spans)(client, walk);
}

/// Leaves the walk with an output for each span's state, and returns the walk that reduces those.
Walk split(const ComputeClient& client, Walk& walk, usize kept, const Plan& plan, const ItemType& state) {
  const usize results = walk.count(0, kept);
  Operand states{Role::output, Source::memory, state, client.empty<std::byte>(plan.spans * results * state.size())};
  walk.count_points(states, 0, kept);
  const bool is_across = plan.axis < kept;
  for (usize axis = 0; axis < kept && !is_across; ++axis) states.strides[axis] *= static_cast<i64>(plan.spans);
  states.strides[kept] = is_across ? static_cast<i64>(results) : 1;

  Walk next(std::span(walk.extents).first(kept + 1));
  next.extents[kept] = plan.spans;
  next.operands.emplace_back(states).role = Role::input;
  std::ranges::copy_if(walk.operands, std::back_inserter(next.operands),
                       [](const Operand& operand) { return operand.role != Role::input; });
  std::erase_if(walk.operands, [](const Operand& operand) {
    return operand.role == Role::late_input || operand.role == Role::output;
  });
  walk.operands.push_back(std::move(states));
  return next;
}

ir::Hash hash_of(const std::optional<TracedFunction>& function) { return function ? function->hash() : ir::Hash{}; }

}  // namespace

void run_passes(const ComputeClient& client, Walk& walk, usize kept, const Task& task) {
  if (walk.count(0, kept) == 0) return;
  for (bool is_first = true;; is_first = false) {
    const usize leader = leader_of(walk);
    walk.simplify(kept, walk.rank, leader);
    kept = walk.simplify(0, kept, leader);
    const Plan plan(walk, kept, leader, task, is_first);

    ReduceKernel kernel{.reduction = task.reducer.reduction(),
                        .state = task.state,
                        .is_first = is_first,
                        .is_last = plan.spans == 1,
                        .kept = kept};
    kernel.functions = {is_first ? hash_of(task.fusion.before) : ir::Hash{}, hash_of(task.reducer.combine()),
                        kernel.is_last ? hash_of(task.fusion.after) : ir::Hash{}};
    for (const Operand& operand : walk.operands) {
      if (is_first && finds_index(kernel.reduction) && operand.role == Role::input)
        kernel.is_ordered = is_row_major(walk, operand, kept);
    }
    if (kernel.is_last) return launch(client, walk, plan, kernel, task);
    Walk next = split(client, walk, kept, plan, task.state);
    launch(client, walk, plan, kernel, task);
    walk = std::move(next);
  }
}

}  // namespace ruda::prim::walk
