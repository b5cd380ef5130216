#include "scan/pass.hpp"

#include <algorithm>
#include <numeric>

#include <ruda/dsl/any_arithmetic.hpp>

namespace ruda::prim::scanning {
namespace {

constexpr u64 written_mark = u64{1} << 32;

/// A counter, because groups need not start in the order of `GROUP_POS`.
Val<u32> take_ticket(const PassParameters& parameters, const Tile& tile) {
  if ((tile.trial & 2) != 0) if_target(Feature::dependent_launch, [] { wait_for_previous_launch(); });
  Shared<u32> ticket(1, "ticket");
  if ((tile.trial & 4) != 0) {
    sync_group();
    return cast<u32>(GROUP_POS);
  }
  if_(UNIT_POS == 0, [&] {
    if_(parameters.tiles == 1, [&] { ticket[0] = cast<u32>(GROUP_POS); }).else_([&] {
      ticket[0] = cast<u32>(parameters.tree.as<Atomic<u64>>()[0].fetch_add(1));
    });
  });
  sync_group();
  return ticket[0];
}

/// The entries of one strip's tree, as the lanes of one column see them.
class Entries {
 public:
  Entries(const PassParameters& parameters, const Tile& tile, const ItemType& type, const Val<u32>& strip)
      : parameters_(parameters), tree_(tile, type), type_(type), width_(tile.width), strip_(strip) {}

  const Tree& tree() const { return tree_; }

  Val<u32> level_start(const Val<u32>& level) const {
    Var<u32> start;
    for_(0, level, [&](const Val<u32>& lower) { start += parameters_.tiles >> tree_.radix_bits * lower; });
    return start;
  }

  void publish(const Val<u32>& entry, const AnyItem& total) const {
    const std::vector<AnyVal> words = total.to_words(DType::u32, tree_.words);
    if_(UNIT_POS_PLANE < width_, [&] {
      for (u32 word = 0; word < tree_.words; ++word) slot(entry, word).store(words[word].to<u64>() | written_mark);
    });
  }

  /// Waits until every lane has its entries.
  Items await(const std::vector<Val<u32>>& entries) const {
    std::vector<Var<u64>> slots(entries.size() * tree_.words);
    const auto is_missing = [&] {
      Var<u64> marks = written_mark;
      for (usize i = 0; i < slots.size(); ++i) {
        slots[i] = slot(entries[i / tree_.words], static_cast<u32>(i % tree_.words)).load();
        marks &= slots[i];
      }
      return plane_any(marks == 0);
    };
    while_(is_missing, [] {});
    Items totals;
    for (usize first = 0; first < slots.size(); first += tree_.words) {
      std::vector<AnyVal> words;
      for (usize i = first; i < first + tree_.words; ++i) words.emplace_back(cast<u32>(slots[i]));
      totals.push_back(AnyItem::from_words(type_, words));
    }
    return totals;
  }

 private:
  AtomicRef<u64> slot(const Val<u32>& entry, u32 word) const {
    const Val<usize> first = (cast<usize>(entry) * parameters_.strips + strip_) * tree_.entry_slots;
    return parameters_.tree.as<Atomic<u64>>()[first + UNIT_POS_PLANE % width_ + (Tree::first_slot + word * width_)];
  }

  const PassParameters& parameters_;
  Tree tree_;
  ItemType type_;
  u32 width_;
  Val<u32> strip_;
};

}  // namespace

const Program& clear_kernel(bool overlaps) {
  static library::Kernels<bool> kernels;
  return kernels.get(overlaps, [&] {
    return Kernel{"prim.clear_tree", [&](Array<u64>& slots) {
      if (overlaps) if_target(Feature::dependent_launch, [] { allow_next_launch(); });
      if_(ABSOLUTE_POS < slots.len(), [&] { slots[ABSOLUTE_POS] = 0; });
    }};
  });
}

AnyItem Prefix::before(const AnyItem& item, const Combine& combine) const {
  const AnyItem combined = combine(value, item);
  return exists ? ruda::select(*exists, combined, item) : combined;
}

PassParameters::PassParameters(Parameters& parameters)
    : tree(AnyArray::output(parameters, DType::u64, "tree")),
      strips(parameters.value<u32>("strips")),
      tiles(parameters.value<u32>("tiles")),
      ahead(parameters.value<u32>("ahead")) {}

Pass::Pass(const PassParameters& parameters, const Tile& tile, const Val<usize>& length)
    : parameters_(parameters),
      tile_(tile),
      ticket_(take_ticket(parameters, tile)),
      number_(ticket_ / parameters.strips),
      strip_(ticket_ % parameters.strips),
      start_(cast<usize>(number_) * tile.positions()),
      count_(cast<u32>(ruda::min(length - start_, tile.positions()))),
      first_(PLANE_POS * tile.plane_positions() + row() * tile.run) {}

Items Pass::load(const AnyArray& array, const std::function<Val<usize>(const Val<usize>&)>& index_of) const {
  const auto index = [&](const Val<usize>& at) { return index_of ? index_of(at) : at; };
  std::vector<AnyItemVar> slots;
  while (slots.size() < tile_.items) slots.emplace_back(array.type());
  if_(is_whole(), [&] {
    for (usize first = 0; first < tile_.items; first += tile_.run) {
      const Items run = array.load(index(position(first)), tile_.run);
      for (usize i = 0; i < run.size(); ++i) slots[first + i].set(run[i]);
    }
  }).else_([&] {
    if_(count_ != 0, [&] {
      for (usize i = 0; i < tile_.items; ++i) slots[i].set(array.load(index(start_ + ruda::min(place(i), count_ - 1))));
    });
  });
  Items items;
  for (const AnyItemVar& slot : slots) items.push_back(slot.get());
  return items;
}

AnyItem Pass::scan_rows(AnyItem item, const Combine& combine) const {
  for (u32 distance = tile_.width; distance < plane_size; distance *= 2)
    item = Prefix{plane_shuffle_up(item, distance), UNIT_POS_PLANE >= distance}.before(item, combine);
  return item;
}

AnyItem Pass::of_row(const AnyItem& item, const Val<u32>& row) const {
  return tile_.rows() == 1 ? item : plane_shuffle(item, row * tile_.width + column());
}

AnyItem Pass::before_tile(const AnyItem& total, const Combine& combine) const {
  const Entries entries(parameters_, tile_, total.type(), strip_);
  const u32 bits = entries.tree().radix_bits;
  const u32 radix = entries.tree().radix();
  const u32 per_row = radix / tile_.rows();
  const auto digit_at = [&](const Val<u32>& level) { return (number_ >> bits * level) % radix; };
  const Val<u32> levels = (32 - countl_zero(number_) + (bits - 1)) / bits;
  const AnyArray of_levels = AnyArray::shared(total.type(), divide_up(32, bits) * tile_.width, "of_levels");

  if_(PLANE_POS == 0 && !is_last(), [&] { entries.publish(number_, total); });

  // A plane for each level, so that a block's entry never waits for anything outside the block.
  for_(PLANE_POS, levels, tile_.planes(), [&](const Val<u32>& level) {
    const Val<u32> digit = digit_at(level);
    if_(digit == 0, [] { continue_(); });
    const Val<bool> ends_block = (countr_zero(number_ + 1) >= bits * (level + 1)) & !is_last();
    const Val<u32> first = entries.level_start(level) + (number_ >> bits * level) - digit;
    std::vector<Val<u32>> wanted;
    for (u32 i = 0; i < per_row; ++i)
      wanted.push_back(first + ruda::min(row() * per_row + i, digit - cast<u32>(!ends_block)));
    const Items found = entries.await(wanted);

    AnyItem sum = found[0];
    for (u32 i = 1; i < per_row; ++i) sum = ruda::select(row() * per_row + i < digit, combine(sum, found[i]), sum);
    sum = of_row(scan_rows(sum, combine), (digit - 1) / per_row);
    if_(ends_block, [&] {
      entries.publish(entries.level_start(level + 1) + (number_ >> bits * (level + 1)),
                      combine(sum, of_row(found.back(), tile_.rows() - 1)));
    });
    if_(row() == 0, [&] { of_levels.store(level * tile_.width + column(), sum); });
  });
  sync_group();

  const AnyItemVar prefix(total);
  for_(0, levels, [&](const Val<u32>& step) {
    const Val<u32> level = levels - 1 - step;
    if_(digit_at(level) != 0, [&] {
      prefix.set(Prefix{prefix.get(), step != 0}.before(of_levels.load(level * tile_.width + column()), combine));
    });
  });
  return prefix.get();
}

Prefix Pass::before_plane(const AnyItem& total, const Combine& combine) const {
  const AnyArray of_planes = AnyArray::shared(total.type(), usize{tile_.planes()} * tile_.width, "of_planes");
  if_(row() == 0, [&] { of_planes.store(PLANE_POS * tile_.width + column(), total); });
  sync_group();
  AnyItem running = of_planes.load(column());
  AnyItem within = running;
  for (u32 plane = 1; plane < tile_.planes(); ++plane) {
    within = ruda::select(PLANE_POS == plane, running, within);
    running = combine(running, of_planes.load(column() + plane * tile_.width));
  }
  const Prefix outside{before_tile(running, combine), number_ != 0};
  return {ruda::select(PLANE_POS == 0, outside.value, outside.before(within, combine)), (number_ | PLANE_POS) != 0};
}

Items Pass::scan(Items items, const Combine& combine, const std::optional<AnyItem>& identity) const {
  // The first item of each run takes in what precedes it in the plane, so the wait needs no register but the items'.
  std::optional<AnyItem> carried = identity;
  for (auto run = items.begin(); run != items.end(); run += tile_.run) {
    const AnyItem through = scan_rows(std::accumulate(run + 1, run + tile_.run, *run, combine), combine);
    const auto after_carried = [&](const AnyItem& item) { return carried ? combine(*carried, item) : item; };
    if (tile_.run == 1 && !identity) {
      *run = after_carried(through);
    } else {
      const AnyItem above = after_carried(plane_shuffle_up(through, tile_.width));
      const Prefix prefix = carried ? Prefix{ruda::select(row() == 0, *carried, above)} : Prefix{above, row() != 0};
      if (identity) std::shift_right(run, run + tile_.run, 1);
      *run = identity ? prefix.value : prefix.before(*run, combine);
    }
    carried = after_carried(of_row(through, tile_.rows() - 1));
  }

  const Prefix prefix = before_plane(*carried, combine);
  for (usize i = 0; i < items.size(); ++i)
    items[i] = i % tile_.run == 0 ? prefix.before(items[i], combine) : combine(items[i - 1], items[i]);
  return items;
}

void prefetch_tile(const PassParameters& parameters, const Tile& tile, const AnyArray& array) {
  constexpr usize line_bytes = 128;
  const usize step = std::max<usize>(line_bytes / array.type().size(), 1);
  const auto fetch = [&](const Val<usize>& number) {
    for (usize first = 0; first < tile.positions(); first += step * tile.units) {
      const Val<u32> place = UNIT_POS * step + first;
      const Val<usize> index = number * tile.positions() + place;
      if_((place < tile.positions()) & (index < array.len()),
          [&] { prefetch(array.with_cache(Cache::l2_only).place(index)); });
    }
  };
  if ((tile.trial & 32) != 0) return;
  if_(GROUP_POS < parameters.ahead, [&] { fetch(GROUP_POS); });
  fetch(GROUP_POS + parameters.ahead);
}

Combine restarting(const Combiner& combiner) {
  return [&combiner](const AnyItem& a, const AnyItem& b) {
    const AnyVal& mark = mark_of(b);
    const AnyItem later = value_of(b, combiner.type());
    const AnyItem value = ruda::select(mark.to<bool>(), later, combiner(value_of(a, combiner.type()), later));
    if (mark.dtype() == DType::boolean) return AnyItem::pair(mark_of(a).to<bool>() | mark.to<bool>(), value);
    return AnyItem::pair(mark_of(a) + mark, value);
  };
}

Val<usize> partition_point(const Val<usize>& count, const std::function<Val<bool>(const Val<usize>&)>& is_before) {
  // The steps depend only on the count, so the lanes of a plane stay together.
  Var<usize> first;
  Var<usize> left = count;
  while_([&] { return left != 0; }, [&] {
    const Val<usize> half = left / 2;
    first += ruda::select(is_before(first + half), left - half, 0);
    left = half;
  });
  return first;
}

}  // namespace ruda::prim::scanning
