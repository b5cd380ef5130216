#include "product/walk.hpp"

namespace ruda::sparse {
namespace {

constexpr u64 no_row = ~u64{0};

ruda::detail::Indices neighbour(std::vector<Val<usize>> place, u32 distance) {
  const Val<usize> last = place.back() + distance;
  place.pop_back();
  place.push_back(last);
  return {place, ruda::detail::Where::current()};
}

template <class T>
void trace_join(const Walk& walk, const Span& span, const Walk::Slot& slot, const std::vector<AnyVal>& heads,
                const std::vector<AnyVal>& tails) {
  const auto lanes = static_cast<u32>(tails.size());
  Shared<T> shared_tails(slot.count * lanes, "tails");
  Shared<usize> first_rows(slot.count, "first_rows");
  if_(slot.is_used, [&] {
    for (u32 i = 0; i < lanes; ++i) shared_tails[slot.place * lanes + i] = tails[i].to<T>();
    first_rows[slot.place] = span.first_row;
  });
  sync_group();
  if_(!slot.is_used, [] { return_(); });

  // A crew whose first row is `row` follows one that has a tail of it.
  const auto with_earlier_tails = [&](const Val<usize>& row, const std::vector<AnyVal>& own) {
    std::vector<Var<T>> sums(lanes);
    for (u32 i = 0; i < lanes; ++i) sums[i] = own[i].to<T>();
    Var<u32> place = slot.place;
    while_([&] { return place >= slot.per_crew && first_rows[place] == row; }, [&] {
      place -= slot.per_crew;
      for (u32 i = 0; i < lanes; ++i) sums[i] += shared_tails[place * lanes + i];
    });
    return values_of(sums);
  };
  const auto leave = [&](u32 end, const std::vector<AnyVal>& sums) {
    for (u32 i = 0; i < lanes; ++i) walk.partials.store({GROUP_POS_X, end, slot.column + i}, sums[i]);
  };

  const Val<usize> seam = first_rows[0];
  if_(span.first_row < span.end_row, [&] {
    const std::vector<AnyVal> sums = with_earlier_tails(span.first_row, heads);
    if_(span.first_row == seam, [&] { leave(0, sums); }).else_([&] {
      walk.output.store({span.first_row, slot.column}, sums);
    });
  });
  if_(slot.place + slot.per_crew < slot.count, [] { return_(); });
  leave(1, with_earlier_tails(span.end_row, tails));
  if_(span.end_row == seam, [&] { leave(0, std::vector<AnyVal>(lanes, Val<T>(0))); });
  if_(slot.column == 0, [&] {
    walk.seams.store({GROUP_POS_X, 0}, select(seam < span.end_row, seam, no_row));
    walk.seams.store({GROUP_POS_X, 1},
                     min((walk.rows.begin(seam) + seam) / (walk.steps * (slot.count / slot.per_crew)), GROUP_POS_X));
  });
}

template <class T>
void trace_seams(const Scaled& output, const View<T>& partials, const View<u64>& seams, const Val<u32>& shift) {
  follow_previous_launch();
  const Val<usize> piece = GROUP_POS_X * PLANE_COUNT + PLANE_POS;
  if_(piece >= seams.shape(0), [] { return_(); });
  const Val<u32> width = Val<u32>(1) << shift;
  const Val<u32> link = UNIT_POS_PLANE >> shift;
  const Val<usize> own_column = GROUP_POS_Y * width + (UNIT_POS_PLANE & (width - 1));
  const Val<usize> column = min(own_column, partials.shape(2) - 1);
  const Val<usize> row = seams(piece, 0);
  const Val<usize> first_piece = seams(piece, 1);

  // The head and the tail before it are usually all there is, so they are loaded before the seam has arrived.
  const Val<T> head = partials(piece, 0, column);
  const Val<T> tail = partials(max(piece, 1) - 1, 1, column);
  if_(row == no_row, [] { return_(); });
  Var<T> sum = select(first_piece < piece, head + tail, head);
  if_(first_piece + 1 < piece, [&] {
    constexpr u32 batch = 8;
    const Val<u32> links = Val<u32>(plane_size) >> shift;
    Var<T> earlier;
    for_(first_piece + link, piece - 1, links * batch, [&](const Val<usize>& first) {
      Var<T> batch_sum;
      for (u32 i = 0; i < batch; ++i) {
        const Val<usize> other = first + i * links;
        batch_sum += select(other < piece - 1, partials(min(other, piece), 1, column), 0);
      }
      earlier += batch_sum;
    });
    for (u32 distance = plane_size / 2; distance > 0; distance /= 2)
      earlier += select(width <= distance, plane_shuffle_xor(earlier, distance), 0);
    sum += earlier;
  });
  if_(link == 0 && own_column == column, [&] { output.store({row, column}, {sum}); });
}

}  // namespace

Scaled::Scaled(Parameters& parameters, DType dtype)
    : out(parameters.output(dtype, "out")),
      alpha(parameters.value(arithmetic_of(dtype), "alpha")),
      beta(parameters.value(arithmetic_of(dtype), "beta")) {}

void Scaled::store(const std::vector<Val<usize>>& place, const std::vector<AnyVal>& sums) const {
  in_arithmetic_of(out.dtype(), [&]<class T>(T) {
    const std::vector<AnyVal> old = load_if(beta.to<T>() != 0, out, place, static_cast<u32>(sums.size()));
    for (u32 i = 0; i < sums.size(); ++i) {
      const Val<T> kept = beta.to<T>() * old[i].to<T>();
      out.store(neighbour(place, i), alpha.to<T>() * sums[i].to<T>() + kept);
    }
  });
}

std::vector<AnyVal> load_if(const Val<bool>& condition, const AnyView& view, const std::vector<Val<usize>>& place,
                            u32 count) {
  std::vector<AnyVar> slots;
  while (slots.size() < count) slots.emplace_back(view.dtype());
  if_(condition, [&] {
    for (u32 i = 0; i < count; ++i) slots[i].set(view.load(neighbour(place, i)));
  });
  std::vector<AnyVal> loaded;
  loaded.reserve(count);
  for (const AnyVar& slot : slots) loaded.push_back(slot.get());
  return loaded;
}

Walk::Walk(Parameters& parameters, const Types& types, bool takes_shift)
    : rows(parameters, types.offsets, types.indices),
      values(parameters.input(types.values, "values")),
      dense(parameters.input(types.values, "dense")),
      output(parameters, types.values),
      partials(parameters.output(arithmetic_of(types.values), "partials")),
      seams(parameters.output(DType::u64, "seams")),
      steps(parameters.value<usize>("steps")),
      shift_(takes_shift ? std::optional(parameters.value<u32>("shift")) : std::nullopt) {
  follow_previous_launch();
}

Val<u32> Walk::crew_size() const { return shift_ ? Val<u32>(Val<u32>(1) << *shift_) : Val<u32>(plane_size); }

Val<u32> Walk::unit() const { return UNIT_POS & (crew_size() - 1); }

Span Walk::span() const {
  const Val<usize> entries = rows.entry_count();
  const Val<u32> crews = shift_ ? Val<u32>(Val<u32>(plane_size) >> *shift_) : Val<u32>(1);
  const auto step_of = [&](const Val<u32>& crew) -> Val<usize> {
    return min(((GROUP_POS_X * PLANE_COUNT + PLANE_POS) * crews + crew) * steps, entries + rows.count());
  };
  // Only bad offsets give a row that leaves fewer entries than none, or more than all.
  const auto between = [&](const Val<usize>& begin, const Val<usize>& end, const Val<usize>& first_row,
                           const Val<usize>& end_row) {
    const Val<usize> first = clamp(first_row, max(begin, entries) - entries, begin);
    const Val<usize> last = clamp(end_row, max(end, entries) - entries, end);
    const Val<usize> origin = (begin - first) / run_length * run_length;
    return Span{first,
                last,
                origin,
                cast<u32>(begin - first) % run_length,
                cast<u32>(min(max(end - last, origin) - origin, steps + run_length)),
                cast<u32>(min(max(last, first) - first, steps))};
  };

  const RowSearch search({&rows}, Counting::steps);
  const std::array of_plane = search.by_plane({step_of(0), step_of(crews)});
  if (!shift_) return between(step_of(0), step_of(1), of_plane[0], of_plane[1]);
  const Val<u32> crew = UNIT_POS_PLANE >> *shift_;
  const Val<usize> first_row = search.by_unit(step_of(crew), of_plane[0], select(crew == 0, of_plane[0], of_plane[1]));
  const Val<usize> end_row = select(crew + 1 == crews, of_plane[1], plane_shuffle_down(first_row, crew_size()));
  return between(step_of(crew), step_of(crew + 1), first_row, end_row);
}

Val<u32> Walk::end_of(const Span& span, const Val<u32>& row) const {
  return cast<u32>(rows.end(span.first_row + row) - span.origin);
}

Val<u32> Walk::begin_of(const Span& span, const Val<u32>& row) const {
  return select(row == 0, span.begin, cast<u32>(rows.begin(span.first_row + row) - span.origin));
}

std::vector<Entry> Walk::load(const Span& span, const Val<u32>& first, const std::vector<u32>& runs) {
  std::vector<u32> distances;
  std::vector<std::pair<AnyVar, AnyVar>> slots;
  for (const u32 run : runs) {
    for (u32 i = 0; i < run_length; ++i) {
      distances.push_back(run + i);
      slots.emplace_back(AnyVar(rows.indices.dtype()), AnyVar(values.dtype()));
    }
  }
  const auto load_one = [&](usize i, const Val<usize>& entry) {
    slots[i].first.set(rows.indices.load({entry}));
    slots[i].second.set(values.load({entry}));
  };
  const Val<usize> entry = span.origin + first;
  const Val<u32> left = cast<u32>(min(rows.entry_count() - span.origin, ~u32{0}));
  if_(first + distances.back() < left, [&] {
    for (usize i = 0; i < slots.size(); ++i) load_one(i, entry + distances[i]);
  }).else_([&] {
    for (usize i = 0; i < slots.size(); ++i)
      if_(first + distances[i] < left, [&] { load_one(i, entry + distances[i]); });
  });

  std::vector<Entry> entries;
  for (usize i = 0; i < slots.size(); ++i) {
    const Val<usize> index = slots[i].first.get().to<usize>();
    const Val<bool> is_own = first + distances[i] - span.begin < max(span.end, span.begin) - span.begin;
    const Val<bool> is_valid = index < dense.shape(0);
    met_bad_index_ = met_bad_index_ | !is_valid;
    entries.push_back({index, slots[i].second.get(), is_own & is_valid});
  }
  return entries;
}

void Walk::check(const Span& span) const {
  rows.check_offsets(span.first_row + unit(), span.end_row, crew_size());
  if_(met_bad_index_, [&] { rows.report_bad_index(span.origin + span.begin, span.origin + span.end, dense.shape(0)); });
}

void Walk::join(const Span& span, const Slot& slot, const std::vector<AnyVal>& heads,
                const std::vector<AnyVal>& tails) const {
  in_arithmetic_of(values.dtype(), [&]<class T>(T) { trace_join<T>(*this, span, slot, heads, tails); });
}

const Program& seam_kernel(DType dtype) {
  static library::Kernels<DType> kernels;
  return kernels.get(dtype, [&] {
    return trace_program("sparse.seams", {.max_units = seam_units}, [&](Parameters& parameters) {
      const Scaled output(parameters, dtype);
      const AnyView partials = parameters.input(arithmetic_of(dtype), "partials");
      const AnyView seams = parameters.input(DType::u64, "seams");
      const Val<u32> shift = parameters.value<u32>("shift");
      in_arithmetic_of(dtype, [&]<class T>(T) { trace_seams<T>(output, partials.as<T>(), seams.as<u64>(), shift); });
    });
  });
}

}  // namespace ruda::sparse
