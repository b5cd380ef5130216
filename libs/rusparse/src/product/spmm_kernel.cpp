#include "product/walk.hpp"

namespace ruda::sparse {
namespace {

/// The entries that a crew has loaded: a run for each unit. An entry that is not used has no index and the value zero.
template <class I, class T>
struct Window {
  static constexpr I no_index = ~I{0};

  void load(Walk& walk, const Span& span, const Val<u32>& first) {
    const std::vector<Entry> entries = walk.load(span, first + walk.unit() * run_length, {0});
    for (u32 i = 0; i < run_length; ++i) {
      indices[i] = select(entries[i].used, cast<I>(entries[i].index), no_index);
      values[i] = select(entries[i].used, entries[i].value.to<T>(), 0);
    }
  }

  std::array<Var<I>, run_length> indices;
  std::array<Var<T>, run_length> values;
};

/// Each unit of a crew takes all the crew's steps for its own columns. It loads for a batch of entries whatever their
/// rows, so short rows keep as many loads in flight as long ones.
template <class I, class T>
void trace_spmm(Walk& walk, u32 lanes) {
  constexpr u32 never = ~u32{0};
  const Span span = walk.span();
  const Val<usize> own_column = (GROUP_POS_Y * walk.crew_size() + walk.unit()) * lanes;
  const Val<bool> has_columns = own_column < walk.dense.shape(1);
  const Val<usize> column = select(has_columns, own_column, 0);

  // The sums of a crew's first row wait in shared memory, which saves registers.
  Shared<T> heads(spmm_units * lanes, "heads");
  const auto head = [&](u32 lane) { return heads[UNIT_POS * lanes + lane]; };
  for (u32 lane = 0; lane < lanes; ++lane) head(lane) = 0;
  std::vector<Var<T>> sums(lanes);
  Var<u32> row;
  Var<u32> row_end;
  // Each offset is loaded a row before it is needed.
  const auto offset = [&](const Val<u32>& index) -> Val<u32> {
    return cast<u32>(walk.rows.begin(min(span.first_row + index, walk.rows.count())));
  };
  Var<u32> next_offset = offset(1);
  const auto start_row = [&] {
    row_end = select(has_columns & (row < span.row_count), next_offset - cast<u32>(span.origin), never);
    next_offset = offset(row + 2);
  };
  const auto finish_rows_before = [&](const Val<u32>& entry) {
    while_([&] { return row_end <= entry; }, [&] {
      if_(row == 0, [&] {
        for (u32 lane = 0; lane < lanes; ++lane) head(lane) = sums[lane];
      }).else_([&] { walk.output.store({span.first_row + row, column}, values_of(sums)); });
      for (Var<T>& sum : sums) sum = 0;
      ++row;
      start_row();
    });
  };

  start_row();
  Window<I, T> window;
  for_(0, plane_max(span.end), spmm_batch, [&](const Val<u32>& first) {
    const Val<u32> run = first / run_length & (walk.crew_size() - 1);
    if_(run == 0, [&] { window.load(walk, span, first); });
    const auto shared = [&](const auto& of_units, u32 i) {
      return plane_shuffle(of_units[i % run_length], UNIT_POS_PLANE - walk.unit() + run + i / run_length);
    };
    std::vector<std::vector<AnyVal>> factors;
    for (u32 i = 0; i < spmm_batch; ++i) {
      const Val<I> index = shared(window.indices, i);
      factors.push_back(load_if(index != window.no_index, walk.dense, {index, column}, lanes));
    }
    for (u32 i = 0; i < spmm_batch; ++i) {
      const Val<T> value = shared(window.values, i);
      finish_rows_before(first + i);
      for (u32 lane = 0; lane < lanes; ++lane) sums[lane] += value * factors[i][lane].to<T>();
    }
  });
  finish_rows_before(span.end);
  if_(GROUP_POS_Y == 0, [&] { walk.check(span); });
  std::vector<AnyVal> first_sums;
  for (u32 lane = 0; lane < lanes; ++lane) first_sums.emplace_back(head(lane));
  walk.join(span, {has_columns, UNIT_POS, walk.crew_size(), spmm_units, column}, first_sums, values_of(sums));
}

}  // namespace

const Program& spmm_kernel(const Types& types, u32 lanes) {
  static library::Kernels<std::pair<Types, u32>> kernels;
  return kernels.get({types, lanes}, [&] {
    const KernelOptions options{.max_units = spmm_units, .min_groups = resident_spmm_groups(types)};
    return trace_program("sparse.spmm", options, [&](Parameters& parameters) {
      Walk walk(parameters, types, true);
      in_arithmetic_of(types.values, [&]<class T>(T) {
        types.indices == DType::i32 ? trace_spmm<u32, T>(walk, lanes) : trace_spmm<u64, T>(walk, lanes);
      });
    });
  });
}

}  // namespace ruda::sparse
