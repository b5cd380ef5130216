#include "sort/traced.hpp"

namespace ruda::prim::sorting {
namespace {

constexpr Ordering in_group = MemoryScope::group;
constexpr u32 digit_planes = digit_count / plane_size;

/// From this mean length on, a plane writes a tile's runs one by one.
constexpr u32 long_run = 2 * plane_size;

void trace_digit_count(Parameters& parameters, const DigitCount& count) {
  const AnyArray keys = AnyArray::input(parameters, count.key.word, "keys");
  const AnyArray bins = AnyArray::output(parameters, count.counter, "bins");
  const TracedCode code(parameters, count.key);
  const TracedTiles tiles(parameters, count.has_table);
  const Val<usize> tile_size = parameters.value<usize>("tile_size");
  follow_previous_launch();
  if_(!tiles.has(GROUP_POS), [] { return_(); });
  const Tile tile = tiles.at(cast<u32>(GROUP_POS), tile_size);
  if (count.has_table) if_(tile.list_length <= tile_size, [] { return_(); });

  const u32 bin_count = count.digits * digit_count;
  Shared<Atomic<u32>> own(bin_count * count.copies, "bins");
  for_(UNIT_POS, own.size(), DigitCount::units, [&](const Val<u32>& i) { own[i].store(0, in_group); });
  sync_group();

  const auto tally = [&](const AnyItem& key) {
    const AnyVal whole = code(key);
    for (u32 place = 0; place < count.digits; ++place) {
      const Val<u32> half = place < 4 ? whole.to<u32>() : cast<u32>(whole.to<u64>() >> 32);
      const Val<u32> digit = (half >> place % 4 * digit_bits) % digit_count;
      own[(digit * count.copies + UNIT_POS % count.copies) + place * digit_count * count.copies].fetch_add(1, in_group);
    }
  };
  const Val<usize> first = tile.index * tile_size;
  const Val<u32> length = cast<u32>(min(tile.list_length - first, tile_size));
  const AnyArray share = keys.slice(tile.list_begin + first, tile.list_begin + first + length);
  constexpr u32 step = DigitCount::units * DigitCount::items;
  const Val<u32> whole_steps = length / step * step;
  for_(0, whole_steps, step, [&](const Val<u32>& start) {
    std::vector<AnyItem> loaded;
    for (u32 i = 0; i < step; i += DigitCount::units) loaded.push_back(share.load(cast<usize>(start + UNIT_POS) + i));
    for (const AnyItem& key : loaded) tally(key);
  });
  for_(whole_steps + UNIT_POS, length, DigitCount::units, [&](const Val<u32>& i) { tally(share.load(i)); });
  sync_group();

  for_(UNIT_POS, bin_count, DigitCount::units, [&](const Val<u32>& bin) {
    Var<u32> total;
    for (u32 copy = 0; copy < count.copies; ++copy)
      total += own[bin * count.copies + (UNIT_POS + copy) % count.copies].load(in_group);
    const Val<usize> at = tile.list_number * bin_count + bin;
    if_(total != 0, [&] {
      count.counter == DType::u32 ? void(bins.as<Atomic<u32>>()[at].fetch_add(total))
                                  : void(bins.as<Atomic<u64>>()[at].fetch_add(total));
    });
  });
}

/// The lanes whose digit is this lane's. No compiler must know that `ones` has all bits set.
Val<u32> lanes_with_same(const Val<u32>& digit, const Val<u32>& ones) {
  Var<u32> same = ~u32{0};
  // Only from this form does the assembler take all of a digit's bits as predicates at once, which halves the work.
  // Inverting by a product takes a third of the rest away from the unit for logic.
  if_target(Feature::inline_ptx, [&] {
    std::string text = ".reg .pred p; .reg .b32 v<8>;";
    for (u32 bit = 0; bit < digit_bits; ++bit) {
      text += format("and.b32 v{0}, %1, {1}; setp.ne.u32 p, v{0}, 0;", bit, 1U << bit);
      text += format("vote.ballot.sync.b32 v{0}, p, 0xffffffff; @!p mad.lo.u32 v{0}, v{0}, %2, %2;", bit);
      if (bit % 2 == 0 && bit != 0) text += format("lop3.b32 v0, v0, v{}, v{}, 0x80;", bit - 1, bit);
    }
    same = inline_ptx<u32>(text + "and.b32 %0, v0, v7;", digit, ones);
  }).else_([&] {
    for (u32 bit = 0; bit < digit_bits; ++bit) {
      const Val<bool> is_set = (digit & (1U << bit)) != 0;
      const Val<u32> set = plane_ballot(is_set);
      same &= select(is_set, set, ~set);
    }
  });
  return same;
}

/// One pass of the "onesweep" sort. A group counts its tile's digits and publishes the counts, sorts the tile in shared
/// memory, adds up the counts of the tiles before it, and writes each digit's items as one run.
template <class Count>
class RadixTile {
 public:
  RadixTile(Parameters& parameters, const RadixPass& pass)
      : pass_(pass),
        keys_(parameters, {pass.key.word, pass.key.word}, "keys"),
        values_(pass.values ? std::optional(TracedFlow(parameters, *pass.values, "values")) : std::nullopt),
        bins_(AnyArray::input(parameters, pass.counter, "bins")),
        statuses_(AnyArray::output(parameters, pass.counter, "statuses")),
        tickets_(AnyArray::output(parameters, pass.counter, "tickets")),
        pass_index_(parameters.value<u32>("pass")),
        passes_(parameters.value<u32>("passes")),
        code_(parameters, pass.key),
        tiles_(parameters, pass.has_table),
        places_(pass.tiling.units / plane_size * digit_count, "places"),
        tile_(tiles_.at(take_ticket(), pass.tile_size())),
        begin_(tile_.list_begin + tile_.index * pass.tile_size()),
        length_(cast<u32>(min(tile_.list_length - tile_.index * pass.tile_size(), pass.tile_size()))),
        is_last_((tile_.index + 1) * pass.tile_size() >= tile_.list_length),
        sorted_keys_(AnyArray::shared(pass.key.word, pass.tile_size() * output_width(), "sorted_keys")),
        shifts_(digit_count, "shifts") {
    if (values_ && !pass.joins_output)
      sorted_values_ = AnyArray::shared(pass.staged(), pass.tile_size(), "sorted_values");
  }

  void trace() {
    const auto [keys, values] = load_items();
    for (const AnyItem& key : keys) place_of(digit_of(key)).fetch_add(1, in_group);
    sync_group();

    Var<Count> own_count;
    Var<Count> earlier;
    Var<u32> start;
    lay_out_digits(own_count, earlier, start);
    sync_group();

    const TracedCode code = code_.afresh();
    const Val<u32> ones = 0 - min(passes_, 1);
    for (usize i = 0; i < keys.size(); ++i) {
      const Val<u32> place = take_place(code(keys[i]).template to<u32>(), ones);
      pass_.joins_output ? sorted_keys_.store(place * 2, std::array{keys[i], values[i]})
                         : sorted_keys_.store(place, keys[i]);
      if (sorted_values_) sorted_values_->store(place, values[i]);
    }
    as_digits([&] {
      if_(tile_.index != 0, [&] {
        earlier = look_back();
        publish(earlier + own_count, summed());
      });
      shifts_[UNIT_POS] = earlier - start;
    });
    sync_group();

    if_(is_whole() & (keys_.to.len() != 0), [&] {
      if (pass_.tile_size() >= long_run * digit_count) return store_runs();
      for (u32 i = 0; i < pass_.tile_size(); i += pass_.tiling.units) store(UNIT_POS + i, true);
    }).else_([&] { for_(UNIT_POS, length_, pass_.tiling.units, [&](const Val<u32>& i) { store(i, false); }); });
  }

 private:
  /// Tiles are numbered in the order in which groups start, so a group waits only for those that are running.
  Val<u32> take_ticket() {
    follow_previous_launch();
    if_(!tiles_.has(GROUP_POS), [] { return_(); });
    Shared<u32> ticket(1, "ticket");
    if_(UNIT_POS == 0, [&] { ticket[0] = cast<u32>(tickets_.as<Atomic<Count>>()[pass_index_].fetch_add(1)); });
    for (u32 i = 0; i < places_.size(); i += pass_.tiling.units) places_[UNIT_POS + i].store(0, in_group);
    sync_group();
    return ticket[0];
  }

  u32 output_width() const { return pass_.joins_output ? 2 : 1; }
  Val<bool> is_whole() const { return length_ == pass_.tile_size(); }
  Val<u32> digit_of(const AnyItem& key) const { return code_(key).template to<u32>(); }
  AtomicRef<u32> place_of(const Val<u32>& digit) {
    return places_.slice(PLANE_POS * digit_count, (PLANE_POS + 1) * digit_count)[digit];
  }

  /// Each plane has a run of the tile, and takes 32 neighbours at a time.
  Val<u32> first_item() const { return PLANE_POS * (plane_size * pass_.tiling.items) + UNIT_POS_PLANE; }

  /// Runs `body` in the units that each stand for a digit.
  void as_digits(const std::function<void()>& body) const { if_(PLANE_POS < digit_planes, body); }

  /// A unit's items, each of which is `width` neighbours in `from`. Past the list's end they are `padding`.
  std::vector<AnyItem> load(const AnyArray& from, const AnyItem& padding, u32 width = 1) const {
    std::vector<AnyItemVar> slots;
    while (slots.size() < pass_.tiling.items * width) slots.emplace_back(padding);
    const Val<usize> first = begin_ + first_item();
    const auto fetch = [&](u32 i) {
      const std::vector<AnyItem> parts = from.load((first + i * plane_size) * width, width);
      for (u32 part = 0; part < width; ++part) slots[part * pass_.tiling.items + i].set(parts[part]);
    };
    if_(is_whole(), [&] {
      for (u32 i = 0; i < pass_.tiling.items; ++i) fetch(i);
    }).else_([&] {
      for (u32 i = 0; i < pass_.tiling.items; ++i) if_(first_item() + i * plane_size < length_, [&] { fetch(i); });
    });
    return values_of(slots);
  }

  /// A unit's keys, and what stands for their values.
  std::pair<std::vector<AnyItem>, std::vector<AnyItem>> load_items() const {
    const std::vector<AnyItem> loaded = load(keys_.from, code_.last_key(), pass_.joins_input ? 2 : 1);
    if (!pass_.joins_input) return {loaded, values_ ? load_values() : std::vector<AnyItem>{}};
    const auto middle = loaded.begin() + pass_.tiling.items;
    return {{loaded.begin(), middle}, {middle, loaded.end()}};
  }

  std::vector<AnyItem> load_values() const {
    std::vector<AnyItemVar> slots;
    while (slots.size() < pass_.tiling.items) slots.emplace_back(pass_.staged());
    const auto count_from = [&](const Val<usize>& first) {
      for (u32 i = 0; i < slots.size(); ++i) slots[i].set(first + first_item() + i * plane_size);
    };
    const auto fetch = [&] {
      const std::vector<AnyItem> values = load(values_->from, slots[0].get());
      for (u32 i = 0; i < slots.size(); ++i) slots[i].set(values[i]);
    };
    if (pass_.staged() != pass_.values->from) {
      count_from(0);
    } else if (pass_.staged() == DType::u32 || pass_.staged() == DType::u64) {
      if_(values_->from.len() != 0, fetch).else_([&] { count_from(tile_.first_index + (begin_ - tile_.list_begin)); });
    } else {
      fetch();
    }
    return values_of(slots);
  }

  /// Turns each plane's count of each digit into the place of its first such item. A digit's unit learns the tile's
  /// `count`, and the place where it `start`s. In a list's first tile it also learns how many items go `earlier`.
  void lay_out_digits(Var<Count>& count, Var<Count>& earlier, Var<u32>& start) {
    const u32 planes = pass_.tiling.units / plane_size;
    const auto of_plane = [&](u32 plane) { return places_[UNIT_POS + plane * digit_count]; };
    Shared<u32> plane_counts(digit_planes, "plane_counts");
    Shared<Count> plane_totals(digit_planes, "plane_totals");
    const auto scan_plane = [](const auto& value, auto& sums) {
      const auto inclusive = plane_inclusive_sum(value);
      if_(UNIT_POS_PLANE == plane_size - 1, [&] { sums[PLANE_POS] = inclusive; });
      return inclusive - value;
    };
    const auto sum_of_planes_before = [](const auto& sums) {
      return plane_sum(select(UNIT_POS_PLANE < PLANE_POS, sums[UNIT_POS_PLANE % digit_planes], 0));
    };
    as_digits([&] {
      for (u32 plane = 0; plane < planes; ++plane) count += of_plane(plane).load(in_group);
      if_(tile_.index != 0, [&] { publish(count, counted); }).else_([&] {
        Var<Count> total = count;
        if_(!is_last_,
            [&] { total = bins_.as<Count>()[(tile_.list_number * passes_ + pass_index_) * digit_count + UNIT_POS]; });
        earlier = scan_plane(total, plane_totals);
      });
      start = scan_plane(cast<u32>(count), plane_counts);
    });
    sync_group();
    as_digits([&] {
      if_(tile_.index == 0, [&] {
        earlier += sum_of_planes_before(plane_totals);
        publish(earlier + count, summed());
      });
      start += sum_of_planes_before(plane_counts);
      Var<u32> place = start;
      for (u32 plane = 0; plane < planes; ++plane) place += of_plane(plane).exchange(place, in_group);
    });
  }

  Val<u32> take_place(const Val<u32>& digit, const Val<u32>& ones) {
    const Val<u32> before = popcount(lanes_with_same(digit, ones) & ((Val<u32>(1) << UNIT_POS_PLANE) - 1));
    const Val<u32> first = place_of(digit).load(in_group);
    sync_plane();
    place_of(digit).fetch_add(1, in_group);
    sync_plane();
    return first + before;
  }

  // A status is a number above two bits that say what it is: a tile's own count of a digit, or the place where that
  // digit ends after the tile. Passes take turns with two marks for the latter, so that nothing is cleared between
  // them.
  static constexpr u32 counted = 1;
  Val<u32> summed() const { return (pass_index_ * 2 + 2) % 4; }
  Val<u32> stale() const { return pass_index_ * 2 % 4; }

  Val<usize> own_status() const { return (begin_ / pass_.tile_size() + pass_.tiling.window) * digit_count + UNIT_POS; }

  /// Nobody asks about a list's last tile, whose padding would spoil the counts.
  void publish(const Val<Count>& number, const Val<u32>& mark) const {
    if_(!is_last_, [&] { statuses_.as<Atomic<Count>>()[own_status()].store(number * 4 + mark); });
  }

  /// Tiles start faster than one can be asked, so several are asked at once.
  Val<Count> look_back() const {
    Array<Atomic<Count>> statuses = statuses_.as<Atomic<Count>>();
    Var<Count> sum;
    Var<usize> next = own_status();
    while_([] { return true; }, [&] {
      const Val<usize> from = next;
      std::vector<Val<Count>> found;
      for (u32 i = 1; i <= pass_.tiling.window; ++i) found.push_back(statuses[from - i * digit_count].load());
      for (const Val<Count>& status : found) {
        if_(status % 4 == stale(), [] { continue_(); });
        sum += status / 4;
        if_(status % 4 != counted, [] { break_(); });
        next -= digit_count;
      }
    });
    return sum;
  }

  Val<u32> digit_at(const Val<u32>& place) const { return digit_of(sorted_keys_.load(place * output_width())); }

  /// Writes a plane's share of a whole tile digit by digit, so that only the ends of a run fill part of a line.
  void store_runs() {
    constexpr u32 step = 2 * long_run;
    const u32 share = plane_size * pass_.tiling.items;
    Var<u32> begin = PLANE_POS * share;
    const Val<u32> share_end = begin + share;
    for_<u32>(digit_at(begin), digit_at(share_end - 1) + 1, [&](const Val<u32>& digit) {
      // The last plane's next place is where the digit ends.
      const Val<u32> end = min(places_[digit + (places_.size() - digit_count)].load(in_group), share_end);
      const Val<Count> shift = shifts_[digit];
      Var<u32> first = begin - (cast<u32>(tile_.list_begin) + cast<u32>(shift) + begin) % plane_size;
      while_([&] { return bit_cast<i32>(first) < bit_cast<i32>(end); }, [&] {
        for (u32 i = 0; i < step; i += plane_size) {
          const Val<u32> place = first + UNIT_POS_PLANE + i;
          if_(place - begin < end - begin, [&] { store(place, shift, true); });
        }
        first += step;
      });
      begin = end;
    });
  }

  void store(const Val<u32>& place, bool wants_keys) { store(place, shifts_[digit_at(place)], wants_keys); }

  void store(const Val<u32>& place, const Val<Count>& shift, bool wants_keys) {
    const Val<Count> in_list = shift + place;
    const auto list_of = [&](const AnyArray& all, u32 width = 1) {
      return all.slice(tile_.list_begin * width, (tile_.list_begin + tile_.list_length) * width);
    };
    if (pass_.joins_output)
      return list_of(keys_.to, 2).store(cast<usize>(in_list) * 2, sorted_keys_.load(place * 2, 2));
    if_(keys_.to.len() != 0 || wants_keys, [&] { list_of(keys_.to).store(in_list, sorted_keys_.load(place)); });
    if (!values_) return;
    const AnyItem staged = sorted_values_->load(place);
    const bool is_index = pass_.staged() != pass_.values->from;
    list_of(values_->to).store(in_list, is_index ? values_->from.load(begin_ + staged.template to<u32>()) : staged);
  }

  const RadixPass& pass_;
  TracedFlow keys_;
  std::optional<TracedFlow> values_;
  AnyArray bins_;
  AnyArray statuses_;
  AnyArray tickets_;
  Val<u32> pass_index_;
  Val<u32> passes_;
  TracedCode code_;
  TracedTiles tiles_;

  /// For each plane and digit, first a count and then the next place in the sorted tile.
  Shared<Atomic<u32>> places_;

  Tile tile_;
  Val<usize> begin_;
  Val<u32> length_;
  Val<bool> is_last_;
  AnyArray sorted_keys_;
  std::optional<AnyArray> sorted_values_;

  /// For each digit, from a place in the sorted tile to one in the list.
  Shared<Count> shifts_;
};

}  // namespace

const Program& digit_count_kernel(const DigitCount& count) {
  static library::Kernels<DigitCount> kernels;
  return kernels.get(count, [&] {
    return trace_program("prim.sort_count", {.max_units = DigitCount::units, .min_groups = 3},
                         [&](Parameters& parameters) { trace_digit_count(parameters, count); });
  });
}

const Program& radix_pass_kernel(const RadixPass& pass) {
  static library::Kernels<RadixPass> kernels;
  return kernels.get(pass, [&] {
    const KernelOptions options{.max_units = pass.tiling.units, .min_groups = pass.tiling.min_groups};
    return trace_program("prim.sort_pass", options, [&](Parameters& parameters) {
      pass.counter == DType::u32 ? RadixTile<u32>(parameters, pass).trace() : RadixTile<u64>(parameters, pass).trace();
    });
  });
}

}  // namespace ruda::prim::sorting
