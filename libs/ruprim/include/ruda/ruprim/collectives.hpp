#pragma once

#include <ruda/dsl/items.hpp>

// Reductions and scans among the units of a plane or a group, for use inside kernels. They work on a `Val` of any type,
// or on an `AnyItem`. `combine(a, b)` is any lambda that is associative. It need not commute: `a` always stands for
// lower units than `b`. The order of the calls is fixed, so floats give the same bits on every run and device.
namespace ruda::prim {

/// Both kinds of scan at one unit, and what all units come to.
template <class Value>
struct Scanned {
  Value exclusive;
  Value inclusive;
  Value total;
};

namespace detail {

using ruda::detail::Where;
using Combine = std::function<AnyItem(const AnyItem&, const AnyItem&)>;

AnyItem plane_reduce(const AnyItem& value, const Combine& combine);
AnyItem group_reduce(const AnyItem& value, const Combine& combine);

/// Without an `initial`, the first unit's `exclusive` is its own value.
Scanned<AnyItem> plane_scan(const AnyItem& value, const std::optional<AnyItem>& initial, const Combine& combine);
Scanned<AnyItem> group_scan(const AnyItem& value, const std::optional<AnyItem>& initial, const Combine& combine);

/// Leads between a caller's values and items.
template <class A>
struct Items {
  using Value = AnyItem;
  static AnyItem back(const AnyItem& item) { return item; }
};

template <ruda::detail::Traced A>
struct Items<A> {
  using Value = Val<ruda::detail::ValueOf<A>>;
  static Value back(const AnyItem& item) { return item.to<ruda::detail::ValueOf<A>>(); }
};

template <class A>
using ValueFor = typename Items<A>::Value;

template <class A, class F>
Combine on_items(const F& combine) {
  return [&combine](const AnyItem& a, const AnyItem& b) {
    return AnyItem(ValueFor<A>(combine(Items<A>::back(a), Items<A>::back(b))));
  };
}

template <class A>
Scanned<ValueFor<A>> back(const Scanned<AnyItem>& items) {
  return {Items<A>::back(items.exclusive), Items<A>::back(items.inclusive), Items<A>::back(items.total)};
}

}  // namespace detail

// As in `plane_sum`, the lanes take part that reach the call by the same path.

/// The values of all lanes, combined. Every lane gets the same bits.
template <class A, class F>
detail::ValueFor<A> plane_reduce(const A& value, const F& combine) {
  return detail::Items<A>::back(detail::plane_reduce(value, detail::on_items<A>(combine)));
}

/// The values up to this lane's, combined.
template <class A, class F>
detail::ValueFor<A> plane_inclusive_scan(const A& value, const F& combine) {
  return detail::Items<A>::back(detail::plane_scan(value, {}, detail::on_items<A>(combine)).inclusive);
}

/// All three results, each with `initial` before the first value. `initial` is the same in every lane.
template <class A, class F>
Scanned<detail::ValueFor<A>> plane_scan(const A& value, const detail::ValueFor<A>& initial, const F& combine) {
  return detail::back<A>(detail::plane_scan(value, AnyItem(initial), detail::on_items<A>(combine)));
}

/// `initial` and the values before this lane's, combined.
template <class A, class F>
detail::ValueFor<A> plane_exclusive_scan(const A& value, const detail::ValueFor<A>& initial, const F& combine) {
  return plane_scan(value, initial, combine).exclusive;
}

// The same in a group of any size, in the order of `UNIT_POS`. Every unit must reach the call, as for `sync_group`.
// Each call has shared memory of its own for 32 values, and two barriers, so it may stand in a loop.

template <class A, class F>
detail::ValueFor<A> group_reduce(const A& value, const F& combine) {
  return detail::Items<A>::back(detail::group_reduce(value, detail::on_items<A>(combine)));
}

template <class A, class F>
detail::ValueFor<A> group_inclusive_scan(const A& value, const F& combine) {
  return detail::Items<A>::back(detail::group_scan(value, {}, detail::on_items<A>(combine)).inclusive);
}

template <class A, class F>
Scanned<detail::ValueFor<A>> group_scan(const A& value, const detail::ValueFor<A>& initial, const F& combine) {
  return detail::back<A>(detail::group_scan(value, AnyItem(initial), detail::on_items<A>(combine)));
}

template <class A, class F>
detail::ValueFor<A> group_exclusive_scan(const A& value, const detail::ValueFor<A>& initial, const F& combine) {
  return group_scan(value, initial, combine).exclusive;
}

}  // namespace ruda::prim
