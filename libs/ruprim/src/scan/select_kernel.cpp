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

/// The keys on either side of this plane's stretch. Where there is none, another stands in.
Items load_borders(const Pass& pass, const AnyArray& array) {
  const Val<usize> first = pass.start() + pass.front();
  const Val<usize> last = array.len() - 1;
  return {array.load(ruda::min(first - 1, last)), array.load(ruda::min(first + pass.tile().plane_positions(), last))};
}

/// A bit for each of this unit's neighbouring items at which a run starts, and one for the item after them. A run
/// starts at the end of all, and none past it.
Val<u32> run_bounds(const Pass& pass, const TracedFunction& equal, const Val<usize>& length, const Items& keys,
                    const Items& borders) {
  Items around{ruda::select(UNIT_POS_PLANE == 0, borders[0], plane_shuffle_up(keys.back(), 1))};
  around.insert(around.end(), keys.begin(), keys.end());
  around.push_back(ruda::select(UNIT_POS_PLANE == plane_size - 1, borders[1], plane_shuffle_down(keys[0], 1)));
  Var<u32> bounds = cast<u32>(pass.position(0) == 0);
  for (u32 i = 0; i + 1 < around.size(); ++i) bounds |= cast<u32>(!holds(equal, {around[i], around[i + 1]})) << i;

  const Val<u32> end = cast<u32>(ruda::min(length - pass.start(), 2 * Tile::max_positions));
  const Val<u32> at_end = Val<u32>(1) << ruda::min(end - pass.place(0), 31);
  return ruda::select(end < pass.place(0), 0, (bounds & (at_end - 1)) | at_end);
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
  const Pass reading_keys = pass.in_runs_for(reduction.keys);
  const Pass reading_values = reduction.values ? pass.in_runs_for(*reduction.values) : pass;
  const Items loaded_keys = reading_keys.load({operands.keys});
  Items values = operands.values ? reading_values.load({*operands.values}) : Items(tile.items, Val<u32>(1));
  const Items borders = load_borders(pass, operands.keys);
  for (AnyItem& value : values) value = combiner.take(value);
  const Exchange key_exchange(tile, reduction.keys);
  const Exchange value_exchange(tile, type);
  if (operands.values) value_exchange.put(reading_values, values);
  const Items keys = key_exchange(reading_keys, loaded_keys, pass);
  const Val<u32> bounds = run_bounds(pass, reduction.equal, operands.keys.len(), keys, borders);
  const auto is_bound = [&](usize i) -> Val<bool> { return (bounds & (1U << i)) != 0; };
  const Val<u32> own_starts = popcount(bounds & ((1U << tile.items) - 1));
  const Val<u32> earlier_starts = pass.scan_rows(own_starts, add_counts).to<u32>() - own_starts;

  // The keys are packed first, so that they and the values never need registers together.
  sync_plane();
  const AnyArray packed_keys = key_exchange.room();
  Var<u32> next = earlier_starts;
  for (usize i = 0; i < keys.size(); ++i) if_(is_bound(i), [&] { packed_keys.store(next++, keys[i]); });
  if (operands.values) values = value_exchange.get(pass);
  const auto continued = [&](const AnyItem& running, usize i) {
    return ruda::select(is_bound(i), values[i], combiner(running, values[i]));
  };
  AnyItem tail = values[0];
  for (usize i = 1; i < values.size(); ++i) tail = continued(tail, i);
  const Combine combine = restarting(combiner);
  const AnyItem through = pass.scan_rows(AnyItem::pair(own_starts, tail), combine);

  const AnyArray packed_values = value_exchange.room();
  const Val<u32> front = pass.front();
  const Val<u32> opens = cast<u32>(plane_shuffle(is_bound(0), 0));
  const Val<u32> closes = cast<u32>(plane_shuffle(is_bound(tile.items), plane_size - 1));
  const auto pack = [&] {
    const Prefix above{value_of(plane_shuffle_up(through, 1), type), (UNIT_POS_PLANE != 0) & !is_bound(0)};
    AnyItem running = above.before(values[0], combiner);
    next = earlier_starts + (bounds & 1) - opens;
    for (usize i = 0; i < values.size(); ++i) {
      if (i != 0) running = continued(running, i);
      if_(is_bound(i + 1), [&] { packed_values.store(next++, running); });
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
      [&](const Val<u32>& from, const Val<usize>& to) { operands.out_keys.store(to, packed_keys.load(from)); });
  for_each_moved(first_end, ends, operands.out_values.len(), [&](const Val<u32>& from, const Val<usize>& to) {
    const Prefix earlier{value_of(prefix.value, type), (from | opens) == 0};
    operands.out_values.store(to, earlier.before(packed_values.load(from), combiner));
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
