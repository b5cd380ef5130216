#pragma once

#include <ruda/ruprim/group_sort.hpp>

#include "sort/traced.hpp"

// Merge sort within a group. A unit makes several neighbours of each merged run.
#pragma GCC visibility push(hidden)
namespace ruda::prim::sorting {

using detail::Less;

/// Items in shared memory, with an array for each field. So there is no padding, and a comparison reads only the fields
/// that it uses.
class SharedItems {
 public:
  SharedItems(const ItemType& type, u32 units, u32 per_unit);

  const ItemType& type() const { return type_; }
  u32 per_unit() const { return per_unit_; }

  AnyItem load(const Val<u32>& index) const;
  void store(const Val<u32>& index, const AnyItem& item) const;

  /// Stores the first `count` of `items` from `index` on.
  void store(const Val<u32>& index, const std::vector<AnyItem>& items, const Val<u32>& count) const;

 private:
  Val<u32> slot(const Val<u32>& index) const;

  ItemType type_;
  u32 per_unit_;
  std::vector<AnyArray> fields_;
};

/// How many of the first `taken` items of a merge come from the first run, which wins ties. `is_second_first(i, j)`
/// compares item `i` of the first run with item `j` of the second.
template <class T, class Compare>
Val<T> split_merge(const Val<T>& first_count, const Val<T>& second_count, const Val<T>& taken,
                   const Compare& is_second_first) {
  return first_failing<T>(excess(taken, second_count), min(taken, first_count),
                          [&](const Val<T>& i) { return !is_second_first(i, taken - 1 - i); });
}

/// A unit's items of the merge of `[begin, middle)` and `[middle, end)`, from the one that belongs at `place`, which is
/// before the end. Any past the end are repeats.
std::vector<AnyItem> merge(const SharedItems& items, const Val<u32>& begin, const Val<u32>& middle, const Val<u32>& end,
                           const Val<u32>& place, const Less& less);

/// Sorts lists in place. This unit is number `member` of those that share the list `[begin, end)`, and no list of the
/// group is longer than `longest`. It starts by reading only the member's own items, and ends with a barrier.
void sort_lists(const SharedItems& items, const Val<u32>& begin, const Val<u32>& end, const Val<u32>& member,
                const Val<u32>& longest, const Less& less);

}  // namespace ruda::prim::sorting
#pragma GCC visibility pop
