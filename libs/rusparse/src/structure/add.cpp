#include <ruda/rusparse/combine.hpp>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/rusparse/convert.hpp>

#include "structure/places.hpp"
#include "structure/results.hpp"

namespace ruda::sparse {
namespace {

constexpr std::string_view op = "add";

/// The sum, unless the columns of some row do not rise.
std::optional<CsrMatrix> merge(const ComputeClient& client, const Coefficient& alpha, const CsrMatrix& a,
                               const Coefficient& beta, const CsrMatrix& b, DType dtype) {
  constexpr u32 planes = entry_units / 32;
  const usize steps = a.shape()[0] + a.entry_count() + b.entry_count();
  const SumTypes types{Types(a), Types(b), holding(std::max(steps, a.shape()[1]))};
  constexpr usize round_steps = usize{merge_steps} * merging_lanes * planes;
  const usize most_groups = usize{64} * library::device_of(client).multiprocessors;
  const usize rounds = steps / (most_groups * round_steps) + 1;
  const Grid grid{.groups = steps / (rounds * round_steps) + 1, .units = entry_units};

  const DeviceTensor counts = client.empty_tensor({grid.groups.count() * planes}, DType::i64);
  launch(client, count_sum_kernel(types), grid,
         {a.row_offsets(), a.column_indices(), b.row_offsets(), b.column_indices(), a.shape()[1], rounds, counts});
  prim::inclusive_scan_into(client, counts, counts);
  const i64 count = read_last(client, counts);
  if (count < 0) return std::nullopt;

  CsrMatrix sum = IndexTypes::of(a, b).allocate(client, a.shape(), client.empty_tensor({count}, dtype));
  launch(client, write_sum_kernel(types, Types(sum)), grid,
         {a.row_offsets(), a.column_indices(), b.row_offsets(), b.column_indices(), a.shape()[1], rounds, counts,
          a.values(), b.values(), alpha.argument(), beta.argument(), sum.row_offsets(), sum.column_indices(),
          sum.values()});
  return sum;
}

}  // namespace

CsrMatrix add(const ComputeClient& client, f64 alpha, const CsrMatrix& a, f64 beta, const CsrMatrix& b) {
  require_pair(client, op, a, b);
  if (a.shape() != b.shape()) refuse(op, format("cannot add {} to {}: the shapes differ", to_string(a), to_string(b)));
  const Coefficient a_factor(op, "alpha", alpha, a.dtype());
  const Coefficient b_factor(op, "beta", beta, a.dtype());
  if (std::optional<CsrMatrix> sum = merge(client, a_factor, a, b_factor, b, a.dtype())) return *sum;

  const auto sorted = [&](const CsrMatrix& matrix) {
    Places(client, op, matrix).check();
    const DType dtype = term_dtype(matrix.dtype());
    return sum_duplicates(
        client, dtype == matrix.dtype() ? matrix : matrix.with_values(prim::convert(client, matrix.values(), dtype)));
  };
  return merge(client, a_factor, sorted(a), b_factor, sorted(b), a.dtype()).value();
}

CsrMatrix add(const ComputeClient& client, const CsrMatrix& a, const CsrMatrix& b) { return add(client, 1, a, 1, b); }

}  // namespace ruda::sparse
