#include "product/walk.hpp"

namespace ruda::sparse {
namespace {

/// A row of more rounds than this is left to the whole group.
constexpr u32 most_rounds = 4;

template <class T>
class SmallProduct {
 public:
  using Sums = std::vector<Var<T>>;

  SmallProduct(Parameters& parameters, const Types& types, u32 lanes)
      : rows_(parameters, types.offsets, types.indices),
        values_(parameters.input(types.values, "values")),
        dense_(parameters.input(types.values, "dense")),
        output_(parameters, types.values),
        shift_(parameters.value<u32>("shift")),
        row_shift_(parameters.value<u32>("row_shift")),
        lanes_(lanes),
        own_column_((GROUP_POS_Y << shift_ | (UNIT_POS & (crew_size() - 1))) * lanes) {}

  void multiply() const {
    follow_previous_launch();
    const Val<u32> row_units = Val<u32>(1) << row_shift_;
    const Val<u32> row = row_of(UNIT_POS);
    const auto [begin, end] = entries_of(row);
    const Val<bool> is_long = end - begin > (row_units >> shift_) * (spmm_batch * most_rounds);
    const Sums sums = sums_of(begin, select(is_long, begin, end), row_units);
    if_((row < rows_.count()) & !is_long, [&] { store(row, row_units, sums); });
    rows_.check_offsets();

    Shared<u32> long_units(small_spmm_units / plane_size, "long_units");
    const Val<u32> in_plane = plane_ballot(is_long & ((UNIT_POS & (row_units - 1)) == 0));
    if_(UNIT_POS_PLANE == 0, [&] { long_units[PLANE_POS] = in_plane; });
    sync_group();
    if_(!plane_any(long_units[UNIT_POS_PLANE % long_units.size()] != 0), [] { return_(); });
    for_<u32>(0, long_units.size(), [&](const Val<u32>& plane) {
      Var<u32> left = long_units[plane];
      while_([&] { return left != 0; }, [&] {
        multiply_long(row_of(plane * plane_size + countr_zero(left)));
        left &= left - 1;
      });
    });
  }

 private:
  Val<u32> crew_size() const { return Val<u32>(1) << shift_; }

  /// Neighbouring rows go to different groups, because long ones often lie together.
  Val<u32> row_of(const Val<u32>& unit) const {
    return (unit >> row_shift_) * cast<u32>(GROUP_COUNT_X) + cast<u32>(GROUP_POS_X);
  }

  std::array<Val<u32>, 2> entries_of(const Val<u32>& row) const {
    const auto offset = [&](const Val<u32>& index) {
      return cast<u32>(min(rows_.begin(min(index, rows_.count())), rows_.entry_count()));
    };
    return {min(offset(row), offset(row + 1)), offset(row + 1)};
  }

  /// The crews among `units` neighbours share the entries, and those in one plane add up what they have found.
  Sums sums_of(const Val<u32>& begin, const Val<u32>& end, const Val<u32>& units) const {
    const Val<usize> column = select(own_column_ < dense_.shape(1), own_column_, 0);
    const Val<u32> crew = (UNIT_POS & (units - 1)) >> shift_;
    Sums sums(lanes_);
    for_(begin + crew * spmm_batch, end, (units >> shift_) * spmm_batch, [&](const Val<u32>& first) {
      const auto entry = [&](u32 i) -> Val<u32> { return min(first + i, end - 1); };
      std::vector<std::vector<AnyVal>> factors;
      Var<bool> is_valid = true;
      for (u32 i = 0; i < spmm_batch; ++i) {
        const Val<usize> index = rows_.index(entry(i));
        is_valid = is_valid & (index < dense_.shape(0));
        factors.push_back(load_if((first + i < end) & (index < dense_.shape(0)), dense_, {index, column}, lanes_));
      }
      for (u32 i = 0; i < spmm_batch; ++i) {
        const Val<T> value = select(first + i < end, values_.load({entry(i)}).template to<T>(), 0);
        for (u32 lane = 0; lane < lanes_; ++lane) sums[lane] += value * factors[i][lane].to<T>();
      }
      if_(!is_valid, [&] { rows_.report_bad_index(first, end, dense_.shape(0)); });
    });
    for_<u32>(shift_, countr_zero(min(units, plane_size)), [&](const Val<u32>& bit) {
      for (Var<T>& sum : sums) sum += plane_shuffle_xor(sum, Val<u32>(1) << bit);
    });
    return sums;
  }

  void store(const Val<u32>& row, const Val<u32>& units, const Sums& sums) const {
    if_(((UNIT_POS & (units - 1)) < crew_size()) & (own_column_ < dense_.shape(1)),
        [&] { output_.store({row, own_column_}, values_of(sums)); });
  }

  void multiply_long(const Val<u32>& row) const {
    const auto [begin, end] = entries_of(row);
    Sums sums = sums_of(begin, end, small_spmm_units);
    Shared<T> parts(small_spmm_units * lanes_, "parts");
    for (u32 lane = 0; lane < lanes_; ++lane) parts[UNIT_POS * lanes_ + lane] = sums[lane];
    sync_group();
    if_(PLANE_POS == 0, [&] {
      for_(UNIT_POS + plane_size, small_spmm_units, plane_size, [&](const Val<u32>& unit) {
        for (u32 lane = 0; lane < lanes_; ++lane) sums[lane] += parts[unit * lanes_ + lane];
      });
      store(row, plane_size, sums);
    });
    sync_group();
  }

  Rows rows_;
  AnyView values_;
  AnyView dense_;
  Scaled output_;
  Val<u32> shift_;
  Val<u32> row_shift_;
  u32 lanes_;
  Val<usize> own_column_;
};

}  // namespace

const Program& small_spmm_kernel(const Types& types, u32 lanes) {
  static library::Kernels<std::pair<Types, u32>> kernels;
  return kernels.get({types, lanes}, [&] {
    const KernelOptions options{.max_units = small_spmm_units, .min_groups = is_narrow(types) ? 2U : 1U};
    return trace_program("sparse.spmm_small", options, [&](Parameters& parameters) {
      in_arithmetic_of(types.values, [&]<class T>(T) { SmallProduct<T>(parameters, types, lanes).multiply(); });
    });
  });
}

}  // namespace ruda::sparse
