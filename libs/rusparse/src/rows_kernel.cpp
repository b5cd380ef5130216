#include "rows.hpp"

namespace ruda::sparse {
namespace {

using Matrices = std::vector<const Rows*>;

/// The searches of `RowSearch`, counting in `P`.
template <class P>
struct Search {
  using Pair = std::array<Val<P>, 2>;

  static Val<P> minus_or_zero(const Val<P>& a, u32 b) { return max(a, b) - b; }

  Val<bool> ends_before(const Val<P>& row, const Val<P>& position) const {
    // Loading without a branch lets the loads of two searches be in flight together.
    Var<P> end;
    for (const Rows* rows : matrices) end += cast<P>(rows->begin(min(row + 1, count)));
    return counting == Counting::steps ? end + row < position : end <= position;
  }

  Val<P> by_unit(const Val<P>& position, const Val<P>& least, const Val<P>& most) const {
    return partition_point<P>(least, most, [&](const Val<P>& row) { return ends_before(row, position); });
  }

  Pair by_plane(const Pair& positions) const {
    std::array<Var<P>, 2> least;
    std::array<Var<P>, 2> most{count, count};
    const auto count_before = [&](const Pair& probes) {
      const std::array before{ends_before(probes[0], positions[0]), ends_before(probes[1], positions[1])};
      return std::array{popcount(plane_ballot(before[0] & (probes[0] < most[0]))),
                        popcount(plane_ballot(before[1] & (probes[1] < most[1])))};
    };

    // Where rows are about equally long, the answer is near its share of them, and one round of loads finds it.
    Var<P> entries;
    for (const Rows* rows : matrices) entries += cast<P>(rows->entry_count());
    if (counting == Counting::steps) entries += count;
    const Val<f32> density = fast::divide(cast<f32>(count), cast<f32>(entries));
    const auto around = [&](const Val<P>& position) -> Val<P> {
      return min(minus_or_zero(cast<P>(cast<f32>(position) * density), plane_size / 2),
                 minus_or_zero(count, plane_size - 1));
    };
    const Pair near{around(positions[0]), around(positions[1])};
    const std::array near_counts = count_before({near[0] + UNIT_POS_PLANE, near[1] + UNIT_POS_PLANE});
    for (usize i = 0; i < 2; ++i) {
      if_((near_counts[i] < plane_size) & ((near_counts[i] > 0) | (near[i] == 0)), [&] {
        least[i] = near[i] + near_counts[i];
        most[i] = least[i];
      });
    }

    // A miss starts from all rows, so that every plane's first probes are the same and stay in the caches.
    while_([&] { return (least[0] < most[0]) | (least[1] < most[1]); }, [&] {
      const auto gap = [&](usize i) -> Val<P> { return minus_or_zero(most[i] - least[i], 1) / plane_size + 1; };
      const Pair gaps{gap(0), gap(1)};
      const auto probe = [&](usize i) -> Val<P> { return least[i] + (UNIT_POS_PLANE + 1) * gaps[i] - 1; };
      const std::array counts = count_before({probe(0), probe(1)});
      for (usize i = 0; i < 2; ++i) {
        least[i] += counts[i] * gaps[i];
        most[i] = min(most[i], least[i] + gaps[i] - 1);
      }
    });
    return {least[0], least[1]};
  }

  const Matrices& matrices;
  Counting counting;
  Val<P> count = cast<P>(matrices[0]->count());
};

/// A launch usually proves which side runs, so that only one is compiled.
template <class Body>
void in_narrowest_type(const Matrices& matrices, const Body& body) {
  Var<usize> longest = matrices[0]->offsets.shape(0);
  for (const Rows* rows : matrices) longest = max(longest, rows->entry_count());
  if_(longest < codegen::small_limit, [&] { body(u32{}); }).else_([&] { body(u64{}); });
}

}  // namespace

Val<usize> checked_index(const Val<usize>& entry, const Val<usize>& index, const Val<usize>& extent) {
  assert_(index < extent, "entry {} has the index {}, but it must be at least 0 and below {}", entry, cast<i64>(index),
          extent);
  return select(index < extent, index, 0);
}

Rows::Rows(Parameters& parameters, DType offsets_dtype, DType indices_dtype, std::string_view prefix)
    : offsets(parameters.input(offsets_dtype, format("{}offsets", prefix))),
      indices(parameters.input(indices_dtype, format("{}indices", prefix))) {}

Val<usize> Rows::count() const { return offsets.shape(0) - 1; }

Val<usize> Rows::end(const Val<usize>& row) const { return begin(row + 1); }

void Rows::report_bad_index(const Val<usize>& first, const Val<usize>& last, const Val<usize>& extent) const {
  for_(first, last, [&](const Val<usize>& entry) {
    const Val<usize> found = index(entry);
    if_(checked_index(entry, found, extent) != found, [] { break_(); });
  });
}

void Rows::check_offsets(const Val<usize>& first, const Val<usize>& last, const Val<usize>& step) const {
  const auto offset = [&](const Val<usize>& row) { return offsets.load({row}).to<i64>(); };
  if_(ABSOLUTE_POS == 0, [&] {
    assert_((begin(0) == 0) & (begin(count()) == entry_count()),
            "the offsets run from {} to {}, but must run from 0 to the count of entries, {}", offset(0),
            offset(count()), entry_count());
  });
  for_(first, last, step, [&](const Val<usize>& row) {
    assert_(offset(row) <= offset(row + 1), "offset {} is {} and the next is {}, but offsets must not fall", row,
            offset(row), offset(row + 1));
  });
}

void Rows::check_offsets() const { check_offsets(ABSOLUTE_POS, count(), GROUP_COUNT * GROUP_DIM); }

void Rows::for_each_entry(const Val<u32>& rounds, const std::function<void(const Place&)>& body) const {
  const Val<usize> first = own_plane() * rounds * plane_size;
  const Val<usize> last = min(first + rounds * plane_size, entry_count());
  if_(first < last, [&] {
    const RowSearch search({this}, Counting::entries);
    const std::array bounds = search.by_plane({first, last - 1});
    for_(first, last, plane_size, [&](const Val<usize>& run) {
      const Val<usize> entry = min(run + UNIT_POS_PLANE, last - 1);
      const Val<usize> row = min(search.by_unit(entry, bounds[0], bounds[1]), count() - 1);
      body({entry, row, run + UNIT_POS_PLANE < last});
    });
  });
}

std::array<Val<usize>, 2> RowSearch::by_plane(const std::array<Val<usize>, 2>& positions) const {
  std::array<Var<usize>, 2> found;
  in_narrowest_type(matrices_, [&]<class P>(P) {
    const std::array rows = Search<P>{matrices_, counting_}.by_plane({cast<P>(positions[0]), cast<P>(positions[1])});
    for (usize i = 0; i < 2; ++i) found[i] = rows[i];
  });
  return {found[0], found[1]};
}

Val<usize> RowSearch::by_unit(const Val<usize>& position, const Val<usize>& least, const Val<usize>& most) const {
  Var<usize> found;
  in_narrowest_type(matrices_, [&]<class P>(P) {
    found = Search<P>{matrices_, counting_}.by_unit(cast<P>(position), cast<P>(least), cast<P>(most));
  });
  return found;
}

}  // namespace ruda::sparse
