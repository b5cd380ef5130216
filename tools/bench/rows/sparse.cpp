// The sparse ops against cuSPARSE.

#include <numeric>
#include <random>

#include <ruda/rusparse/rusparse.hpp>

#include "rows/sparse_match.hpp"

namespace bench {
namespace {

using sparse::CsrMatrix;

void spmv(SparseMatch& match) {
  const std::vector a = match.matrix();
  const std::vector x = match.dense({match.rows});
  const DeviceTensor y = match.client.empty_tensor({match.rows}, DType::f32);
  peers::reference_spmm(for_peer(a[0]), false, address<f32>(x[0]), 1, match.expect(y));
  match.ours = [=, &match](usize i) { sparse::spmv(match.client, 1, a[i], x[i], 0, y); };
  for (int form = 0; form < peers::spmv_algorithms; ++form)
    match.offer(
        [&](usize i) { return peers::cusparse_spmv(form, for_peer(a[i]), address<f32>(x[i]), address<f32>(y)); });
}

void spmm(SparseMatch& match) {
  const usize width = match.width;
  const std::vector a = match.matrix();
  const std::vector b = match.dense({match.rows, width});
  const DeviceTensor c = match.client.empty_tensor({match.rows, width}, DType::f32);
  peers::reference_spmm(for_peer(a[0]), false, address<f32>(b[0]), static_cast<int>(width), match.expect(c));
  match.ours = [=, &match](usize i) { sparse::spmm(match.client, 1, a[i], b[i], 0, c); };
  for (int form = 0; form < peers::spmm_algorithms; ++form) {
    match.offer([&](usize i) {
      return peers::cusparse_spmm(form, for_peer(a[i]), address<f32>(b[i]), static_cast<int>(width), address<f32>(c));
    });
  }
}

void sddmm(SparseMatch& match) {
  const usize width = match.width;
  std::vector c = match.matrix();
  const DeviceTensor values = c[0].values();
  for (CsrMatrix& copy : c) copy = copy.with_values(values);
  const std::vector a = match.dense({match.rows, width});
  const std::vector b = match.dense({match.rows, width});
  const auto depth = static_cast<int>(width);
  peers::reference_sddmm(for_peer(c[0]), address<f32>(a[0]), address<f32>(b[0]), depth, match.expect(values));
  match.ours = [=, &match](usize i) { sparse::sddmm(match.client, 1, a[i], b[i].transpose(), 0, c[i]); };
  match.offer(
      [&](usize i) { return peers::cusparse_sddmm(address<f32>(a[i]), address<f32>(b[i]), depth, for_peer(c[i])); });
}

/// Expects a sparse result that is `a`, or its transpose.
void expect_matrix(SparseMatch& match, const CsrMatrix& a, bool is_transposed = false) {
  const DeviceTensor x = match.dense({match.rows})[0];
  peers::reference_spmm(for_peer(a), is_transposed, address<f32>(x), 1, match.expect_product_with(x));
}

void transpose(SparseMatch& match) {
  const std::vector a = match.matrix();
  expect_matrix(match, a[0], true);
  match.ours = [=, &match](usize i) { match.result = sparse::transpose(match.client, a[i]); };
  match.offer([&](usize i) { return peers::cusparse_transpose(for_peer(a[i])); });
}

void add(SparseMatch& match) {
  match.waits = true;
  const std::vector a = match.matrix();
  const std::vector b = match.matrix();
  const DeviceTensor x = match.dense({match.rows})[0];
  double* const expected = match.expect_product_with(x);
  peers::reference_spmm(for_peer(a[0]), false, address<f32>(x), 1, expected);
  peers::add_reference_spmv(for_peer(b[0]), address<f32>(x), expected);
  match.ours = [=, &match](usize i) { match.result = sparse::add(match.client, a[i], b[i]); };
  match.offer([&](usize i) { return peers::cusparse_add(for_peer(a[i]), for_peer(b[i])); });
}

void spgemm(SparseMatch& match) {
  match.waits = true;
  // The products push the factors out of L2, and each copy needs the peer's gigabytes of workspace.
  match.copies = match.entries > 1 << 20 ? 1 : 4;
  const std::vector a = match.matrix();
  const std::vector b = match.matrix();
  const DeviceTensor x = match.dense({match.rows})[0];
  const Buffer<f64> b_times_x = match.client.empty<f64>(match.rows);
  peers::reference_spmm(for_peer(b[0]), false, address<f32>(x), 1, pointer(b_times_x));
  peers::reference_spmm(for_peer(a[0]), false, pointer(b_times_x), 1, match.expect_product_with(x));
  match.ours = [=, &match](usize i) { match.result = sparse::spgemm(match.client, a[i], b[i]); };
  match.offer([&](usize i) { return peers::cusparse_spgemm(for_peer(a[i]), for_peer(b[i])); });
}

std::vector<i32> rows_of_entries(const ComputeClient& client, const CsrMatrix& a) {
  const std::vector offsets = client.read<i32>(a.row_offsets());
  std::vector<i32> rows;
  for (usize row = 0; row < a.shape()[0]; ++row) rows.resize(offsets[row + 1], static_cast<i32>(row));
  return rows;
}

void to_coo(SparseMatch& match) {
  const std::vector a = match.matrix();
  const DeviceTensor rows = match.client.empty_tensor({a[0].entry_count()}, DType::i32);
  match.check = [&match, rows, expected = rows_of_entries(match.client, a[0])](const auto& call) {
    call();
    sync_device();
    return match.client.read<i32>(match.dense_result.value_or(rows)) == expected ? 0.0 : 1.0;
  };
  match.ours = [=, &match](usize i) { match.dense_result = sparse::to_coo(match.client, a[i]).row_indices(); };
  match.offer([&](usize i) { return peers::cusparse_to_coo(for_peer(a[i]), address<i32>(rows)); });
}

void from_coo(SparseMatch& match) {
  match.waits = true;
  const CsrMatrix a = match.matrix()[0];
  expect_matrix(match, a);
  const auto shuffled = [&](auto part) {
    std::shuffle(part.begin(), part.end(), std::mt19937_64(1));
    return match.copies_of(match.client.upload(part, {part.size()}));
  };
  const std::vector rows = shuffled(rows_of_entries(match.client, a));
  const std::vector columns = shuffled(match.client.read<i32>(a.column_indices()));
  const std::vector values = shuffled(match.client.read<f32>(a.values()));
  match.ours = [=, &match](usize i) {
    match.result = sparse::to_csr(match.client, sparse::CooMatrix(a.shape(), rows[i], columns[i], values[i]));
  };
  match.offer([&](usize i) {
    peers::Csr coordinates = for_peer(a);
    coordinates.offsets = address<i32>(rows[i]);
    coordinates.indices = address<i32>(columns[i]);
    coordinates.values = address<f32>(values[i]);
    return peers::cusparse_from_coo(coordinates);
  });
}

void to_dense(SparseMatch& match) {
  const std::vector a = match.matrix();
  const DeviceTensor dense = match.client.empty_tensor(a[0].shape(), DType::f32);
  peers::reference_dense(for_peer(a[0]), match.expect(dense));
  match.ours = [=, &match](usize i) { match.dense_result = sparse::to_dense(match.client, a[i]); };
  match.offer([&](usize i) { return peers::cusparse_to_dense(for_peer(a[i]), address<f32>(dense)); });
}

void from_dense(SparseMatch& match) {
  match.waits = true;
  const CsrMatrix a = match.matrix()[0];
  expect_matrix(match, a);
  const DeviceTensor first = match.client.empty_tensor(a.shape(), DType::f32);
  peers::cusparse_to_dense(for_peer(a), address<f32>(first)).call();
  sync_device();
  const std::vector dense = match.copies_of(first);
  match.ours = [=, &match](usize i) { match.result = sparse::to_csr(match.client, dense[i]); };
  const auto side = static_cast<int>(match.rows);
  match.offer([&](usize i) { return peers::cusparse_from_dense(address<f32>(dense[i]), side, side); });
}

using Prepare = void (*)(SparseMatch&);

void add_row(const std::string& id, double must, double goal, Prepare prepare, Settings settings) {
  settings.insert({{"log_entries", 25}, {"row_length", 32}, {"skewed", 0}, {"banded", 0}, {"width", 64}});
  const auto measure = [prepare](Bench& bench) {
    SparseMatch match(bench);
    prepare(match);
    return match.compare(bench);
  };
  const Register row({id, "cuSPARSE", must, goal, settings, measure, true});
}

void add_small_rows(const std::string& id, Prepare prepare, Settings settings = {}) {
  for (const usize bits : {16, 22}) {
    settings["log_entries"] = bits;
    add_row(id + "_2^" + std::to_string(bits), 0.7, 1, prepare, settings);
  }
}

[[maybe_unused]] const bool registered = [] {
  add_row("sparse.spmv", 0.9, 1.2, spmv, {});
  add_row("sparse.spmv_skewed", 0.8, 1.2, spmv, {{"skewed", 1}});
  add_row("sparse.spmm", 1.0, 1.5, spmm, {});
  add_small_rows("sparse.spmv", spmv);
  add_small_rows("sparse.spmm", spmm);
  add_small_rows("sparse.sddmm", sddmm);
  add_small_rows("sparse.transpose", transpose);
  add_small_rows("sparse.add", add);
  add_small_rows("sparse.spgemm", spgemm);
  add_small_rows("sparse.to_coo", to_coo);
  add_small_rows("sparse.from_coo", from_coo);
  add_small_rows("sparse.to_dense", to_dense, {{"row_length", 0}});
  add_small_rows("sparse.from_dense", from_dense, {{"row_length", 0}});
  return true;
}();

}  // namespace
}  // namespace bench
