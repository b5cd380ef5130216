#include <ruda/ir/error.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;
using Indices = std::vector<i32>;

/// With an empty row, unsorted columns, and two entries at one place.
CsrTensor example(const ComputeClient& client) {
  return {{3, 4},
          Tensor::from(client, Indices{0, 3, 3, 5}),
          Tensor::from(client, Indices{3, 0, 3, 1, 2}),
          Tensor::from(client, Values{1, 2, 3, 4, 5})};
}

CsrTensor random_sparse(const ComputeClient& client, const Shape& shape, unsigned seed) {
  return CsrTensor::from_dense(maximum(uniform_tensor(client, shape, seed, DType::f64, -2, 1), 0));
}

void check_same(const Tensor& got, const Tensor& wanted) {
  REQUIRE(got.shape() == wanted.shape());
  check_near(values_of(got), values_of(wanted), 1e-12);
}

TEST_CASE("a CsrTensor converts, and keeps its pattern to itself", "[tensor][csr]") {
  const ComputeClient client = each_device();
  const CsrTensor a = example(client);
  const Tensor dense = a.to_dense();
  CHECK(values_of(dense) == Values{2, 0, 0, 4, 0, 0, 0, 0, 0, 4, 5, 0});
  CHECK(to_string(a) == "f64[3, 4] with 5 entries");
  CHECK(a.row_indices().to_vector<i32>() == Indices{0, 0, 0, 2, 2});
  const auto parts = [](const CsrTensor& x) {
    return to_vectors<f64>({x.row_offsets(), x.column_indices(), x.values()});
  };
  const std::vector<Values> sorted{{0, 2, 2, 4}, {0, 3, 1, 2}, {2, 4, 4, 5}};
  CHECK(parts(a.sum_duplicates()) == sorted);
  CHECK(parts(CsrTensor::from_dense(dense)) == sorted);
  CHECK(parts(CsrTensor(client, a.device_matrix())) == parts(a));
  CHECK(parts(a.to(ComputeClient::open("cpu").new_stream())) == parts(a));
  check_same(a.transpose().to_dense(), dense.transpose());
  const Tensor rows = Tensor::from(client, Indices{-1, 1, 0, 2});
  check_same(a.select_rows(rows).to_dense(), index_select(dense, 0, rows));
  CHECK(a.select_rows(rows.slice(0, 0, 0)).shape() == Shape{0, 4});

  const Tensor counting = counting_tensor(client, {3, 4});
  CHECK(values_of(a.gather(counting).values()) == Values{3, 0, 3, 9, 10});
  CHECK(values_of(a.gather(counting.slice(1, 1, 2)).values()) == Values{1, 1, 1, 9, 9});
  check_same(a.scatter_add(counting[1]), dense + counting[1]);

  a.column_indices().fill(0);
  a.values() *= 2;
  check_same(a.transpose().to_dense(), 2 * dense.transpose());
}

TEST_CASE("sparse sums and products agree with dense ones", "[tensor][csr]") {
  const ComputeClient client = each_device();
  const CsrTensor a = random_sparse(client, {13, 37}, 1);
  const CsrTensor b = random_sparse(client, {13, 37}, 2);
  const Tensor x = uniform_tensor(client, {37, 5}, 3);
  const Tensor y = uniform_tensor(client, {5, 13}, 4);
  check_same(matmul(a, x), matmul(a.to_dense(), x));
  check_same(matmul(a, x.select(1, 0)), matmul(a.to_dense(), x).select(1, 0));
  check_same(matmul(y, a), matmul(y, a.to_dense()));
  check_same(matmul(y[0], a), matmul(y, a.to_dense())[0]);
  check_same(matmul(a, b.transpose()).to_dense(), matmul(a.to_dense(), b.to_dense().transpose()));
  check_same((a - 2 * b).to_dense(), a.to_dense() - 2 * b.to_dense());
  check_same((a + a * 3).values(), 4 * a.values());
  check_same(sampled_matmul(y.transpose(), x.transpose(), a).values(), a.gather(matmul(x, y).transpose()).values());
}

TEST_CASE("gradients flow to sparse values and to dense operands", "[tensor][csr]") {
  const ComputeClient client = each_device();
  const CsrTensor a = example(client);
  const CsrTensor b = CsrTensor::from_dense(Tensor::from(client, Values{1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}, {3, 4}));
  const CsrTensor nothing = CsrTensor::from_dense(Tensor::zeros(client, {4, 2}, DType::f64));
  const Tensor x = uniform_tensor(client, {4, 2}, 1);
  const Tensor y = uniform_tensor(client, {3, 2}, 2);
  const Tensor rows = Tensor::from(client, Indices{2, 0, 2});
  const auto check = [&](const Tensor& other, const std::function<Tensor(const CsrTensor&, const Tensor&)>& function) {
    check_gradients([&](Inputs in) { return function(a.with_values(in[0]), in[1]); }, {a.values(), other});
  };
  check(x, [](const CsrTensor& s, const Tensor& d) { return matmul(s, d) + matmul(s, d.select(1, 0)).unsqueeze(1); });
  check(y, [](const CsrTensor& s, const Tensor& d) { return matmul(d.transpose(), s); });
  check(x.select(1, 0), [](const CsrTensor& s, const Tensor& d) { return (s + s.gather(d)).scatter_add(d); });
  check(b.values(), [&](const CsrTensor& s, const Tensor& v) { return (s - b.with_values(v)).values(); });
  check(b.values(), [&](const CsrTensor& s, const Tensor& v) {
    return matmul(s, b.with_values(v).transpose()).values() + sum(matmul(s, nothing).values());
  });
  check(uniform_tensor(client, {3, 4}, 3), [&](const CsrTensor& s, const Tensor& d) {
    return (s.sum_duplicates() + CsrTensor::from_dense(d)).select_rows(rows).to_dense();
  });
  check_gradients([&](Inputs in) { return sampled_matmul(in[0], in[1].transpose(), a).values(); }, {y, x});
}

TEST_CASE("a sparse step is captured in a graph", "[tensor][csr]") {
  const ComputeClient client = each_device();
  const CsrTensor a = example(client);
  const Tensor x = Tensor::ones(client, {4}, DType::f64).set_requires_grad();
  x.set_grad(Tensor::zeros(client, {4}, DType::f64));
  const Graph step = client.capture([&] { sum(matmul(a, x)).backward(); });
  // The transpose that the graph would compute is not there yet.
  CHECK(values_of(matmul(Tensor::ones(client, {3}, DType::f64), a)) == Values{2, 4, 5, 4});
  step.replay();
  a.values() *= 2;
  step.replay();
  CHECK(values_of(x.grad()) == Values{6, 12, 15, 12});
}

TEST_CASE("a CsrTensor refuses what does not fit", "[tensor][csr]") {
  const ComputeClient client = each_device();
  const CsrTensor a = example(client);
  const Tensor x = uniform_tensor(client, {3, 2}, 1);
  CHECK_FAILS(CsrTensor({3, 3}, a.row_offsets(), a.column_indices(), a.values()), AssertionError, "index 3");
  CHECK_FAILS(CsrTensor({2, 4}, a.row_offsets(), a.column_indices(), a.values()), ArgumentError, "i32[4]");
  CHECK_FAILS(CsrTensor::from_coordinates({3, 3}, a.row_indices(), a.column_indices(), a.values()), AssertionError,
              "3");
  CHECK_FAILS(a.with_values(x), ArgumentError, "the values are f64[3, 2]", "i32[5]");
  CHECK_FAILS(a.with_values(a.values() > 0), ArgumentError, "bool[5]");
  CHECK_FAILS(matmul(a, x), ArgumentError, "f64[3, 4] with 5 entries by f64[3, 2]", "inner sizes 4 and 3");
  CHECK_FAILS(matmul(x[0].to(client.new_stream()), a), ArgumentError, "two streams");
  CHECK_FAILS(matmul(a.transpose(), x.to(DType::f32)), ArgumentError, "types differ");
  CHECK_FAILS(a + a.transpose(), ArgumentError, "add", "f64[4, 3]");
  CHECK_FAILS(a.gather(x), ArgumentError, "cannot broadcast f64[3, 2]");
  CHECK_FAILS(sampled_matmul(x, x.transpose(), a), ArgumentError, "does not have the shape");
}

}  // namespace
}  // namespace ruda::test
