#include "entry_grid.hpp"
#include "product/walk.hpp"

namespace ruda::sparse {
namespace {

/// The units that share the dot products of their entries, so that each load covers a whole line of memory.
constexpr u32 crew_size = 8;

/// Each unit has a part of each of the crew's sums. This gives unit `i` the whole of sum `i`.
template <class T>
Val<T> exchange_sums(std::vector<Var<T>> parts) {
  for (u32 half = crew_size / 2; half > 0; half /= 2) {
    const Val<bool> is_upper = (UNIT_POS & half) != 0;
    for (u32 i = 0; i < half; ++i) {
      parts[i] = select(is_upper, parts[i + half], parts[i]) +
                 plane_shuffle_xor(select(is_upper, parts[i], parts[i + half]), half);
    }
  }
  return parts[0];
}

template <class T>
Val<T> dot_product(const AnyView& a, const Val<usize>& row, const AnyView& b, const Val<usize>& column, u32 lanes) {
  std::vector<Val<usize>> rows;
  std::vector<Val<usize>> columns;
  for (u32 i = 0; i < crew_size; ++i) {
    rows.push_back(plane_shuffle(row, UNIT_POS_PLANE / crew_size * crew_size + i));
    columns.push_back(plane_shuffle(column, UNIT_POS_PLANE / crew_size * crew_size + i));
  }
  std::vector<Var<T>> parts(crew_size);
  for_(UNIT_POS % crew_size * lanes, a.shape(1), crew_size * lanes, [&](const Val<usize>& k) {
    for (u32 i = 0; i < crew_size; ++i) {
      for (u32 lane = 0; lane < lanes; ++lane)
        parts[i] += a.load({rows[i], k + lane}).to<T>() * b.load({columns[i], k + lane}).to<T>();
    }
  });
  return exchange_sums(parts);
}

}  // namespace

const Program& sddmm_kernel(const Types& types, u32 lanes) {
  static library::Kernels<std::pair<Types, u32>> kernels;
  return kernels.get({types, lanes}, [&] {
    return trace_program("sparse.sddmm", {.max_units = entry_units}, [&](Parameters& parameters) {
      const Rows rows(parameters, types.offsets, types.indices);
      const AnyView a = parameters.input(types.values, "a");
      const AnyView b = parameters.input(types.values, "b");
      const Scaled output(parameters, types.values);
      const Val<u32> rounds = parameters.value<u32>("rounds");
      follow_previous_launch();
      rows.for_each_entry(rounds, [&](const Place& at) {
        const Val<usize> column = checked_index(at.entry, rows.index(at.entry), b.shape(0));
        in_arithmetic_of(types.values, [&]<class T>(T) {
          const Val<T> sum = dot_product<T>(a, at.row, b, column, lanes);
          if_(at.exists, [&] { output.store({at.entry}, {sum}); });
        });
      });
      rows.check_offsets();
    });
  });
}

}  // namespace ruda::sparse
