#include "scan/pass.hpp"

#include <algorithm>
#include <numeric>

#include <ruda/dsl/any_arithmetic.hpp>

#include "common/launch_order.hpp"

namespace ruda::prim::scanning {
namespace {

constexpr u64 written_mark = u64{1} << 32;

u32 items_per_access(const ItemType& type) {
  return codegen::vector_alignment % type.size() == 0 ? static_cast<u32>(codegen::vector_alignment / type.size()) : 1;
}

u32 gap_for(const Tile& tile, const ItemType& type) {
  if (tile.rows() == 1 || tile.items == 1) return 0;
  if (tile.width != 1) return 1;
  const u32 access = items_per_access(type);
  const bool has_odd_accesses = tile.items % (2 * access) == access;
  return has_odd_accesses ? 0 : access;
}

void prefetch_tile(const Tile& tile, const Line& line, const Val<usize>& length) {
  constexpr usize cache_line = 128;
  const usize step = std::max<usize>(cache_line / line.array.type().size(), 1);
  for (usize first = 0; first < tile.positions(); first += step * tile.units) {
    const Val<u32> place = UNIT_POS * step + first;
    const Val<usize> position = GROUP_POS * tile.positions() + place;
    if_((place < tile.positions()) & (position < length),
        [&] { prefetch(line.array.with_cache(Cache::l2_only).place(line.index(position))); });
  }
}

/// From a counter, because groups need not start in the order of `GROUP_POS`. They nearly do, so that tile is soon
/// read.
Val<u32> take_ticket(const PassParameters& parameters, const Tile& tile, const Val<usize>& length,
                     const std::vector<Line>& inputs) {
  for (const Line& input : inputs) if_(parameters.strips == 1, [&] { prefetch_tile(tile, input, length); });
  follow_previous_launch();
  Shared<u32> ticket(1, "ticket");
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
    const Val<u32> entries = tree_.entries(parameters_.tiles);
    return entries - (entries >> tree_.radix_bits * level);
  }

  void publish(const Val<u32>& entry, const AnyItem& total) const {
    const std::vector<AnyVal> words = total.to_words(DType::u32, tree_.words);
    if_(UNIT_POS_PLANE < width_, [&] {
      for (u32 word = 0; word < tree_.words; ++word)
        slot(slot_of(entry), word).store(words[word].to<u64>() | written_mark);
    });
  }

  /// Waits until every lane has `count` entries from `first` on. Those past `last` repeat the first.
  Items await(const Val<u32>& first, u32 count, const Val<u32>& last) const {
    const Val<usize> base = slot_of(first);
    std::vector<Var<u64>> slots(usize{count} * tree_.words);
    for (u32 i = 0; i < slots.size(); ++i)
      slots[i] = ruda::select(i / tree_.words <= last - first, Val<u64>(0), written_mark);
    const auto is_missing = [&] {
      for (u32 i = 0; i < slots.size(); ++i) if_(slots[i] < written_mark, [&] { slots[i] = slot(base, i).load(); });
      Var<u64> marks = written_mark;
      for (const Var<u64>& each : slots) marks &= each;
      return plane_any(marks == 0);
    };
    while_(is_missing, [] {});
    Items totals;
    for (u32 entry = 0; entry < count; ++entry) {
      std::vector<AnyVal> words;
      for (u32 i = 0; i < tree_.words; ++i) words.emplace_back(cast<u32>(slots[entry * tree_.words + i]));
      const AnyItem total = AnyItem::from_words(type_, words);
      totals.push_back(entry == 0 ? total : ruda::select(entry <= last - first, total, totals[0]));
    }
    return totals;
  }

 private:
  Val<usize> slot_of(const Val<u32>& entry) const {
    return (cast<usize>(strip_) * tree_.entries(parameters_.tiles) + entry) * tree_.entry_slots +
           UNIT_POS_PLANE % width_;
  }

  AtomicRef<u64> slot(const Val<usize>& first, u32 word) const {
    return parameters_.tree.as<Atomic<u64>>()[first + (Tree::first_slot + word * width_)];
  }

  const PassParameters& parameters_;
  Tree tree_;
  ItemType type_;
  u32 width_;
  Val<u32> strip_;
};

}  // namespace

const Program& clear_kernel() {
  static const Kernel kernel{"prim.clear_tree", [](Array<u64>& slots) {
    precede_pass();
    if_(ABSOLUTE_POS < slots.len(), [&] { slots[ABSOLUTE_POS] = 0; });
  }};
  return kernel;
}

void precede_pass() {
  if_target(Feature::dependent_launch, [] {
    allow_next_launch();
    wait_for_previous_launch();
  });
}

AnyItem Prefix::before(const AnyItem& item, const Combine& combine) const {
  const AnyItem combined = combine(value, item);
  return exists ? ruda::select(*exists, combined, item) : combined;
}

PassParameters::PassParameters(Parameters& parameters)
    : tree(AnyArray::output(parameters, DType::u64, "tree")),
      strips(parameters.value<u32>("strips")),
      tiles(parameters.value<u32>("tiles")) {}

Pass::Pass(const PassParameters& parameters, const Tile& tile, const Val<usize>& length,
           const std::vector<Line>& inputs)
    : parameters_(parameters),
      tile_(tile),
      ticket_(take_ticket(parameters, tile, length, inputs)),
      number_(ticket_ / parameters.strips),
      strip_(ticket_ % parameters.strips),
      start_(cast<usize>(number_) * tile.positions()),
      count_(cast<u32>(ruda::min(length - start_, tile.positions()))) {}

Pass Pass::in_runs_of(u32 run) const {
  Pass other = *this;
  other.run_ = std::gcd(run, tile_.items);
  return other;
}

Pass Pass::in_runs_for(const ItemType& type) const { return in_runs_of(items_per_access(type)); }

Items Pass::load(const Line& line) const {
  std::vector<AnyItemVar> slots;
  while (slots.size() < tile_.items) slots.emplace_back(line.array.type());
  if_(is_whole(), [&] {
    for (usize first = 0; first < tile_.items; first += run_) {
      const Items run = line.array.load(line.index(position(0), offset(first)), run_);
      for (usize i = 0; i < run.size(); ++i) slots[first + i].set(run[i]);
    }
  }).else_([&] {
    if_(count_ != 0, [&] {
      for (usize i = 0; i < tile_.items; ++i)
        slots[i].set(line.array.load(line.index(start_ + ruda::min(place(i), count_ - 1))));
    });
  });
  Items items;
  for (const AnyItemVar& slot : slots) items.push_back(slot.get());
  return items;
}

void Pass::store(const Line& line, const Items& items) const {
  const auto store_run = [&](usize first, usize count) {
    line.array.store(line.index(position(0), offset(first)), std::span(items).subspan(first, count));
  };
  if_(is_whole(), [&] {
    for (usize first = 0; first < items.size(); first += run_) store_run(first, run_);
  }).else_([&] {
    for (usize i = 0; i < items.size(); ++i) if_(place(i) < count_, [&] { store_run(i, 1); });
  });
}

AnyItem Pass::scan_rows(AnyItem item, const Combine& combine) const {
  for (u32 distance = tile_.width; distance < plane_size; distance *= 2)
    item = Prefix{plane_shuffle_up(item, distance), UNIT_POS_PLANE >= distance}.before(item, combine);
  return item;
}

AnyItem Pass::of_row(const AnyItem& item, const Val<u32>& row) const {
  return tile_.rows() == 1 ? item : plane_shuffle(item, row * tile_.width + column());
}

AnyItem Pass::before_tile(const AnyItem& total, const Combine& combine, const std::function<void()>& meanwhile) const {
  const Entries entries(parameters_, tile_, total.type(), strip_);
  const u32 bits = entries.tree().radix_bits;
  const u32 radix = entries.tree().radix();
  const u32 per_row = radix / tile_.rows();
  const auto digit_at = [&](const Val<u32>& level) { return (number_ >> bits * level) % radix; };
  const Val<u32> levels = (32 - countl_zero(number_) + (bits - 1)) / bits;
  const AnyArray of_levels = AnyArray::shared(total.type(), divide_up(32, bits) * tile_.width, "of_levels");

  if_(PLANE_POS == 0 && !is_last(), [&] { entries.publish(number_, total); });
  meanwhile();

  // A plane for each level, so that a block's entry never waits for anything outside the block.
  for_(PLANE_POS, levels, tile_.planes(), [&](const Val<u32>& level) {
    const Val<u32> digit = digit_at(level);
    if_(digit == 0, [] { continue_(); });
    const Val<bool> ends_block = (countr_zero(number_ + 1) >= bits * (level + 1)) & !is_last();
    const Val<u32> first = entries.level_start(level) + (number_ >> bits * level) - digit;
    const Val<u32> last = first + digit - cast<u32>(!ends_block);
    const Items found = entries.await(ruda::min(first + row() * per_row, last), per_row, last);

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

Prefix Pass::before_plane(const AnyItem& total, const Combine& combine, const std::function<void()>& meanwhile) const {
  const AnyArray of_planes = AnyArray::shared(total.type(), usize{tile_.planes()} * tile_.width, "of_planes");
  if_(row() == 0, [&] { of_planes.store(PLANE_POS * tile_.width + column(), total); });
  sync_group();
  AnyItem running = of_planes.load(column());
  AnyItem within = running;
  for (u32 plane = 1; plane < tile_.planes(); ++plane) {
    within = ruda::select(PLANE_POS == plane, running, within);
    running = combine(running, of_planes.load(column() + plane * tile_.width));
  }
  const Prefix outside{before_tile(running, combine, meanwhile), number_ != 0};
  return {ruda::select(PLANE_POS == 0, outside.value, outside.before(within, combine)), (number_ | PLANE_POS) != 0};
}

Prefix Pass::before_unit(const AnyItem& total, const Combine& combine, const std::function<void()>& meanwhile) const {
  if (tile_.rows() == 1) return before_plane(total, combine, meanwhile);
  const AnyItem through = scan_rows(total, combine);
  const AnyItem above = plane_shuffle_up(through, tile_.width);
  const Prefix plane = before_plane(of_row(through, tile_.rows() - 1), combine, meanwhile);
  return {ruda::select(row() == 0, plane.value, plane.before(above, combine)), plane.exists.value() | (row() != 0)};
}

Exchange::Exchange(const Tile& tile, const ItemType& type)
    : tile_(tile),
      gap_(gap_for(tile, type)),
      array_(AnyArray::shared(type, usize{tile.units} * (tile.items + gap_), "exchange")) {}

Val<u32> Exchange::index(const Val<u32>& place, const Val<u32>& column) const {
  return (place + place / tile_.items * gap_) * tile_.width + column;
}

Val<u32> Exchange::index(const Pass& pass, usize item) const {
  const u32 offset = pass.offset(item);
  if (offset % tile_.items != 0 && pass.run() != tile_.items) return index(pass.place(item), pass.column());
  return index(pass.place(0), pass.column()) + (offset + offset / tile_.items * gap_) * tile_.width;
}

void Exchange::put(const Pass& pass, const Items& items) const {
  const u32 run = tile_.width == 1 ? pass.run() : 1;
  for (usize first = 0; first < items.size(); first += run)
    array_.store(index(pass, first), std::span(items).subspan(first, run));
}

Items Exchange::operator()(const Pass& from, const Items& items, const Pass& to) const {
  if (from.run() == to.run() || tile_.rows() == 1) return items;
  put(from, items);
  sync_plane();
  return get(to);
}

Items Exchange::get(const Pass& pass) const {
  Items items;
  while (items.size() < tile_.items) {
    const Items run = array_.load(index(pass, items.size()), tile_.width == 1 ? pass.run() : 1);
    items.insert(items.end(), run.begin(), run.end());
  }
  return items;
}

AnyArray Exchange::room() const {
  const u32 size = plane_size * (tile_.items + gap_);
  return array_.slice(PLANE_POS * size, (PLANE_POS + 1) * size);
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
