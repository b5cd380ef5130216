#include <numeric>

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

/// Which of this unit's items start a run. Those past the end do not.
std::vector<Val<bool>> run_starts(const Pass& pass, const TracedFunction& equal, const AnyArray& array,
                                  const Items& items) {
  const Items previous = load_previous(pass, array, items);
  std::vector<Val<bool>> starts;
  for (usize i = 0; i < items.size(); ++i) {
    const Val<bool> differs = !holds(equal, {previous[i], items[i]});
    starts.push_back((i == 0 ? differs | (pass.position(0) == 0) : differs) & (pass.place(i) < pass.count()));
  }
  return starts;
}

/// A plane moves `count` things to `first` and on, as far as there is `room`, with its stores aligned to whole lines.
void for_each_moved(const Val<usize>& first, const Val<u32>& count, const Val<usize>& room,
                    const std::function<void(const Val<u32>&, const Val<usize>&)>& move) {
  const Val<u32> fitting = cast<u32>(ruda::min(room - ruda::min(first, room), count));
  const Val<u32> skew = cast<u32>(first) % plane_size;
  for_(UNIT_POS_PLANE, fitting + skew, plane_size,
       [&](const Val<u32>& i) { if_(i >= skew, [&] { move(i - skew, first - skew + i); }); });
}

void trace_selection(Parameters& parameters, const Selection& selection) {
  const Tile& tile = selection.tile;
  const bool keeps_index = selection.kept == Kept::index;
  const AnyArray tested = AnyArray::input(parameters, selection.tested, "tested");
  const AnyArray other = AnyArray::input(parameters, selection.out, "other");
  const AnyArray out = AnyArray::output(parameters, selection.out, "out");
  const AnyArray rejected = AnyArray::output(parameters, selection.out, "rejected");
  const Array<i64> skipped = AnyArray::input(parameters, DType::i64, "skipped").as<i64>();
  Array<i64> count = AnyArray::output(parameters, DType::i64, "count").as<i64>();
  std::vector<Val<usize>> extents;
  while (extents.size() < selection.rank)
    extents.push_back(parameters.value<usize>(format("extent{}", extents.size())));
  const PassParameters last(parameters);

  prefetch_tile(last, tile, tested);
  const Pass pass(last, tile, tested.len());
  const Items items = pass.load((tile.trial & 16) != 0 ? tested.with_cache(Cache::streaming) : tested);
  const Items payload = selection.kept == Kept::other ? pass.load(other) : items;
  const bool compares = selection.test.parameter_types().size() == 2;
  const std::vector<Val<bool>> starts =
      compares ? run_starts(pass, selection.test, tested, items) : std::vector<Val<bool>>{};

  // Each plane packs what it keeps into a part of shared memory, from the front, and the rest from the back. So the
  // wait for earlier tiles holds no registers.
  const AnyArray packed = AnyArray::shared(keeps_index ? DType::u16 : selection.out, tile.positions(), "packed");
  const Val<u32> front = PLANE_POS * tile.plane_positions();
  const Val<u32> back = front + (tile.plane_positions() - 1);
  const Val<u32> lower_lanes = (Val<u32>(1) << UNIT_POS_PLANE) - 1;
  Var<u32> next = front;
  for (usize i = 0; i < items.size(); ++i) {
    const Val<bool> keeps = compares ? starts[i] : holds(selection.test, {items[i]}) & (pass.place(i) < pass.count());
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
  const Val<u32> kept = next - front;

  const Prefix prefix = pass.before_plane(
      cast<usize>(kept), [](const AnyItem& a, const AnyItem& b) { return AnyItem(a.to<usize>() + b.to<usize>()); });
  const Val<usize> before = ruda::select(prefix.exists.value(), prefix.value.to<usize>(), 0);
  if_(pass.is_last() && UNIT_POS == tile.units - 1, [&] { count[0] = cast<i64>(before + kept); });

  const Val<usize> room = keeps_index ? out.len() / std::max<usize>(selection.rank, 1) : out.len();
  for_each_moved(before, kept, room, [&](const Val<u32>& from, const Val<usize>& to) {
    const AnyItem item = packed.load(front + from);
    if (!keeps_index) return ((tile.trial & 8) != 0 ? out.with_cache(Cache::streaming) : out).store(to, item);
    Var<usize> rest = pass.start() + item.to<u32>();
    for (usize axis = selection.rank; axis-- > 0;) {
      out.store(to * selection.rank + axis, axis == 0 ? Val<usize>(rest) : rest % extents[axis]);
      rest /= extents[axis];
    }
  });
  if (!selection.keeps_rejected) return;
  Var<usize> first = pass.start() + front - before;
  if_(skipped.len() != 0, [&] { first += cast<usize>(skipped[0]); });
  const Val<u32> present = ruda::min(pass.count() - ruda::min(front, pass.count()), tile.plane_positions());
  for_each_moved(first, present - kept, rejected.len(),
                 [&](const Val<u32>& from, const Val<usize>& to) { rejected.store(to, packed.load(back - from)); });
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

/// One scan counts the runs that have started, and combines the values since the last start. As in a selection, each
/// plane packs its results before it waits.
void trace_runs(Parameters& parameters, const RunReduction& reduction) {
  const Tile& tile = reduction.tile;
  const Combiner& combiner = reduction.combiner;
  const ItemType& type = combiner.type();
  const AnyArray keys = AnyArray::input(parameters, reduction.keys, "keys");
  std::optional<AnyArray> values;
  if (reduction.values) values = AnyArray::input(parameters, *reduction.values, "values");
  const AnyArray out_keys = AnyArray::output(parameters, reduction.keys, "out_keys");
  const AnyArray out_values = AnyArray::output(parameters, reduction.out, "out_values");
  Array<i64> count = AnyArray::output(parameters, DType::i64, "count").as<i64>();
  const PassParameters last(parameters);

  prefetch_tile(last, tile, keys);
  if (values) prefetch_tile(last, tile, *values);
  const Pass pass(last, tile, keys.len());
  const Items own_keys = pass.load(keys);
  Items items = values ? pass.load(*values) : Items(own_keys.size(), Val<u32>(1));
  const std::vector<Val<bool>> bounds = run_bounds(pass, reduction.equal, keys, own_keys);
  for (usize i = 0; i < items.size(); ++i) items[i] = AnyItem::pair(cast<u32>(bounds[i]), combiner.take(items[i]));
  const Combine combine = restarting(combiner);
  const AnyItem through = pass.scan_rows(std::accumulate(items.begin() + 1, items.end(), items[0], combine), combine);

  const AnyArray packed_keys = AnyArray::shared(reduction.keys, tile.positions(), "packed_keys");
  const AnyArray packed_values = AnyArray::shared(type, tile.positions(), "packed_values");
  const Val<u32> front = PLANE_POS * tile.plane_positions();
  const Val<u32> opens = cast<u32>(plane_shuffle(bounds.front(), 0));
  const Val<u32> closes = cast<u32>(plane_shuffle(bounds.back(), plane_size - 1));
  AnyItem running = Prefix{plane_shuffle_up(through, 1), UNIT_POS_PLANE != 0}.before(items[0], combine);
  for (usize i = 0; i < items.size(); ++i) {
    if (i != 0) running = combine(running, items[i]);
    const Val<u32> started = front + mark_of(running).to<u32>();
    if_(bounds[i], [&] { packed_keys.store(started - 1, own_keys[i]); });
    if_(bounds[i + 1], [&] { packed_values.store(started - opens, value_of(running, type)); });
  }

  const AnyItem total = plane_shuffle(through, plane_size - 1);
  const Val<u32> starts = mark_of(total).to<u32>();
  const Prefix prefix = pass.before_plane(AnyItem::pair(cast<u64>(starts), value_of(total, type)), combine);
  const Val<usize> before = ruda::select(prefix.exists.value(), mark_of(prefix.value).to<usize>(), 0);
  if_(front >= pass.count(), [] { return_(); });
  const Val<u32> ends = starts - opens + closes;
  const Val<usize> first_end = before + opens - 1;
  const Val<bool> has_last = pass.is_last() & (front + tile.plane_positions() >= pass.count());
  if_(has_last & (UNIT_POS_PLANE == 0), [&] { count[0] = cast<i64>(first_end + ends); });

  for_each_moved(
      before, starts - cast<u32>(front + tile.plane_positions() > pass.count()), out_keys.len(),
      [&](const Val<u32>& from, const Val<usize>& to) { out_keys.store(to, packed_keys.load(front + from)); });
  for_each_moved(first_end, ends, out_values.len(), [&](const Val<u32>& from, const Val<usize>& to) {
    const Prefix earlier{value_of(prefix.value, type), (from | opens) == 0};
    out_values.store(to, earlier.before(packed_values.load(front + from), combiner));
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
