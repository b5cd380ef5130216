#include <ruda/ruprim/collectives.hpp>

#include <ruda/dsl/control.hpp>
#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/plane.hpp>

namespace ruda::prim::detail {
namespace {

constexpr u32 max_planes = 32;

Val<u32> highest_lane(const Val<u32>& lanes) { return 31 - countl_zero(lanes); }

/// The lanes of a plane that take part. When they all do, the compiler knows, and most of this folds away.
struct Lanes {
  Val<u32> all = plane_ballot(true);
  Val<u32> lower = all & ((Val<u32>(1) << UNIT_POS_PLANE) - 1);
  Val<bool> is_whole = all == ~u32{0};
  Val<u32> rank = select(is_whole, UNIT_POS_PLANE, popcount(lower));
  Val<u32> previous = select(rank == 0, UNIT_POS_PLANE, select(is_whole, UNIT_POS_PLANE - 1, highest_lane(lower)));
};

/// Each lane's value doubles the stretch that it stands for, until that is `count` lanes.
AnyItem scan_lanes(const Lanes& lanes, const AnyItem& value, const Val<u32>& count, const Combine& combine) {
  const AnyItemVar stretch(value);
  Var<u32> source = lanes.previous;
  for (u32 distance = 1; distance < plane_size; distance *= 2) {
    if_(distance < count, [&] {
      const AnyItemVar earlier(value.type());
      if_(lanes.is_whole, [&] { earlier.set(plane_shuffle_up(stretch.get(), distance)); }).else_([&] {
        earlier.set(plane_shuffle(stretch.get(), source));
        source = plane_shuffle(source, source);
      });
      if_(lanes.rank >= distance, [&] { stretch.set(combine(earlier.get(), stretch.get())); });
    });
  }
  return stretch.get();
}

/// `prefix` before each result, of a scan that had nothing before it. `is_first` marks the unit with no `exclusive`.
Scanned<AnyItem> after(const AnyItem& prefix, const Scanned<AnyItem>& scanned, const Val<bool>& is_first,
                       const Combine& combine) {
  const AnyItemVar exclusive(prefix);
  if_(!is_first, [&] { exclusive.set(combine(prefix, scanned.exclusive)); });
  return {exclusive.get(), combine(prefix, scanned.inclusive), scanned.total};
}

Scanned<AnyItem> start_with(const std::optional<AnyItem>& initial, const Scanned<AnyItem>& scanned,
                            const Val<bool>& is_first, const Combine& combine) {
  if (!initial) return scanned;
  const AnyItem prefix = initial->to(scanned.total.type());
  Scanned<AnyItem> results = after(prefix, scanned, is_first, combine);
  results.total = combine(prefix, scanned.total);
  return results;
}

}  // namespace

Scanned<AnyItem> plane_scan(const AnyItem& value, const std::optional<AnyItem>& initial, const Combine& combine) {
  const Lanes lanes;
  const AnyItem inclusive = scan_lanes(lanes, value, plane_size, combine);
  return start_with(
      initial, {plane_shuffle(inclusive, lanes.previous), inclusive, plane_shuffle(inclusive, highest_lane(lanes.all))},
      lanes.rank == 0, combine);
}

AnyItem plane_reduce(const AnyItem& value, const Combine& combine) {
  const Lanes lanes;
  return plane_shuffle(scan_lanes(lanes, value, plane_size, combine), highest_lane(lanes.all));
}

Scanned<AnyItem> group_scan(const AnyItem& value, const std::optional<AnyItem>& initial, const Combine& combine) {
  const Scanned<AnyItem> own = plane_scan(value, {}, combine);
  const AnyArray totals = AnyArray::shared(value.type(), max_planes, "totals_of_planes");
  if_(UNIT_POS_PLANE == 0, [&] { totals.store(PLANE_POS, own.total); });
  sync_group();

  // Every plane scans the totals for itself, unless the last has too few lanes for that.
  const AnyItemVar prefix(value.type());
  const AnyItemVar total(value.type());
  const Val<u32> previous = max(PLANE_POS, 1) - 1;
  if_(GROUP_DIM % plane_size == 0, [&] {
    const AnyItem running = scan_lanes({}, totals.load(min(UNIT_POS_PLANE, PLANE_COUNT - 1)), PLANE_COUNT, combine);
    prefix.set(plane_shuffle(running, previous));
    total.set(plane_shuffle(running, PLANE_COUNT - 1));
  }).else_([&] {
    total.set(totals.load(0));
    for_(1, PLANE_COUNT, [&](const Val<u32>& plane) {
      if_(plane == PLANE_POS, [&] { prefix.set(total.get()); });
      total.set(combine(total.get(), totals.load(plane)));
    });
  });
  sync_group();

  const AnyItemVar exclusive(own.exclusive);
  const AnyItemVar inclusive(own.inclusive);
  if_(PLANE_POS != 0, [&] {
    const Scanned<AnyItem> moved = after(prefix.get(), own, UNIT_POS_PLANE == 0, combine);
    exclusive.set(moved.exclusive);
    inclusive.set(moved.inclusive);
  });
  return start_with(initial, {exclusive.get(), inclusive.get(), total.get()}, UNIT_POS == 0, combine);
}

AnyItem group_reduce(const AnyItem& value, const Combine& combine) { return group_scan(value, {}, combine).total; }

}  // namespace ruda::prim::detail
