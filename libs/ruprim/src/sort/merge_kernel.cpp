#include "sort/merging.hpp"

namespace ruda::prim::sorting {
namespace {

Val<bool> users_less(const Merging& merging, const TracedFunction& less, const AnyItem& a, const AnyItem& b) {
  return less.call(merging.descending ? std::vector{b, a} : std::vector{a, b})[0].to<bool>();
}

/// What a group sorts or merges in shared memory is each key, or its code, with a tag. The tag's low half says which of
/// the group's items that is, and its high half may say which segment it is in. Keys that move by themselves have none.
class Entries {
 public:
  Entries(Parameters& parameters, const Merging& merging, const std::optional<TracedFunction>& less,
          bool has_segments = false)
      : keys(parameters, {merging.key, merging.key}, "keys"),
        merging_(merging),
        less_(less),
        has_segments_(has_segments) {
    if (merging.values) values.emplace(parameters, *merging.values, "values");
    if (merging.code) code_.emplace(parameters, *merging.code);
  }

  using Source = std::function<Val<usize>(const Val<u32>& item)>;

  SharedItems allocate() const {
    return {has_tags() ? ItemType::pair(compared(), DType::u32) : compared(), merging_.units, merging_.items};
  }

  /// Fills `entries` with the `count` items at `source`, and waits.
  void stage(const SharedItems& entries, const Val<u32>& count, const Source& source,
             const std::function<Val<u32>(const Val<u32>& item)>& segment_of = {}) const {
    const std::vector<AnyItem> loaded =
        for_own_items(count, [&](const Val<u32>& item) { return keys.from.load(source(item)); });
    for (u32 i = 0; i < merging_.items; ++i) {
      const Val<u32> item = UNIT_POS + i * merging_.units;
      if_(item < count, [&] {
        const Val<u32> tag = segment_of ? Val<u32>(segment_of(item) << 16 | item) : item;
        entries.store(item, has_tags() ? AnyItem::pair(code_ ? (*code_)(loaded[i]) : loaded[i], tag) : loaded[i]);
      });
    }
    sync_group();
  }

  Less order() const {
    return [this](const AnyItem& a, const AnyItem& b) -> Val<bool> {
      const auto segment = [](const AnyItem& entry) { return tag_of(entry) >> 16; };
      if (!has_segments_) return is_before(key_of(a), key_of(b));
      return select(segment(a) == segment(b), is_before(key_of(a), key_of(b)), segment(a) < segment(b));
    };
  }

  /// Writes `count` results from `first` on. Result `i` is the entry at `place_of(i)`. With `index_of`, a value is
  /// the index of an item.
  void write(const SharedItems& entries, const Source& source, const Val<usize>& first, const Val<u32>& count,
             const std::function<Val<u32>(const Val<u32>&)>& place_of, const Source& index_of = {}) const {
    const auto item_of = [](const AnyItem& entry) -> Val<u32> { return tag_of(entry) & 0xffff; };
    const auto move = [&](const AnyArray& to, const std::function<AnyItem(const AnyItem& entry)>& fetch) {
      const std::vector<AnyItem> fetched =
          for_own_items(count, [&](const Val<u32>& i) { return fetch(entries.load(place_of(i))); });
      // The output may be the input.
      sync_group();
      for (u32 i = 0; i < merging_.tile_size(); i += merging_.units)
        if_(UNIT_POS + i < count, [&] { to.store(first + UNIT_POS + i, fetched[i / merging_.units]); });
    };
    if_(keys.to.len() != 0, [&] {
      move(keys.to,
           [&](const AnyItem& entry) { return code_ ? keys.from.load(source(item_of(entry))) : key_of(entry); });
    });
    if (!values) return;
    move(values->to, [&](const AnyItem& entry) {
      return index_of ? AnyItem(index_of(item_of(entry))) : values->from.load(source(item_of(entry)));
    });
  }

  TracedFlow keys;
  std::optional<TracedFlow> values;

 private:
  bool has_tags() const { return code_ || values || has_segments_; }
  ItemType compared() const { return !code_ || merging_.key == DType::u64 ? merging_.key : DType::u32; }
  AnyItem key_of(const AnyItem& entry) const {
    return {compared(), std::span(entry.fields()).first(compared().fields().size())};
  }
  static Val<u32> tag_of(const AnyItem& entry) { return entry.fields().back().to<u32>(); }

  Val<bool> is_before(const AnyItem& a, const AnyItem& b) const {
    return code_ ? a.to<u64>() < b.to<u64>() : users_less(merging_, *less_, a, b);
  }

  /// What `get` gives for each of a unit's items below `count`, which is not 0. Past it, the last is taken again, so
  /// that no branch keeps the loads from being in flight together.
  std::vector<AnyItem> for_own_items(const Val<u32>& count, const std::function<AnyItem(const Val<u32>&)>& get) const {
    std::vector<AnyItem> items;
    for (u32 i = 0; i < merging_.tile_size(); i += merging_.units) items.push_back(get(min(UNIT_POS + i, count - 1)));
    return items;
  }

  const Merging& merging_;
  const std::optional<TracedFunction>& less_;
  bool has_segments_;
  std::optional<TracedCode> code_;
};

Val<u32> same_place(const Val<u32>& i) { return i; }

void sort_rows(Parameters& parameters, const GroupSort& sort, const Entries& entries) {
  const Val<u32> length = parameters.value<u32>("length");
  const Val<u32> kept = parameters.value<u32>("kept");
  const Val<u32> units_per_row = parameters.value<u32>("units_per_row");
  follow_previous_launch();
  const Val<u32> most_rows = sort.merging.units / units_per_row;
  const Val<usize> first_row = GROUP_POS * most_rows;
  const Val<usize> first = first_row * length;
  const Val<u32> count = cast<u32>(min(entries.keys.from.len() - first, most_rows * length));
  const Entries::Source source = [&](const Val<u32>& item) { return first + item; };
  const SharedItems staged = entries.allocate();
  entries.stage(staged, count, source);

  const Val<u32> begin = UNIT_POS / units_per_row * length;
  sort_lists(staged, begin, min(begin + length, count), UNIT_POS % units_per_row, length, entries.order());

  // Both numbers are below 2^15, so this is exact, and far cheaper than dividing.
  const auto divide = [](const Val<u32>& i, const Val<u32>& by) { return mul_hi(2 * i + 1, (1U << 31) / by + 1); };
  const Entries::Source index_of = [&](const Val<u32>& item) { return item - divide(item, length) * length; };
  entries.write(staged, source, first_row * kept, count / length * kept, [&](const Val<u32>& i) {
    return i + divide(i, kept) * (length - kept);
  }, sort.gives_indices ? index_of : nullptr);
}

/// Sorts the `count` items from `first` on, the first of which has the index `first_index`.
void sort_range(const GroupSort& sort, const Entries& entries, const Val<usize>& first, const Val<u32>& count,
                const Val<usize>& first_index, const std::function<Val<u32>(const Val<u32>&)>& segment_of) {
  const Entries::Source source = [&](const Val<u32>& item) { return first + item; };
  const Entries::Source index_of = [&](const Val<u32>& item) { return first_index + item; };
  const SharedItems staged = entries.allocate();
  entries.stage(staged, count, source, segment_of);
  sort_lists(staged, 0, count, UNIT_POS, count, entries.order());
  entries.write(staged, source, first, count, same_place, sort.gives_indices ? index_of : nullptr);
}

void sort_window(Parameters& parameters, const GroupSort& sort, const Entries& entries) {
  const AnyView offsets = parameters.input(sort.offset_dtype, "offsets");
  const View<u64> windows = parameters.input(DType::u64, "windows").as<u64>();
  const View<u32> is_bad = parameters.input(DType::u32, "is_bad").as<u32>();
  follow_previous_launch();
  const auto offset = [&](const Val<usize>& i) { return offsets.load({i}).to<usize>(); };
  const Val<usize> first_segment = windows(GROUP_POS);
  const Val<usize> end_segment = windows(GROUP_POS + 1);
  if_((is_bad(0) != 0) | (first_segment == end_segment), [] { return_(); });

  // Only the last segment can be long, because a long one reaches the next window.
  const Val<usize> first = offset(first_segment);
  const Val<bool> ends_long = offset(end_segment) - offset(end_segment - 1) > sort.merging.tile_size() / 2;
  const Val<u32> count = cast<u32>(offset(end_segment - cast<usize>(ends_long)) - first);
  if_(count == 0, [] { return_(); });
  sort_range(sort, entries, first, count, first, [&](const Val<u32>& item) {
    const auto has_begun = [&](const Val<usize>& segment) { return offset(segment) <= first + item; };
    return cast<u32>(offset(first_failing<usize>(first_segment + 1, end_segment, has_begun) - 1) - first);
  });
}

void sort_tile(Parameters& parameters, const GroupSort& sort, const Entries& entries) {
  const TracedTiles tiles(parameters, sort.lists == Lists::table_tile);
  follow_previous_launch();
  if_(!tiles.has(GROUP_POS), [] { return_(); });
  const Tile tile = tiles.at(cast<u32>(GROUP_POS), sort.merging.tile_size());
  const Val<usize> start = tile.index * sort.merging.tile_size();
  const Val<u32> count = cast<u32>(min(tile.list_length - start, sort.merging.tile_size()));
  sort_range(sort, entries, tile.list_begin + start, count, tile.first_index + start, {});
}

/// The two runs whose merge holds a tile.
struct RunPair {
  Val<usize> first;  ///< Where they start in memory.
  Val<usize> first_count;
  Val<usize> second_count;
  Val<usize> taken;  ///< How many of their items go before the tile.
};

/// Declares the parameters from `run_tiles` on, and ends the unit if its tile has nothing to do.
RunPair find_runs(Parameters& parameters, const Merging& merging, bool has_table, const AnyArray& splits,
                  const Val<usize>& number) {
  const Val<usize> run_tiles = parameters.value<usize>("run_tiles");
  const Val<usize> shortest = parameters.value<usize>("shortest");
  const TracedTiles tiles(parameters, has_table);
  follow_previous_launch();
  if_((number >= splits.len()) | !tiles.has(number), [] { return_(); });
  const Tile tile = tiles.at(cast<u32>(number), merging.tile_size());
  if_(tile.list_length <= shortest, [] { return_(); });
  const Val<usize> start = tile.index * merging.tile_size();
  const Val<usize> run = run_tiles * merging.tile_size();
  const Val<usize> taken = (tile.index & (2 * run_tiles - 1)) * merging.tile_size();
  const Val<usize> left = tile.list_length - (start - taken);
  return {tile.list_begin + start - taken, min(left, run), min(excess(left, run), run), taken};
}

void trace_split(Parameters& parameters, const Merging& merging, bool has_table, const TracedFunction& less) {
  const AnyArray keys = AnyArray::input(parameters, merging.key, "keys");
  const AnyArray splits = AnyArray::output(parameters, DType::u64, "splits");
  const RunPair runs = find_runs(parameters, merging, has_table, splits, ABSOLUTE_POS);
  splits.store(ABSOLUTE_POS, split_merge<usize>(runs.first_count, runs.second_count, runs.taken,
                                                [&](const Val<usize>& i, const Val<usize>& j) {
    return users_less(merging, less, keys.load(runs.first + runs.first_count + j), keys.load(runs.first + i));
  }));
}

void trace_merge(Parameters& parameters, const Merging& merging, bool has_table,
                 const std::optional<TracedFunction>& less) {
  const Entries entries(parameters, merging, less);
  const AnyArray splits = AnyArray::input(parameters, DType::u64, "splits");
  const RunPair runs = find_runs(parameters, merging, has_table, splits, GROUP_POS);
  const Val<usize> total = runs.first_count + runs.second_count;
  const Val<usize> end = min(runs.taken + merging.tile_size(), total);
  const Val<u32> count = cast<u32>(end - runs.taken);
  const Val<usize> split = splits.load(GROUP_POS).to<usize>();
  Var<usize> next_split = runs.first_count;
  if_(end < total, [&] { next_split = splits.load(GROUP_POS + 1).to<usize>(); });
  // An order that contradicts itself may give splits that do not rise with the tiles.
  const Val<u32> from_first = cast<u32>(clamp(next_split, split, split + count) - split);
  const Val<usize> first = runs.first + split;
  const Val<usize> second = runs.first + runs.first_count + (runs.taken - split) - from_first;
  const Entries::Source source = [&](const Val<u32>& item) { return select(item < from_first, first, second) + item; };
  const SharedItems staged = entries.allocate();
  const auto merge_items = [&](const Val<u32>& size) {
    entries.stage(staged, size, source);
    const Val<u32> place = UNIT_POS * merging.items;
    const std::vector<AnyItem> merged = merge(staged, 0, from_first, size, min(place, size - 1), entries.order());
    sync_group();
    staged.store(place, merged, merging.items);
    sync_group();
    entries.write(staged, source, runs.first + runs.taken, size, same_place);
  };
  // Tests against the count would be half of a whole tile's work.
  if_(count == merging.tile_size(), [&] { merge_items(merging.tile_size()); }).else_([&] { merge_items(count); });
}

}  // namespace

const Program& group_sort_kernel(const GroupSort& sort, const std::optional<TracedFunction>& less) {
  static library::Kernels<GroupSort> kernels;
  return kernels.get(sort, [&] {
    constexpr std::array names{"prim.sort_rows", "prim.sort_segments", "prim.sort_tiles", "prim.sort_tiles"};
    const auto body = sort.lists == Lists::rows ? sort_rows : (sort.lists == Lists::window ? sort_window : sort_tile);
    const KernelOptions options{
        .max_units = sort.merging.units,
        .min_groups = sort.merging.code || sort.merging.key.size() <= 4 ? 1024 / sort.merging.units : 0};
    return trace_program(names.at(static_cast<usize>(sort.lists)), options, [&](Parameters& parameters) {
      body(parameters, sort, Entries(parameters, sort.merging, less, sort.lists == Lists::window));
    });
  });
}

const Program& split_kernel(const Merging& merging, bool has_table, const TracedFunction& less) {
  static library::Kernels<std::pair<Merging, bool>> kernels;
  return kernels.get({merging, has_table}, [&] {
    return trace_program("prim.sort_split", {.max_units = merging.units},
                         [&](Parameters& parameters) { trace_split(parameters, merging, has_table, less); });
  });
}

const Program& merge_kernel(const Merging& merging, bool has_table, const TracedFunction& less) {
  static library::Kernels<std::pair<Merging, bool>> kernels;
  return kernels.get({merging, has_table}, [&] {
    return trace_program("prim.sort_merge",
                         {.max_units = merging.units, .min_groups = merging.key.size() <= 4 ? 5U : 0U},
                         [&](Parameters& parameters) { trace_merge(parameters, merging, has_table, less); });
  });
}

}  // namespace ruda::prim::sorting
