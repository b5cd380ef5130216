#pragma once

#include <ruda/ruprim/collectives.hpp>

// Stable sorts among the units of a plane or a group, for use inside kernels. They work on a `Val` of any type, or on
// an `AnyItem`. `less(a, b)` is any lambda that is a strict weak order, which `<` is not where there are NaNs. With any
// other, the results may repeat some values and lack others.
namespace ruda::prim {

namespace detail {

using Less = std::function<Val<bool>(const AnyItem&, const AnyItem&)>;

AnyItem plane_sort(const AnyItem& value, const Less& less);
std::vector<AnyItem> group_sort(const std::vector<AnyItem>& values, u32 max_units, const Less& less,
                                const Val<u32>& count);

template <class A, class F>
Less less_on_items(const F& less) {
  return
      [&less](const AnyItem& a, const AnyItem& b) -> Val<bool> { return less(Items<A>::back(a), Items<A>::back(b)); };
}

}  // namespace detail

/// The lowest lane gets the first of the lanes' values, and so on. As in `plane_sum`, the lanes take part that reach
/// the call by the same path.
template <class A, class F>
detail::ValueFor<A> plane_sort(const A& value, const F& less) {
  return detail::Items<A>::back(detail::plane_sort(value, detail::less_on_items<A>(less)));
}

/// Sorts the list that has unit 0's values, then unit 1's and so on, and gives each unit its part of the result. Only
/// the list's first `count` values take part, and the rest stay. The group has up to `max_units` units, which all reach
/// the call with the same count. Each call has shared memory of its own for the list.
template <class A, class F>
std::vector<detail::ValueFor<A>> group_sort(const std::vector<A>& values, u32 max_units, const F& less,
                                            const Val<u32>& count = ~u32{0}) {
  std::vector<detail::ValueFor<A>> sorted;
  sorted.reserve(values.size());
  for (const AnyItem& item :
       detail::group_sort({values.begin(), values.end()}, max_units, detail::less_on_items<A>(less), count))
    sorted.push_back(detail::Items<A>::back(item));
  return sorted;
}

/// With one value in each unit.
template <class A, class F>
  requires std::is_constructible_v<AnyItem, const A&>
detail::ValueFor<A> group_sort(const A& value, u32 max_units, const F& less, const Val<u32>& count = ~u32{0}) {
  return detail::Items<A>::back(
      detail::group_sort({AnyItem(value)}, max_units, detail::less_on_items<A>(less), count)[0]);
}

}  // namespace ruda::prim
