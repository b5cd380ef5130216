#include <ruda/rusparse/product.hpp>

#include <bit>

#include "entry_grid.hpp"
#include "product/kernels.hpp"

namespace ruda::sparse {
namespace {

constexpr u32 plane_shift = 5;

/// For the sums that cross from one piece to the next. It bounds the count of pieces.
constexpr usize scratch_bytes = usize{1000} << 10;

/// So many are multiplied at a time, which bounds the scratch of one piece and the grid.
constexpr usize most_columns = 1 << 15;

struct Coefficients {
  Coefficient alpha;
  Coefficient beta;
};

void require_same_type(std::string_view op, const CsrMatrix& matrix, std::string_view name, const DeviceTensor& dense) {
  if (dense.dtype() == matrix.dtype()) return;
  refuse(op, format("the sparse matrix is {} and {} is {}, but they must have one type", to_string(matrix), name,
                    to_string(dense)));
}

void require_dense(const ComputeClient& client, std::string_view op, const CsrMatrix& matrix, std::string_view name,
                   const DeviceTensor& dense, usize rank) {
  require_on(client, op, name, dense);
  require_rank(op, name, dense, rank);
  require_same_type(op, matrix, name, dense);
}

/// The names are those of the factor and the output, which have `rank` axes.
void require_product(const ComputeClient& client, std::string_view op, usize rank, const CsrMatrix& a,
                     std::string_view name, const DeviceTensor& factor, std::string_view out_name,
                     const DeviceTensor& out) {
  require_on(client, op, "a", a);
  require_dense(client, op, a, name, factor, rank);
  require_dense(client, op, a, out_name, out, rank);
  require_inner_sizes(op, a, factor);
  if (const Shape shape = rank == 1 ? Shape{a.shape()[0]} : Shape{a.shape()[0], factor.shape()[1]};
      out.shape() != shape) {
    refuse(op, format("the product of {} and {} is {}, but {} is {}", to_string(a), to_string(factor), to_string(shape),
                      out_name, to_string(out)));
  }
  require_output(client, op, out_name, out);
  require_apart(op, out_name, out, name, factor);
  for (const DeviceTensor* part : {&a.row_offsets(), &a.column_indices(), &a.values()})
    require_apart(op, out_name, out, "a", *part);
}

CsrMatrix without_entries(const ComputeClient& client, const CsrMatrix& a) {
  const DeviceTensor zero = client.empty_tensor({1}, a.row_offsets().dtype());
  client.fill_bytes(zero.storage(), 0);
  return {a.shape(), zero.expand(a.row_offsets().shape()), a.column_indices().slice(0, 0, 0),
          a.values().slice(0, 0, 0)};
}

/// The smallest power of two that is at least `count`, up to a plane.
u32 shift_for(usize count) { return std::min<u32>(std::bit_width(count - 1), plane_shift); }

/// A matrix's steps, cut into pieces, and the sums that cross the cuts.
class Pieces {
 public:
  /// Each of a group's `crews` takes a whole number of `batch`es of entries. With `wanted` pieces the device is busy.
  Pieces(const ComputeClient& client, const CsrMatrix& a, usize columns, usize crews, usize batch, usize wanted)
      : steps(steps_per_crew(a, columns, crews, batch, wanted)),
        count(divide_up(all_steps(a), steps * crews)),
        partials(client.empty_tensor({count, 2, columns}, arithmetic_of(a.dtype()))),
        seams(client.empty_tensor({count, 2}, DType::u64)) {}

  void write_seams(const ComputeClient& client, const Coefficients& coefficients, const DeviceTensor& out) const {
    const u32 shift = shift_for(out.shape()[1]);
    const Dim3 groups{divide_up(count, seam_units >> plane_shift), divide_up(out.shape()[1], usize{1} << shift)};
    launch(client, seam_kernel(out.dtype()), {.groups = groups, .units = seam_units},
           {out, coefficients.alpha.argument(), coefficients.beta.argument(), partials, seams, shift});
  }

  usize steps;
  usize count;
  DeviceTensor partials;
  DeviceTensor seams;

 private:
  static usize all_steps(const CsrMatrix& a) { return std::max<usize>(a.shape()[0] + a.entry_count(), 1); }

  static usize steps_per_crew(const CsrMatrix& a, usize columns, usize crews, usize batch, usize wanted) {
    const usize most = scratch_bytes / (2 * (columns * size_of(arithmetic_of(a.dtype())) + sizeof(u64)));
    const usize least_steps =
        std::min(divide_up(all_steps(a), std::min(wanted, most) * crews), codegen::small_limit / 2);
    // Its loads start before its first entry, which must not cost a crew another batch.
    const usize slack = run_length - 1;
    return divide_up(least_steps + slack, batch) * batch - slack;
  }
};

void multiply_vector(const ComputeClient& client, const Coefficients& coefficients, const CsrMatrix& a,
                     const DeviceTensor& x, const DeviceTensor& y) {
  const usize wanted = usize{64} * library::device_of(client).multiprocessors;
  const Pieces pieces(client, a, 1, spmv_planes, spmv_window, wanted);
  launch(client, spmv_kernel(Types(a)), {.groups = pieces.count, .units = spmv_planes << plane_shift},
         {a.row_offsets(), a.column_indices(), a.values(), x, y, coefficients.alpha.argument(),
          coefficients.beta.argument(), pieces.partials, pieces.seams, pieces.steps});
  pieces.write_seams(client, coefficients, y);
}

/// How the units of a crew divide the columns of a dense factor.
struct ColumnTiles {
  ColumnTiles(const DeviceTensor& b, usize bytes) {
    const usize columns = b.shape()[1];
    const bool has_whole_rows = std::abs(b.strides()[1]) <= std::abs(b.strides()[0]);
    lanes = b.strides()[1] == 1 && columns % run_length == 0 && columns > run_length ? run_length : 1;
    // Tiles take turns, so a narrow one keeps its part of a column-major `b` in the cache.
    const usize width = has_whole_rows ? bytes / size_of(b.dtype()) : 4;
    shift = std::max(shift_for(std::min(width, columns) / lanes), 1U);
    count = divide_up(columns, usize{lanes} << shift);
  }

  u32 lanes;
  u32 shift;
  usize count;
};

/// A single group takes a small matrix's long row, so none may be very long.
bool is_small(const ComputeClient& client, const CsrMatrix& a, usize columns) {
  constexpr usize longest_row = 8192;
  const usize most_products = usize{library::device_of(client).multiprocessors} << 17;
  return a.entry_count() + a.shape()[0] <= most_products / std::max<usize>(columns, 32) &&
         std::min(a.entry_count(), a.shape()[1]) <= longest_row;
}

void multiply_small(const ComputeClient& client, const Coefficients& coefficients, const CsrMatrix& a,
                    const DeviceTensor& b, const DeviceTensor& c) {
  const ColumnTiles tiles(b, 128);
  const usize rows = std::max<usize>(a.shape()[0], 1);
  const u32 row_shift = shift_for(std::max<usize>(a.entry_count() / (spmm_batch * rows), 1) << tiles.shift);
  launch(client, small_spmm_kernel(Types(a), tiles.lanes),
         {.groups = {divide_up(rows << row_shift, small_spmm_units), tiles.count}, .units = small_spmm_units},
         {a.row_offsets(), a.column_indices(), a.values(), b, c, coefficients.alpha.argument(),
          coefficients.beta.argument(), tiles.shift, row_shift});
}

void multiply_columns(const ComputeClient& client, const Coefficients& coefficients, const CsrMatrix& a,
                      const DeviceTensor& b, const DeviceTensor& c) {
  if (is_small(client, a, b.shape()[1])) return multiply_small(client, coefficients, a, b, c);
  const Types types(a);
  const ColumnTiles tiles(b, 256);
  const usize multiprocessors = library::device_of(client).multiprocessors;
  // Each wave of groups pays for its searches, so there are several only if that leaves a crew many entries.
  const usize crews = spmm_units >> tiles.shift;
  const usize wave = std::max<usize>(resident_spmm_groups(types) * multiprocessors / tiles.count, 1);
  const usize waves = std::clamp<usize>(a.entry_count() / (wave * crews * 128), 1, 4);
  const Pieces pieces(client, a, b.shape()[1], crews, spmm_batch, wave * waves);
  launch(client, spmm_kernel(types, tiles.lanes), {.groups = {pieces.count, tiles.count}, .units = spmm_units},
         {a.row_offsets(), a.column_indices(), a.values(), b, c, coefficients.alpha.argument(),
          coefficients.beta.argument(), pieces.partials, pieces.seams, pieces.steps, tiles.shift});
  pieces.write_seams(client, coefficients, c);
}

void multiply(const ComputeClient& client, std::string_view op, f64 alpha, const CsrMatrix& a, const DeviceTensor& b,
              f64 beta, const DeviceTensor& c) {
  const Coefficients coefficients{{op, "alpha", alpha, a.dtype()}, {op, "beta", beta, a.dtype()}};
  const CsrMatrix used = alpha == 0 ? without_entries(client, a) : a;
  const usize columns = b.shape()[1];
  if (columns == 1) return multiply_vector(client, coefficients, used, b.select(1, 0), c);
  for (usize first = 0; first < columns; first += most_columns) {
    const usize end = std::min(first + most_columns, columns);
    multiply_columns(client, coefficients, used, b.slice(1, first, end), c.slice(1, first, end));
  }
}

DeviceTensor as_column(const DeviceTensor& vector) {
  return {vector.storage(), vector.dtype(), {vector.shape()[0], 1}, {vector.strides()[0], 1}, vector.offset()};
}

}  // namespace

void spmv(const ComputeClient& client, f64 alpha, const CsrMatrix& a, const DeviceTensor& x, f64 beta,
          const DeviceTensor& y) {
  require_product(client, "spmv", 1, a, "x", x, "y", y);
  multiply(client, "spmv", alpha, a, as_column(x), beta, as_column(y));
}

DeviceTensor spmv(const ComputeClient& client, const CsrMatrix& a, const DeviceTensor& x) {
  DeviceTensor y = client.empty_tensor({a.shape()[0]}, a.dtype());
  spmv(client, 1, a, x, 0, y);
  return y;
}

void spmm(const ComputeClient& client, f64 alpha, const CsrMatrix& a, const DeviceTensor& b, f64 beta,
          const DeviceTensor& c) {
  require_product(client, "spmm", 2, a, "b", b, "c", c);
  multiply(client, "spmm", alpha, a, b, beta, c);
}

DeviceTensor spmm(const ComputeClient& client, const CsrMatrix& a, const DeviceTensor& b) {
  require_rank("spmm", "b", b, 2);
  DeviceTensor c = client.empty_tensor({a.shape()[0], b.shape()[1]}, a.dtype());
  spmm(client, 1, a, b, 0, c);
  return c;
}

void sddmm(const ComputeClient& client, f64 alpha, const DeviceTensor& a, const DeviceTensor& b, f64 beta,
           const CsrMatrix& c) {
  constexpr std::string_view op = "sddmm";
  require_on(client, op, "c", c);
  require_dense(client, op, c, "a", a, 2);
  require_dense(client, op, c, "b", b, 2);
  require_inner_sizes(op, a, b);
  if (const Shape shape{a.shape()[0], b.shape()[1]}; c.shape() != shape) {
    refuse(op, format("the product of {} and {} is {}, but the sparse matrix is {}", to_string(a), to_string(b),
                      to_string(shape), to_string(c)));
  }
  require_output(client, op, "c.values()", c.values());
  require_apart(op, "c.values()", c.values(), "a", a);
  require_apart(op, "c.values()", c.values(), "b", b);
  require_apart(op, "c.values()", c.values(), "c.row_offsets()", c.row_offsets());
  require_apart(op, "c.values()", c.values(), "c.column_indices()", c.column_indices());
  const Coefficients coefficients{{op, "alpha", alpha, c.dtype()}, {op, "beta", beta, c.dtype()}};

  const usize depth = alpha == 0 ? 0 : a.shape()[1];
  const bool has_runs = a.strides()[1] == 1 && b.strides()[0] == 1 && depth % run_length == 0;
  const EntryGrid entries(client, c);
  launch(client, sddmm_kernel(Types(c), has_runs ? run_length : 1), entries.grid,
         {c.row_offsets(), c.column_indices(), a.slice(1, 0, depth), b.transpose().slice(1, 0, depth), c.values(),
          coefficients.alpha.argument(), coefficients.beta.argument(), entries.rounds});
}

CsrMatrix sddmm(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, const CsrMatrix& pattern) {
  require_numbers("sddmm", "a", a);
  CsrMatrix c = pattern.with_values(client.empty_tensor({pattern.entry_count()}, a.dtype()));
  sddmm(client, 1, a, b, 0, c);
  return c;
}

}  // namespace ruda::sparse
