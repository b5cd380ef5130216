#include "rows.hpp"
#include "structure/kernels.hpp"

// Where the columns of each row rise, a sum is a merge. It takes a step for each entry of either matrix and for the end
// of each row, and every unit takes the same count of steps.
namespace ruda::sparse {
namespace {

struct Operands {
  Operands(Parameters& parameters, const SumTypes& types)
      : a(parameters, types.a.offsets, types.a.indices, "a_"),
        b(parameters, types.b.offsets, types.b.indices, "b_"),
        columns(parameters.value<usize>("columns")),
        rounds(parameters.value<usize>("rounds")) {}

  Rows a;
  Rows b;
  Val<usize> columns;
  Val<usize> rounds;
};

/// One matrix's part of the row that a unit is in. It stays within the matrix, whatever the offsets are.
template <class P>
struct Cursor {
  static constexpr P no_column = ~P{0};

  Cursor(const Rows& rows, const Val<P>& row) : matrix(rows), next(offset(row)) {
    enter(row);
    next = min(next, end);
  }

  Val<P> offset(const Val<P>& row) const {
    return cast<P>(min(matrix.begin(min(row, matrix.count())), matrix.entry_count()));
  }

  void enter(const Val<P>& row) {
    end = offset(row + 1);
    least = 0;
  }

  Val<P> column(const Val<P>& entry) const { return cast<P>(min(matrix.index(entry), no_column)); }

  /// Passes over the row's first `count` entries.
  void skip(const Val<P>& count) {
    next += count;
    if_(count > 0, [&] { least = column(next - 1) + 1; });
  }

  /// Passes over the next entry, which is in that column, if `is_taken`. It tells whether the columns rise.
  Val<bool> take(const Val<bool>& is_taken, const Val<P>& taken) {
    const Val<bool> rises = (!is_taken) | (taken >= least);
    next += cast<P>(is_taken);
    least = select(is_taken, taken + 1, least);
    return rises;
  }

  Val<P> head() const {
    Var<P> found = no_column;
    if_(next < end, [&] { found = column(next); });
    return found;
  }

  const Rows& matrix;
  Var<P> next;
  Var<P> end;
  Var<P> least;  ///< One more than the last column.
};

template <class P>
struct Step {
  Val<P> row;
  Val<P> column;
  Val<bool> ends_row;
  Val<bool> has_entry;  ///< Of the sum. An entry of `b` that the step before has added makes none.
  Val<bool> is_in_a;
  Val<bool> is_in_b;
  Val<P> in_a;
  Val<P> in_b;
};

template <class P>
struct Merged {
  std::vector<Step<P>> steps;
  Var<u32> entries;

  /// Whether the columns rose, and the steps ended where the next lane's began. If all are, both matrices are sorted.
  Var<bool> is_sound = true;
};

/// The steps from `position` on, which is in `first_row`. The last lane only finds where the one before it must end.
template <class P>
Merged<P> merge(const Operands& operands, const Val<P>& position, const Val<P>& first_row) {
  constexpr P no_column = Cursor<P>::no_column;
  Var<P> row = first_row;
  Cursor<P> a(operands.a, row);
  Cursor<P> b(operands.b, row);
  const Val<P> a_length = a.end - a.next;
  const Val<P> b_length = b.end - b.next;
  const Val<P> done = min(position - row - a.next - b.next, a_length + b_length);
  const Val<P> from_a = partition_point<P>(max(done, b_length) - b_length, min(done, a_length), [&](const Val<P>& i) {
    return a.column(a.next + i) <= b.column(b.next + done - 1 - i);
  });
  a.skip(from_a);
  b.skip(done - from_a);
  const std::array<Val<P>, 2> goals{plane_shuffle_down(a.next, 1), plane_shuffle_down(b.next, 1)};

  const Val<bool> is_used = UNIT_POS_PLANE < merging_lanes;
  Merged<P> merged;
  while (merged.steps.size() < merge_steps) {
    const std::array heads{a.head(), b.head()};
    const Val<P> column = min(heads[0], heads[1]);
    const Val<bool> is_end = column == no_column;
    const Val<bool> has_entry = is_used & (!is_end) & (column + 1 != a.least);
    merged.steps.push_back({row, column, is_used & is_end & (row < operands.a.count()), has_entry, heads[0] == column,
                            heads[1] == column, a.next, b.next});
    merged.entries += cast<u32>(has_entry);
    if_(is_end, [&] {
      merged.is_sound = merged.is_sound & (a.next == a.end) & (b.next == b.end);
      ++row;
      a.enter(row);
      b.enter(row);
    }).else_([&] {
      const Val<bool> a_rises = a.take(heads[0] == column, column);
      const Val<bool> b_rises = b.take(heads[0] != column, column);
      merged.is_sound = merged.is_sound & a_rises & b_rises & (column < cast<P>(operands.columns));
    });
  }
  merged.is_sound = (!is_used) | (merged.is_sound & (a.next == goals[0]) & (b.next == goals[1]));
  return merged;
}

/// Calls `body` with each unit's `Merged`, in each of the plane's rounds.
template <class P, class Body>
void for_each_round(const Operands& operands, const Body& body) {
  constexpr u32 round_steps = merge_steps * merging_lanes;
  const Val<usize>& rounds = operands.rounds;
  const RowSearch search({&operands.a, &operands.b}, Counting::steps);
  const Val<usize> all = operands.a.count() + operands.a.entry_count() + operands.b.entry_count();
  const Val<usize> first = min(own_plane() * rounds * round_steps, all);
  const Val<usize> end = min(first + rounds * round_steps, all);
  const std::array bounds = search.by_plane({first, end});
  for_(first, end, round_steps, [&](const Val<usize>& round) {
    const Val<usize> position = min(round + UNIT_POS_PLANE * merge_steps, end);
    body(merge<P>(operands, cast<P>(position), cast<P>(search.by_unit(position, bounds[0], bounds[1]))));
  });
}

template <class Body>
void in_position_type(const SumTypes& types, const Body& body) {
  types.positions == DType::i32 ? body(u32{}) : body(u64{});
}

/// The parameters of the kernel that writes the sum.
struct Writer {
  Writer(Parameters& parameters, const SumTypes& types, const Types& result)
      : operands(parameters, types),
        totals(parameters.input(DType::i64, "totals")),
        a_values(parameters.input(types.a.values, "a_values")),
        b_values(parameters.input(types.b.values, "b_values")),
        alpha(parameters.value(arithmetic_of(result.values), "alpha")),
        beta(parameters.value(arithmetic_of(result.values), "beta")),
        offsets(parameters.output(result.offsets, "offsets")),
        indices(parameters.output(result.indices, "indices")),
        values(parameters.output(result.values, "values")) {}

  template <class P, class T>
  Val<T> value_of(const Step<P>& step) const {
    Var<T> from_a;
    Var<T> from_b;
    if_(step.has_entry & step.is_in_a, [&] { from_a = alpha.to<T>() * a_values.load({step.in_a}).template to<T>(); });
    if_(step.has_entry & step.is_in_b, [&] { from_b = beta.to<T>() * b_values.load({step.in_b}).template to<T>(); });
    return from_a + from_b;
  }

  /// A plane packs its entries in shared memory, so that its lanes store neighbours.
  template <class P, class T>
  void write() const {
    Shared<P> packed_columns(entry_units * merge_steps, "columns");
    Shared<T> packed_values(entry_units * merge_steps, "values");
    const Val<u32> own = PLANE_POS * (plane_size * merge_steps);
    if_(ABSOLUTE_POS == 0, [&] { offsets.store({0}, Val<P>(0)); });
    Var<P> written;
    if_(own_plane() > 0, [&] { written = totals.load({own_plane() - 1}).template to<P>(); });
    for_each_round<P>(operands, [&](const Merged<P>& merged) {
      const std::vector<Step<P>>& steps = merged.steps;
      std::vector<Val<T>> sums;
      sums.reserve(steps.size());
      for (const Step<P>& step : steps) sums.push_back(value_of<P, T>(step));
      Var<u32> place = plane_exclusive_sum(merged.entries);
      for (usize i = 0; i < steps.size(); ++i) {
        if_(steps[i].has_entry, [&] {
          packed_columns[own + place] = steps[i].column;
          packed_values[own + place] = sums[i];
          ++place;
        });
        if_(steps[i].ends_row, [&] { offsets.store({steps[i].row + 1}, written + place); });
      }
      const Val<u32> count = plane_shuffle(place, plane_size - 1);
      sync_plane();
      for_(UNIT_POS_PLANE, count, plane_size, [&](const Val<u32>& i) {
        indices.store({written + i}, packed_columns[own + i]);
        values.store({written + i}, packed_values[own + i]);
      });
      sync_plane();
      written += count;
    });
  }

  Operands operands;
  AnyView totals;
  AnyView a_values;
  AnyView b_values;
  AnyVal alpha;
  AnyVal beta;
  AnyView offsets;
  AnyView indices;
  AnyView values;
};

}  // namespace

const Program& count_sum_kernel(const SumTypes& types) {
  static library::Kernels<SumTypes> kernels;
  return kernels.get(types, [&] {
    return trace_program("sparse.add_count", {.max_units = entry_units}, [&](Parameters& parameters) {
      const Operands operands(parameters, types);
      const AnyView counts = parameters.output(DType::i64, "counts");
      follow_previous_launch();
      in_position_type(types, [&]<class P>(P) {
        Var<i64> count;
        Var<bool> is_sound = true;
        for_each_round<P>(operands, [&](const Merged<P>& merged) {
          count += merged.entries;
          is_sound = is_sound & merged.is_sound;
        });
        const Val<i64> total = select(plane_all(is_sound), plane_sum(count), unsorted_count);
        if_(UNIT_POS_PLANE == 0, [&] { counts.store({own_plane()}, total); });
      });
      operands.a.check_offsets();
      operands.b.check_offsets();
    });
  });
}

const Program& write_sum_kernel(const SumTypes& types, const Types& result) {
  static library::Kernels<std::pair<SumTypes, Types>> kernels;
  return kernels.get({types, result}, [&] {
    return trace_program("sparse.add", {.max_units = entry_units}, [&](Parameters& parameters) {
      const Writer writer(parameters, types, result);
      in_position_type(types,
                       [&]<class P>(P) { in_arithmetic_of(result.values, [&]<class T>(T) { writer.write<P, T>(); }); });
    });
  });
}

}  // namespace ruda::sparse
