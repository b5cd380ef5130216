#include <numeric>

#include <ruda/dsl/any_arithmetic.hpp>

#include "scan/kernels.hpp"
#include "scan/pass.hpp"

namespace ruda::prim::scanning {
namespace {

/// The items one position before this unit's. The first of all stands in for the one before it.
Items load_previous(const Pass& pass, const AnyArray& array, const Items& items) {
  const Val<usize> own = pass.start() + ruda::min(pass.place(0), pass.count() - 1);
  AnyItem above = array.load(ruda::max(own, 1) - 1);
  Items previous;
  for (const AnyItem& item : items) {
    const AnyItem rotated = plane_shuffle(item, UNIT_POS_PLANE + (plane_size - 1));
    previous.push_back(ruda::select(UNIT_POS_PLANE == 0, above, rotated));
    above = rotated;
  }
  return previous;
}

/// A plane moves `count` things to `first` and on, as far as there is `room`, with its stores aligned to whole lines.
void for_each_moved(const Val<usize>& first, const Val<u32>& count, const Val<usize>& room,
                    const std::function<void(const Val<u32>&, const Val<usize>&)>& move) {
  const Val<u32> fitting = cast<u32>(ruda::min(room - ruda::min(first, room), count));
  const Val<u32> skew = cast<u32>(first) % plane_size;
  for_(UNIT_POS_PLANE, fitting + skew, plane_size,
       [&](const Val<u32>& i) { if_(i >= skew, [&] { move(i - skew, first - skew + i); }); });
}

struct SelectionOperands {
  SelectionOperands(Parameters& parameters, const Selection& selection)
      : tested(AnyArray::input(parameters, selection.tested, "tested")),
        other(AnyArray::input(parameters, selection.out, "other")),
        out(AnyArray::output(parameters, selection.out, "out")),
        rejected(AnyArray::output(parameters, selection.out, "rejected")),
        skipped(AnyArray::input(parameters, DType::i64, "skipped")),
        count(AnyArray::output(parameters, DType::i64, "count")) {
    while (extents.size() < selection.rank)
      extents.push_back(parameters.value<usize>(format("extent{}", extents.size())));
  }

  AnyArray tested;
  AnyArray other;
  AnyArray out;
  AnyArray rejected;
  AnyArray skipped;
  AnyArray count;
  std::vector<Val<usize>> extents;
};

AnyItem add_counts(const AnyItem& a, const AnyItem& b) { return a.fields()[0] + b.fields()[0]; }

/// A bit for each of this unit's items that is kept.
Val<u64> test_items(const Pass& pass, const Selection& selection, const AnyArray& array, const Items& items) {
  const bool compares = selection.test.parameter_types().size() == 2;
  const Items previous = compares ? load_previous(pass, array, items) : Items{};
  Var<u64> kept = cast<u64>(compares ? pass.position(0) == 0 : Val<bool>(false));
  for (usize i = 0; i < items.size(); ++i) {
    const Val<bool> keeps =
        compares ? !holds(selection.test, {previous[i], items[i]}) : holds(selection.test, {items[i]});
    kept |= cast<u64>(keeps) << i;
  }
  const Val<u32> present = (pass.count() + (plane_size - 1) - ruda::min(pass.place(0), pass.count())) / plane_size;
  return kept & ((Val<u64>(1) << present) - 1);
}

void trace_selection(Parameters& parameters, const Selection& selection) {
  const Tile& tile = selection.tile;
  const bool keeps_index = selection.kept == Kept::index;
  const SelectionOperands operands(parameters, selection);
  const PassParameters last(parameters);
  const AnyArray& out = operands.out;
  std::vector<Line> inputs{{operands.tested}};
  if (selection.kept == Kept::other) inputs.push_back({operands.other});

  const Pass pass(last, tile, operands.tested.len(), inputs);
  const Items items = pass.load(inputs.front());
  const Val<u64> marks = test_items(pass, selection, operands.tested, items);
  const Val<u32> kept = plane_sum(cast<u32>(popcount(marks)));

  // Each plane packs what it keeps into a part of shared memory, from the front, and the rest from the back. So the
  // wait for earlier tiles holds no registers.
  const AnyArray packed = AnyArray::shared(keeps_index ? DType::u16 : selection.out,
                                           selection.kept == Kept::nothing ? 1 : tile.positions(), "packed");
  const Val<u32> front = pass.front();
  const Val<u32> back = front + (tile.plane_positions() - 1);
  const auto pack = [&] {
    if (selection.kept == Kept::nothing) return;
    const Items payload = selection.kept == Kept::other ? pass.load(inputs.back()) : items;
    const Val<u32> lower_lanes = (Val<u32>(1) << UNIT_POS_PLANE) - 1;
    Var<u32> next = front;
    for (usize i = 0; i < items.size(); ++i) {
      const Val<bool> keeps = (marks & (u64{1} << i)) != 0;
      const Val<u32> keepers = plane_ballot(keeps);
      const Val<u32> slot = next + popcount(keepers & lower_lanes);
      const AnyItem item = keeps_index ? AnyItem(pass.place(i)) : payload[i];
      if (selection.keeps_rejected) {
        packed.store(ruda::select(keeps, slot, back - (pass.place(i) - slot)), item);
      } else {
        if_(keeps, [&] { packed.store(slot, item); });
      }
      next += popcount(keepers);
    }
  };

  const Prefix prefix = pass.before_plane(AnyVal(kept).to(selection.counted), add_counts, pack);
  const Val<usize> before = ruda::select(prefix.exists.value(), prefix.value.to<usize>(), 0);
  if_(pass.is_last() && UNIT_POS == tile.units - 1, [&] { operands.count.store(0, before + kept); });
  if (selection.kept == Kept::nothing) return;

  const Val<usize> room = keeps_index ? out.len() / std::max<usize>(selection.rank, 1) : out.len();
  for_each_moved(before, kept, room, [&](const Val<u32>& from, const Val<usize>& to) {
    const AnyItem item = packed.load(front + from);
    if (!keeps_index) return out.store(to, item);
    Var<usize> rest = pass.start() + item.to<u32>();
    for (usize axis = selection.rank; axis-- > 0;) {
      out.store(to * selection.rank + axis, axis == 0 ? Val<usize>(rest) : rest % operands.extents[axis]);
      rest /= operands.extents[axis];
    }
  });
  if (!selection.keeps_rejected) return;
  Var<usize> first = pass.start() + front - before;
  if_(operands.skipped.len() != 0, [&] { first += operands.skipped.load(0).to<usize>(); });
  const Val<u32> present = ruda::min(pass.count() - ruda::min(front, pass.count()), tile.plane_positions());
  for_each_moved(first, present - kept, operands.rejected.len(), [&](const Val<u32>& from, const Val<usize>& to) {
    operands.rejected.store(to, packed.load(back - from));
  });
}

/// Whether a run starts at each of this unit's neighbouring items, and at the one after them. One starts at the end of
/// all, and none past it.
std::vector<Val<bool>> run_bounds(const Pass& pass, const TracedFunction& equal, const AnyArray& array, Items keys) {
  const Val<usize> first = pass.position(0);
  const Val<usize> last = array.len() - 1;
  const Val<i32> left =
      cast<i32>(ruda::min(array.len() - pass.start(), 2 * Tile::max_positions)) - cast<i32>(pass.place(0));
  keys.push_back(array.load(ruda::min(first + keys.size(), last)));
  std::vector<Val<bool>> bounds;
  for (usize i = 0; i < keys.size(); ++i) {
    const Val<bool> differs = i == 0 ? (first == 0) | !holds(equal, {array.load(ruda::min(first - 1, last)), keys[0]})
                                     : !holds(equal, {keys[i - 1], keys[i]});
    bounds.push_back(((left > i) & differs) | (left == i));
  }
  return bounds;
}

struct RunOperands {
  RunOperands(Parameters& parameters, const RunReduction& reduction)
      : keys(AnyArray::input(parameters, reduction.keys, "keys")),
        values(reduction.values ? std::optional(AnyArray::input(parameters, *reduction.values, "values"))
                                : std::nullopt),
        out_keys(AnyArray::output(parameters, reduction.keys, "out_keys")),
        out_values(AnyArray::output(parameters, reduction.out, "out_values")),
        count(AnyArray::output(parameters, DType::i64, "count")) {}

  AnyArray keys;
  std::optional<AnyArray> values;
  AnyArray out_keys;
  AnyArray out_values;
  AnyArray count;
};

/// One scan counts the runs that have started, and combines the values since the last start. As in a selection, each
/// plane packs its results before it waits.
void trace_runs(Parameters& parameters, const RunReduction& reduction) {
  const Tile& tile = reduction.tile;
  const Combiner& combiner = reduction.combiner;
  const ItemType& type = combiner.type();
  const RunOperands operands(parameters, reduction);
  const PassParameters last(parameters);
  std::vector<Line> inputs{{operands.keys}};
  if (operands.values) inputs.push_back({*operands.values});

  const Pass pass = Pass(last, tile, operands.keys.len(), inputs).in_runs_of(tile.items);
  const Items own_keys = pass.load({operands.keys});
  Items items = operands.values ? pass.load({*operands.values}) : Items(own_keys.size(), Val<u32>(1));
  const std::vector<Val<bool>> bounds = run_bounds(pass, reduction.equal, operands.keys, own_keys);
  for (usize i = 0; i < items.size(); ++i) items[i] = AnyItem::pair(cast<u32>(bounds[i]), combiner.take(items[i]));
  const Combine combine = restarting(combiner);
  const AnyItem through = pass.scan_rows(std::accumulate(items.begin() + 1, items.end(), items[0], combine), combine);

  const AnyArray packed_keys = AnyArray::shared(reduction.keys, tile.positions(), "packed_keys");
  const AnyArray packed_values = AnyArray::shared(type, tile.positions(), "packed_values");
  const Val<u32> front = pass.front();
  const Val<u32> opens = cast<u32>(plane_shuffle(bounds.front(), 0));
  const Val<u32> closes = cast<u32>(plane_shuffle(bounds.back(), plane_size - 1));
  const auto pack = [&] {
    AnyItem running = Prefix{plane_shuffle_up(through, 1), UNIT_POS_PLANE != 0}.before(items[0], combine);
    for (usize i = 0; i < items.size(); ++i) {
      if (i != 0) running = combine(running, items[i]);
      const Val<u32> started = front + mark_of(running).to<u32>();
      if_(bounds[i], [&] { packed_keys.store(started - 1, own_keys[i]); });
      if_(bounds[i + 1], [&] { packed_values.store(started - opens, value_of(running, type)); });
    }
  };

  const AnyItem total = plane_shuffle(through, plane_size - 1);
  const Val<u32> starts = mark_of(total).to<u32>();
  const Prefix prefix =
      pass.before_plane(AnyItem::pair(AnyVal(starts).to(reduction.counted), value_of(total, type)), combine, pack);
  const Val<usize> before = ruda::select(prefix.exists.value(), mark_of(prefix.value).to<usize>(), 0);
  if_(front >= pass.count(), [] { return_(); });
  const Val<u32> ends = starts - opens + closes;
  const Val<usize> first_end = before + opens - 1;
  const Val<u32> back = front + tile.plane_positions();
  if_(pass.is_last() & (back >= pass.count()) & (UNIT_POS_PLANE == 0),
      [&] { operands.count.store(0, first_end + ends); });
  for_each_moved(
      before, starts - cast<u32>(back > pass.count()), operands.out_keys.len(),
      [&](const Val<u32>& from, const Val<usize>& to) { operands.out_keys.store(to, packed_keys.load(front + from)); });
  for_each_moved(first_end, ends, operands.out_values.len(), [&](const Val<u32>& from, const Val<usize>& to) {
    const Prefix earlier{value_of(prefix.value, type), (from | opens) == 0};
    operands.out_values.store(to, earlier.before(packed_values.load(front + from), combiner));
  });
}

}  // namespace

const Program& select_kernel(const Selection& selection) {
  static library::Kernels<decltype(selection.key())> kernels;
  return kernels.get(selection.key(), [&] {
    return trace_program("prim.select", selection.tile.options(),
                         [&](Parameters& parameters) { trace_selection(parameters, selection); });
  });
}

const Program& runs_kernel(const RunReduction& reduction) {
  static library::Kernels<decltype(reduction.key())> kernels;
  return kernels.get(reduction.key(), [&] {
    return trace_program("prim.reduce_runs", reduction.tile.options(),
                         [&](Parameters& parameters) { trace_runs(parameters, reduction); });
  });
}

}  // namespace ruda::prim::scanning
