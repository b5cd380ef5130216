// Sample 10: solving a sparse system by conjugate gradients. A Matrix Market file, and libraries beside a kernel.

#include <numeric>
#include <sstream>

#include <ruda/rublas/vector.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/map.hpp>
#include <ruda/rusparse/rusparse.hpp>

#include "support/sample.hpp"

using namespace ruda;

/// Of the residual's norm, relative to that of the right-hand side.
constexpr f64 tolerance = 1e-10;

// A sparse matrix is three ordinary tensors, so any kernel can read it. Entries at one place add up.
const Kernel find_diagonal{"find_diagonal", [](const Array<i32>& rows, const Array<i32>& columns,
                                               const Array<f64>& values, Array<Atomic<f64>>& diagonal) {
  const Val<usize> i = ABSOLUTE_POS;
  if_(i < values.len() && rows[i] == columns[i], [&] { diagonal[rows[i]].fetch_add(values[i]); });
}};

const TracedFunction quotient{"quotient", [](Val<f64> a, Val<f64> b) { return a / b; }};

// The Laplacian of a square grid. A symmetric file holds only one triangle, and counts from 1.
std::stringstream laplacian_file(int side) {
  std::stringstream file;
  file << "%%MatrixMarket matrix coordinate real symmetric\n";
  file << side * side << ' ' << side * side << ' ' << side * (3 * side - 2) << '\n';
  for (int i = 1; i <= side * side; ++i) {
    file << i << ' ' << i << " 4\n";
    if ((i - 1) % side > 0) file << i << ' ' << i - 1 << " -1\n";
    if (i > side) file << i << ' ' << i - side << " -1\n";
  }
  return file;
}

// Finds x with a * x = b. Dividing by the diagonal saves many steps where the rows have different scales.
DeviceTensor solve(const ComputeClient& client, const sparse::CsrMatrix& a, const DeviceTensor& diagonal,
                   const DeviceTensor& b) {
  const auto dot = [&](const DeviceTensor& x, const DeviceTensor& y) {
    return client.read<f64>(blas::dot(client, x, y))[0];
  };
  DeviceTensor x = prim::full(client, b.shape(), 0, DType::f64);
  const DeviceTensor residual = prim::convert(client, b, DType::f64);
  DeviceTensor direction = prim::map(client, quotient, {residual, diagonal});
  f64 weight = dot(residual, direction);
  const f64 small = tolerance * tolerance * dot(b, b);

  const usize most_steps = 100 + 10 * a.shape()[0];
  for (usize step = 0; step < most_steps; ++step) {
    if (dot(residual, residual) <= small) {
      std::cout << "converged in " << step << " steps\n";
      return x;
    }
    const DeviceTensor image = sparse::spmv(client, a, direction);
    const f64 length = weight / dot(direction, image);
    if (!(length > 0) || std::isinf(length)) throw std::runtime_error("the matrix is not positive definite");
    blas::axpy(client, length, direction, x);
    blas::axpy(client, -length, image, residual);

    const DeviceTensor next = prim::map(client, quotient, {residual, diagonal});
    const f64 next_weight = dot(residual, next);
    blas::axpy(client, next_weight / weight, direction, next);
    direction = next;
    weight = next_weight;
  }
  throw std::runtime_error("no convergence in " + std::to_string(most_steps) +
                           " steps: the matrix must be symmetric and positive definite");
}

// The host multiplies the entries, as the file gave them, by the solution.
std::vector<f64> product_on_host(const ComputeClient& client, const sparse::CooMatrix& a, const std::vector<f64>& x) {
  const std::vector rows = client.read<i32>(a.row_indices());
  const std::vector columns = client.read<i32>(a.column_indices());
  const std::vector values = client.read<f64>(a.values());
  std::vector<f64> product(x.size());
  for (usize i = 0; i < values.size(); ++i) product[rows[i]] += values[i] * x[columns[i]];
  return product;
}

int main(int argc, char** argv) {
  if (argc > 2 || (argc > 1 && argv[1][0] == '-')) {
    std::cerr << "usage: sample_conjugate_gradient [MATRIX.mtx]\n";
    return 2;
  }
  return sample::run([&](const ComputeClient& client) {
    const sparse::MatrixMarketOptions types{.dtype = DType::f64, .index_dtype = DType::i32};
    std::stringstream own = laplacian_file(24);
    const sparse::CooMatrix entries =
        argc > 1 ? sparse::read_matrix_market(client, argv[1], types) : sparse::read_matrix_market(client, own, types);
    const usize size = entries.shape()[0];
    if (entries.shape()[1] != size) throw std::runtime_error("the matrix, " + to_string(entries) + ", is not square");

    // Products want the entries row by row.
    const sparse::CsrMatrix a = sparse::to_csr(client, entries);
    std::cout << "solving a * x = 1, where a is " << to_string(a) << '\n';
    const DeviceTensor diagonal = prim::full(client, {size}, 0, DType::f64);
    find_diagonal.launch(client, Grid::cover(entries.entry_count()), entries.row_indices(), entries.column_indices(),
                         entries.values(), diagonal);
    const std::vector x = client.read<f64>(solve(client, a, diagonal, prim::full(client, {size}, 1, DType::f64)));

    std::cout << "x adds up to " << std::accumulate(x.begin(), x.end(), 0.0) << '\n';
    sample::expect_near("the right-hand side", std::vector<f32>(size, 1), product_on_host(client, entries, x), 1e-5);
  });
}
