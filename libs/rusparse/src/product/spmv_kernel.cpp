#include "product/walk.hpp"

namespace ruda::sparse {
namespace {

constexpr u32 plane_run = plane_size * run_length;

/// Marks the last entry of each row from `first_row` on that ends in the window, and gives the first row that does not.
Val<u32> mark_row_ends(const Walk& walk, const Span& span, const Val<u32>& window, const Val<u32>& first_row,
                       Array<u8>& marks) {
  Var<u32> next = first_row;
  Var<u32> found = plane_size;
  while_([&] { return found == plane_size; }, [&] {
    const Val<u32> row = next + UNIT_POS_PLANE;
    Var<bool> ends_here = false;
    if_(row < span.row_count, [&] {
      const Val<u32> end = walk.end_of(span, row);
      ends_here = end <= window + spmv_window;
      if_(ends_here & (end > max(walk.begin_of(span, row), window)), [&] { marks[end - 1 - window] = 1; });
    });
    found = popcount(plane_ballot(ends_here));
    next += found;
  });
  return next;
}

/// Given what each lane adds after its last mark, gives the sum that is open where each lane starts. `carry` is the one
/// that is open where the plane starts, and becomes the one where it ends.
template <class T>
Val<T> open_sums(const Val<T>& trailing, const Val<bool>& has_mark, Var<T>& carry) {
  const Val<u32> marks_so_far = plane_ballot(has_mark) << (plane_size - 1 - UNIT_POS_PLANE);
  const Val<u32> reach = min(countl_zero(marks_so_far), UNIT_POS_PLANE);
  Var<T> sum = trailing;
  for (u32 distance = 1; distance < plane_size; distance *= 2)
    sum = select(reach >= distance, sum + plane_shuffle_up(sum, distance), sum);
  sum = select(marks_so_far == 0, sum + carry, sum);
  const Val<T> before = select(UNIT_POS_PLANE == 0, carry, plane_shuffle_up(sum, 1));
  carry = plane_shuffle(sum, plane_size - 1);
  return before;
}

/// A plane scans the products of a window, starting again after each row's end. That costs the same for any lengths of
/// rows, and leaves each row's sum at its last entry.
template <class T>
void trace_spmv(Walk& walk) {
  const Shared<T> all_sums(spmv_planes * spmv_window, "sums");
  const Shared<u8> all_marks(spmv_planes * spmv_window, "marks");
  Array<T> sums = all_sums.slice(PLANE_POS * spmv_window, (PLANE_POS + 1) * spmv_window);
  Array<u8> marks = all_marks.slice(PLANE_POS * spmv_window, (PLANE_POS + 1) * spmv_window);
  std::vector<u32> runs;
  for (u32 run = 0; run < spmv_window; run += plane_run) runs.push_back(run);
  const Val<u32> own = UNIT_POS_PLANE * run_length;
  const auto clear_marks = [&](u32 run) {
    marks.store(own + run, Val<Vector<u8, run_length>>(Vector<u8, run_length>{}));
  };
  for (const u32 run : runs) clear_marks(run);
  sync_plane();

  const Span span = walk.span();
  Var<u32> row;
  Var<T> head;
  Var<T> carry;
  for_(0, max(span.end, 1), spmv_window, [&](const Val<u32>& window) {
    const std::vector<Entry> entries = walk.load(span, window + own, runs);
    std::vector<AnyVal> factors;
    factors.reserve(entries.size());
    for (const Entry& entry : entries) factors.push_back(load_if(entry.used, walk.dense, {entry.index}, 1)[0]);
    const Val<u32> next_row = mark_row_ends(walk, span, window, row, marks);
    sync_plane();

    for (usize run = 0; run < runs.size(); ++run) {
      const Val<u32> ends = bit_cast<u32>(marks.load<run_length>(own + runs[run]));
      clear_marks(runs[run]);
      const auto scan = [&](const Val<T>& open, bool stores) -> Val<T> {
        Var<T> sum = open;
        for (u32 i = 0; i < run_length; ++i) {
          const Entry& entry = entries[run * run_length + i];
          sum += select(entry.used, entry.value.to<T>(), 0) * factors[run * run_length + i].to<T>();
          if (stores) sums[own + (runs[run] + i)] = sum;
          sum = select((ends & (0xffU << (8 * i))) != 0, 0, sum);
        }
        return sum;
      };
      scan(open_sums<T>(scan(0, false), ends != 0, carry), true);
    }
    sync_plane();

    for_(row + UNIT_POS_PLANE, next_row, plane_size, [&](const Val<u32>& ended) {
      const Val<u32> end = walk.end_of(span, ended);
      const Val<T> sum = select(end > max(walk.begin_of(span, ended), window), sums[(end - 1) % spmv_window], 0);
      if_(ended == 0, [&] { head = sum; }).else_([&] { walk.output.store({span.first_row + ended, 0}, {sum}); });
    });
    row = next_row;
  });
  walk.check(span);
  walk.join(span, {UNIT_POS_PLANE == 0, PLANE_POS, 1, spmv_planes, 0}, {head}, {carry});
}

}  // namespace

const Program& spmv_kernel(const Types& types) {
  static library::Kernels<Types> kernels;
  return kernels.get(types, [&] {
    const KernelOptions options{.max_units = spmv_planes * plane_size, .min_groups = is_narrow(types) ? 8U : 5U};
    return trace_program("sparse.spmv", options, [&](Parameters& parameters) {
      Walk walk(parameters, types, false);
      in_arithmetic_of(types.values, [&]<class T>(T) { trace_spmv<T>(walk); });
    });
  });
}

}  // namespace ruda::sparse
