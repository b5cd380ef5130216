#include "sort/merging.hpp"

namespace ruda::prim::sorting {

SharedItems::SharedItems(const ItemType& type, u32 units, u32 per_unit) : type_(type), per_unit_(per_unit) {
  const usize count = usize{units} * per_unit;
  for (const ItemType::Field& field : type.fields())
    fields_.push_back(AnyArray::shared(field.dtype, count + (per_unit % 2 == 0 ? count / plane_size : 0), "items"));
}

/// An even number of items between units would make them meet in a few banks.
Val<u32> SharedItems::slot(const Val<u32>& index) const {
  return per_unit_ % 2 == 0 ? Val<u32>(index + index / plane_size) : index;
}

AnyItem SharedItems::load(const Val<u32>& index) const {
  std::vector<AnyVal> fields;
  fields.reserve(fields_.size());
  for (const AnyArray& field : fields_) fields.push_back(field.load(slot(index)).fields()[0]);
  return {type_, fields};
}

void SharedItems::store(const Val<u32>& index, const AnyItem& item) const {
  for (usize i = 0; i < fields_.size(); ++i) fields_[i].store(slot(index), item.fields()[i]);
}

void SharedItems::store(const Val<u32>& index, const std::vector<AnyItem>& items, const Val<u32>& count) const {
  for (u32 i = 0; i < items.size(); ++i) if_(i < count, [&] { store(index + i, items[i]); });
}

std::vector<AnyItem> merge(const SharedItems& items, const Val<u32>& begin, const Val<u32>& middle, const Val<u32>& end,
                           const Val<u32>& place, const Less& less) {
  const Val<u32> from_first = split_merge<u32>(
      middle - begin, end - middle, place - begin,
      [&](const Val<u32>& i, const Val<u32>& j) { return less(items.load(middle + j), items.load(begin + i)); });
  const auto load = [&](const Val<u32>& index) { return items.load(min(index, end - 1)); };
  Var<u32> i = begin + from_first;
  Var<u32> j = middle + (place - begin - from_first);
  AnyItem first = load(i);
  AnyItem second = load(j);
  std::vector<AnyItem> merged;
  while (true) {
    const Val<bool> takes_second = (j < end) & ((i >= middle) | less(second, first));
    merged.push_back(select(takes_second, second, first));
    if (merged.size() == items.per_unit()) return merged;
    const Val<u32> next = select(takes_second, j, i) + 1;
    const AnyItem item = load(next);
    i = select(takes_second, i, next);
    j = select(takes_second, next, j);
    first = select(takes_second, first, item);
    second = select(takes_second, item, second);
  }
}

void sort_lists(const SharedItems& items, const Val<u32>& begin, const Val<u32>& end, const Val<u32>& member,
                const Val<u32>& longest, const Less& less) {
  const u32 per_unit = items.per_unit();
  const Val<u32> place = begin + member * per_unit;
  const Val<u32> left = excess(end, place);
  if_(left > 1, [&] {
    std::vector<AnyItem> own;
    for (u32 i = 0; i < per_unit; ++i) own.push_back(items.load(min(place + i, end - 1)));
    // Only neighbours are swapped, which keeps it stable.
    for (u32 round = 0; round < per_unit; ++round) {
      for (u32 i = round % 2; i + 1 < per_unit; i += 2) {
        const Val<bool> swaps = (i + 1 < left) & less(own[i + 1], own[i]);
        const AnyItem lower = select(swaps, own[i + 1], own[i]);
        own[i + 1] = select(swaps, own[i], own[i + 1]);
        own[i] = lower;
      }
    }
    items.store(place, own, left);
  });
  sync_group();

  Var<u32> members = 1;
  while_([&] { return members * per_unit < longest; }, [&] {
    const Val<u32> run = members * per_unit;
    members *= 2;
    const Val<u32> first = begin + (member & (0 - members)) * per_unit;
    const Val<bool> merges = (left != 0) & (first + run < end);
    std::vector<AnyItemVar> merged;
    while (merged.size() < per_unit) merged.emplace_back(items.type());
    if_(merges, [&] {
      const std::vector<AnyItem> own = merge(items, first, first + run, min(first + 2 * run, end), place, less);
      for (u32 i = 0; i < per_unit; ++i) merged[i].set(own[i]);
    });
    sync_group();
    items.store(place, values_of(merged), select(merges, left, 0));
    sync_group();
  });
}

namespace {

/// A bitonic network, in which each value brings its first lane along to break ties.
AnyItem sort_whole_plane(AnyItem value, const Less& less) {
  Var<u32> origin = UNIT_POS_PLANE;
  for (u32 block = 2; block <= plane_size; block *= 2) {
    for (u32 distance = block / 2; distance != 0; distance /= 2) {
      const u32 mask = distance == block / 2 ? block - 1 : distance;
      const AnyItem other = plane_shuffle_xor(value, mask);
      const Val<u32> other_origin = plane_shuffle_xor(origin, mask);
      const Val<bool> was_first = origin < other_origin;
      const Val<bool> is_first = was_first != less(select(was_first, other, value), select(was_first, value, other));
      const Val<bool> stays = is_first == ((UNIT_POS_PLANE & distance) == 0);
      value = select(stays, value, other);
      origin = select(stays, origin, other_origin);
    }
  }
  return value;
}

/// Each lane counts the values that go before its own, and then finds the lane whose count is its own place.
AnyItem sort_some_lanes(const AnyItem& value, const Val<u32>& lanes, const Less& less) {
  Var<u32> rank;
  Var<u32> left = lanes;
  while_([&] { return left != 0; }, [&] {
    const Val<u32> lane = countr_zero(left);
    const AnyItem other = plane_shuffle(value, lane);
    const Val<bool> was_before = lane < UNIT_POS_PLANE;
    rank += cast<u32>(was_before != less(select(was_before, value, other), select(was_before, other, value)));
    left &= left - 1;
  });
  const Val<u32> place = popcount(lanes & ((Val<u32>(1) << UNIT_POS_PLANE) - 1));
  Var<u32> source = lanes;
  for (u32 bit = 1; bit < plane_size; bit *= 2) {
    const Val<u32> set = plane_ballot((rank & bit) != 0);
    source &= select((place & bit) != 0, set, ~set);
  }
  return plane_shuffle(value, countr_zero(source));
}

}  // namespace
}  // namespace ruda::prim::sorting

namespace ruda::prim::detail {

AnyItem plane_sort(const AnyItem& value, const Less& less) {
  const Val<u32> lanes = plane_ballot(true);
  const AnyItemVar sorted(value.type());
  if_(lanes == ~u32{0}, [&] { sorted.set(sorting::sort_whole_plane(value, less)); }).else_([&] {
    sorted.set(sorting::sort_some_lanes(value, lanes, less));
  });
  return sorted.get();
}

std::vector<AnyItem> group_sort(const std::vector<AnyItem>& values, u32 max_units, const Less& less,
                                const Val<u32>& count) {
  if (values.empty()) return {};
  const auto per_unit = static_cast<u32>(values.size());
  assert_(GROUP_DIM <= max_units, format("group_sort: the group has {{}} units, but max_units is {}", max_units),
          GROUP_DIM);
  const sorting::SharedItems items(values[0].type(), max_units, per_unit);
  const Val<u32> first = UNIT_POS * per_unit;
  const Val<bool> fits = UNIT_POS < max_units;
  const Val<u32> end = min(count, min(GROUP_DIM, max_units) * per_unit);
  items.store(first, values, select(fits, per_unit, 0U));
  sorting::sort_lists(items, 0, end, UNIT_POS, end, less);
  std::vector<AnyItem> sorted;
  for (u32 i = 0; i < per_unit; ++i) sorted.push_back(items.load(select(fits, first + i, 0)));
  return sorted;
}

}  // namespace ruda::prim::detail
