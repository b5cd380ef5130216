#include "sort/traced.hpp"

namespace ruda::prim::sorting {
namespace {

constexpr u32 planes = selection_units / plane_size;

/// What is known about a row. Its bins follow.
enum RowState : u8 {
  prefix,      ///< The bits of the last wanted code that are known.
  known_bits,  ///< Which those are. All of them, once the whole of a bin is wanted.
  before,      ///< How many keys have a lower prefix.
  arrivals,    ///< How many groups have added their counts to the bins.
  bins,
};
static_assert(selection_state_words == bins + digit_count);

class RowShare {
 public:
  RowShare(Parameters& parameters, KeyCode::Form form)
      : keys_(AnyArray::input(parameters, form.word, "keys")),
        states_(AnyArray::output(parameters, DType::u64, "states")),
        code_(parameters, form),
        length_(parameters.value<usize>("length")),
        kept_(parameters.value<usize>("kept")),
        span_(parameters.value<usize>("span")),
        groups_per_row_(parameters.value<u32>("groups_per_row")) {}

  /// Counts one digit of the keys that have the prefix. The row's last group to finish adds a digit to that.
  void narrow(Parameters& parameters) const {
    const Val<u32> shift = parameters.value<u32>("digit_shift");
    follow_previous_launch();
    const Val<u64> known = state(known_bits).load();
    const Val<u64> wanted = state(prefix).load();
    const Val<u64> earlier = state(before).load();
    if_(known % 2 != 0, [] { return_(); });
    Shared<Atomic<u32>> own(digit_count, "bins");
    own[UNIT_POS].store(0, MemoryScope::group);
    sync_group();
    for_each_key([&](const AnyItem&, const Val<u64>& code, const Val<usize>&, const Val<bool>& exists) {
      if_(exists & ((code & known) == wanted),
          [&] { own[cast<u32>(code >> shift % 64) % digit_count].fetch_add(1, MemoryScope::group); });
    });
    sync_group();
    const Val<u32> own_count = own[UNIT_POS].load(MemoryScope::group);
    if_(own_count != 0, [&] { state(UNIT_POS + bins).fetch_add(own_count); });
    sync_group();

    Shared<u64> sums(planes + 1, "sums");
    if_(UNIT_POS == 0, [&] { sums[planes] = state(arrivals).fetch_add(1, MemoryOrder::acq_rel) + 1; });
    sync_group();
    if_(sums[planes] % groups_per_row_ != 0, [] { return_(); });
    const Val<u64> count = state(UNIT_POS + bins).exchange(0);
    Var<u64> end = plane_inclusive_sum(count);
    if_(UNIT_POS_PLANE == plane_size - 1, [&] { sums[PLANE_POS] = end; });
    sync_group();
    end += earlier + plane_sum(select(UNIT_POS_PLANE < PLANE_POS, sums[UNIT_POS_PLANE % planes], 0));
    if_((end - count < kept_) & (end >= kept_), [&] {
      // If the whole bin is wanted, its highest code is as good a bound as any.
      const Val<u64> rest = select(end == kept_, (Val<u64>(1) << shift) - 1, 0);
      state(prefix).store(wanted | cast<u64>(UNIT_POS) << shift | rest);
      state(known_bits).store(Val<u64>(~u64{0}) << shift | rest);
      state(before).store(end - count);
    });
  }

  /// Finds how many of a plane's keys are below the bound, and how many are at it.
  void count(Parameters& parameters) const {
    Array<u64> counts = AnyArray::output(parameters, DType::u64, "counts").as<u64>();
    follow_previous_launch();
    const Val<u64> bound = state(prefix).load();
    Var<u32> below;
    Var<u32> equal;
    for_each_key([&](const AnyItem&, const Val<u64>& code, const Val<usize>&, const Val<bool>& exists) {
      below += cast<u32>(exists & (code < bound));
      equal += cast<u32>(exists & (code == bound));
    });
    const Val<Vector<u64, 2>> found{plane_sum(below), plane_sum(equal)};
    if_(UNIT_POS_PLANE == 0, [&] { counts.store(2 * (GROUP_POS * planes + PLANE_POS), found); });
  }

  /// Writes the keys below the bound, and then as many of those at it as are wanted.
  void collect(Parameters& parameters) const {
    const Array<u64> counts = AnyArray::input(parameters, DType::u64, "counts").as<u64>();
    const AnyArray kept_keys = AnyArray::output(parameters, keys_.type(), "kept_keys");
    const AnyArray indices = AnyArray::output(parameters, DType::u64, "indices");
    follow_previous_launch();
    const Val<u64> bound = state(prefix).load();
    const Val<usize> own_plane = GROUP_POS * planes + PLANE_POS;
    const Val<Vector<u64, 2>> own = counts.load<2>(2 * own_plane);
    if_(own.sum() == 0, [] { return_(); });

    const Val<usize> first_plane = row() * groups_per_row_ * planes;
    Var<Vector<u64, 2>> earlier;
    Var<u64> all_below;
    for_(first_plane + UNIT_POS_PLANE, first_plane + groups_per_row_ * planes, plane_size,
         [&](const Val<usize>& plane) {
      const Val<Vector<u64, 2>> found = counts.load<2>(2 * plane);
      earlier += select(plane < own_plane, found, 0);
      all_below += found[0];
    });
    Var<u64> next_below = plane_sum(earlier[0]);
    Var<u64> next_equal = plane_sum(all_below + earlier[1]);
    if_((own[0] == 0) & (next_equal >= kept_), [] { return_(); });

    for_each_key([&](const AnyItem& key, const Val<u64>& code, const Val<usize>& index, const Val<bool>& exists) {
      const Val<u32> below = plane_ballot(exists & (code < bound));
      const Val<u32> equal = plane_ballot(exists & (code == bound));
      const Val<u32> lower_lanes = (Val<u32>(1) << UNIT_POS_PLANE) - 1;
      const Val<u64> place =
          select(code < bound, next_below + popcount(below & lower_lanes), next_equal + popcount(equal & lower_lanes));
      if_(exists & (code <= bound) & (place < kept_), [&] {
        kept_keys.store(row() * kept_ + place, key);
        indices.store(row() * kept_ + place, index);
      });
      next_below += popcount(below);
      next_equal += popcount(equal);
    });
  }

 private:
  Val<usize> row() const { return cast<u32>(GROUP_POS) / groups_per_row_; }

  AtomicRef<u64> state(const Val<u32>& word) const {
    return states_.as<Atomic<u64>>()[row() * selection_state_words + word];
  }

  /// Calls `use(key, code, index, exists)` in whole planes, in the order of the indices.
  void for_each_key(
      const std::function<void(const AnyItem&, const Val<u64>&, const Val<usize>&, const Val<bool>&)>& use) const {
    const Val<usize> first = (cast<u32>(GROUP_POS) % groups_per_row_ * planes + PLANE_POS) * span_;
    const Val<u32> count = cast<u32>(min(excess(length_, first), span_));
    if_(count != 0, [&] {
      const AnyArray own = keys_.slice(row() * length_ + first, row() * length_ + first + count);
      for_(0, count, plane_size * selection_items, [&](const Val<u32>& start) {
        const auto place = [&](u32 i) { return start + UNIT_POS_PLANE + i * plane_size; };
        std::vector<AnyItem> keys;
        for (u32 i = 0; i < selection_items; ++i) keys.push_back(own.load(min(place(i), count - 1)));
        for (u32 i = 0; i < selection_items; ++i)
          use(keys[i], code_(keys[i]).to<u64>(), first + place(i), place(i) < count);
      });
    });
  }

  AnyArray keys_;
  AnyArray states_;
  TracedCode code_;
  Val<usize> length_;
  Val<usize> kept_;
  Val<usize> span_;
  Val<u32> groups_per_row_;
};

}  // namespace

const Program& selection_kernel(KeyCode::Form key, Selection step) {
  static library::Kernels<std::pair<KeyCode::Form, Selection>> kernels;
  return kernels.get({key, step}, [&] {
    constexpr std::array names{"prim.top_k_narrow", "prim.top_k_count", "prim.top_k_collect"};
    constexpr std::array steps{&RowShare::narrow, &RowShare::count, &RowShare::collect};
    const auto index = static_cast<usize>(step);
    return trace_program(names.at(index), {.max_units = selection_units, .min_groups = 4},
                         [&](Parameters& parameters) { (RowShare(parameters, key).*steps.at(index))(parameters); });
  });
}

}  // namespace ruda::prim::sorting
