#include <ruda/rusparse/product.hpp>

#include "rusparse/host_matrix.hpp"

namespace ruda::test {
namespace {

using sparse::CsrMatrix;

usize scale_for(const ComputeClient& client) { return client.device().is_gpu() ? 10'000 : 4000; }

/// `alpha * a * b + beta * c`, where `b` and `c` have `width` columns.
Reals product(Real alpha, const HostMatrix& a, const Reals& b, usize width, Real beta, Reals c) {
  for (Real& value : c) value = beta == 0 ? 0 : beta * value;
  for (const auto& [row, column, value] : a.entries) {
    for (usize i = 0; i < width; ++i) c[row * width + i] += alpha * value * b[column * width + i];
  }
  return c;
}

/// With so many columns and entries, `spmm` no longer takes a matrix for small.
constexpr usize not_small = 8200;

/// The same matrix with unused columns, and a long last row.
HostMatrix enlarged(HostMatrix a) {
  for (usize i = 0; i < not_small; ++i) a.entries.push_back({a.rows, i % a.columns, Real(i % 3) - 1});
  return {a.rows + 1, not_small, a.entries};
}

/// Multiplies by a vector if there is no `width`. With a `beta` of zero, floats start as NaN.
void check_product(const ComputeClient& client, const HostMatrix& a, std::optional<usize> width, const Storage& storage,
                   f64 beta, std::mt19937_64& random) {
  const auto shape_of = [&](usize rows) { return width ? Shape{rows, *width} : Shape{rows}; };
  const Reals factors = small_numbers(shape_of(a.columns).element_count(), random);
  std::vector matrices{a};
  if (width > 1U && width < 1000U && a.columns > 0) matrices.push_back(enlarged(a));
  for (const HostMatrix& matrix : matrices) {
    CAPTURE(matrix.rows, matrix.entries.size(), width.value_or(0), name_of(storage.values), storage.placing, beta);
    const usize count = shape_of(matrix.rows).element_count();
    const Placed b(client, storage.values, shape_of(matrix.columns), factors, storage.placing);
    const Placed c(client, storage.values, shape_of(matrix.rows),
                   beta == 0 && is_float(storage.values) ? Reals(count, not_a_number) : small_numbers(count, random),
                   storage.placing);
    width ? sparse::spmm(client, -2, matrix.csr(client, storage), b.tensor, beta, c.tensor)
          : sparse::spmv(client, -2, matrix.csr(client, storage), b.tensor, beta, c.tensor);
    CHECK(c.difference(product(-2, matrix, factors, width.value_or(1), beta, c.values)) == no_difference);
  }
}

void check_sampled(const ComputeClient& client, const HostMatrix& c, usize depth, const Storage& storage,
                   std::mt19937_64& random) {
  CAPTURE(c.rows, c.entries.size(), depth, name_of(storage.values), storage.placing);
  const Placed a(client, storage.values, {c.rows, depth}, small_numbers(c.rows * depth, random), storage.placing);
  const Placed b(client, storage.values, {c.columns, depth}, small_numbers(c.columns * depth, random), storage.placing);
  const Placed values(client, storage.values, {c.entries.size()}, c.all(&Triplet::value), storage.placing);
  Reals expected;
  for (const auto& [row, column, value] : c.entries) {
    expected.push_back(3 * value);
    for (usize k = 0; k < depth; ++k) expected.back() -= 2 * a.values[row * depth + k] * b.values[column * depth + k];
  }
  sparse::sddmm(client, -2, a.tensor, b.tensor.transpose(), 3, c.csr(client, storage).with_values(values.tensor));
  CHECK(values.difference(expected) == no_difference);
}

TEST_CASE("sparse products take rows of any lengths", "[sparse][sparse_rows]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  library::with_checks([&] {
    for (const std::vector<usize>& lengths : awkward_rows(scale_for(client), random)) {
      const HostMatrix a = HostMatrix::random(lengths, 301, random);
      check_product(client, a, {}, {}, 0, random);
      check_product(client, a, {}, {}, 3, random);
      check_product(client, a, 4, {}, 0, random);
      check_product(client, a, a.rows > 1000 ? 3 : 35, {}, 3, random);
      check_sampled(client, a, 4, {}, random);
    }
  });
}

TEST_CASE("sparse products take dense matrices of any width", "[sparse][sparse_rows]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  const HostMatrix a = HostMatrix::random({3, 0, 700, 1, 0, 0, 40, 9}, 13, random);
  library::with_checks([&] {
    for (const usize width : {0, 1, 2, 7, 8, 12, 64, 68, 131}) {
      check_product(client, a, width, {}, 1, random);
      check_sampled(client, a, width, {}, random);
    }
    check_product(client, {3, 0, {}}, {}, {}, 2, random);
    check_product(client, {3, 0, {}}, 4, {}, 0, random);
    if (client.device().is_gpu()) check_product(client, HostMatrix::random({2, 1}, 2, random), 32772, {}, 1, random);
  });
}

TEST_CASE("sparse products take every type and layout", "[sparse][sparse_types]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(3);
  const HostMatrix a = HostMatrix::random({3, 0, 1500, 1, 0, 0, 40, 9, 300}, 77, random);
  using enum DType;
  std::vector<Storage> storages{
      {f64, i64, i64, Placing::reversed}, {f16, i32, i64, Placing::column_major}, {i32, i64, i32, Placing::offset}};
  if (client.device().is_gpu())
    storages.insert(storages.end(), {{bf16, i32, i32}, {f64, i64, i64}, {i8, i32, i32, Placing::spread}});
  for (const Storage& storage : storages) {
    check_product(client, a, {}, storage, 3, random);
    check_product(client, a, 12, storage, 3, random);
    check_sampled(client, a, 36, storage, random);
  }
}

TEST_CASE("sparse products round little, and the same way every time", "[sparse][sparse_rows]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  // On a GPU, so many entries give each crew several batches.
  const usize length = client.device().is_gpu() ? 5'000'000 : 20'000;
  const std::vector<i32> offsets{0, 5, static_cast<i32>(length) - 100, static_cast<i32>(length)};
  std::vector<i32> indices(length);
  std::vector<f32> values(length);
  std::vector<f32> b(4 * 1000);
  for (f32& value : b) value = static_cast<f32>(random() % 1000) / 999;
  std::array<f64, 3> expected{};
  for (usize row = 0; row < 3; ++row) {
    for (i32 i = offsets[row]; i < offsets[row + 1]; ++i) {
      const u64 bits = random();
      indices[i] = static_cast<i32>(bits % 1000);
      values[i] = static_cast<f32>(bits >> 40) * 0x1p-24f;
      expected[row] += f64{values[i]} * b[4 * indices[i]];
    }
  }
  const CsrMatrix a({3, 1000}, client.upload(offsets, {4}), client.upload(indices, {length}),
                    client.upload(values, {length}));
  const DeviceTensor dense = client.upload(b, {1000, 4});
  for (const bool is_vector : {true, false}) {
    const auto first_column = [&] {
      return client.read<f32>(is_vector ? sparse::spmv(client, a, dense.select(1, 0))
                                        : sparse::spmm(client, a, dense).select(1, 0));
    };
    const std::vector<f32> got = first_column();
    for (usize row = 0; row < 3; ++row) CHECK(got[row] == Approx(expected[row]).epsilon(1e-6));
    CHECK(first_column() == got);
  }
}

TEST_CASE("a NaN reaches only the sparse rows that use it", "[sparse][sparse_rows]") {
  const ComputeClient client = each_device();
  const Real infinity = std::numeric_limits<Real>::infinity();
  HostMatrix small{600, 4, {}};
  for (usize row = 0; row < small.rows; ++row) {
    small.entries.push_back({row, row % 50 == 7 ? 0 : 1 + row % 2, row % 31 == 3 ? infinity : Real(row % 3)});
    small.entries.push_back({row, 2, 1});
  }
  library::with_checks([&] {
    for (const auto& [a, width] : {std::pair{small, 1U}, {small, 4U}, {enlarged(small), 4U}}) {
      Reals b;
      for (const Real value : {not_a_number, 1.0L, 2.0L, not_a_number}) b.insert(b.end(), width, value);
      const DeviceTensor dense = Placed(client, DType::f32, {a.columns, width}, b).tensor;
      const Placed c(client, DType::f32, {a.rows, width}, Reals(a.rows * width, 5));
      sparse::spmm(client, 0, a.csr(client), dense, 2, c.tensor);
      CHECK(c.difference(Reals(a.rows * width, 10)) == no_difference);
      sparse::spmm(client, 1, a.csr(client), dense, 0, c.tensor);
      CHECK(c.difference(product(1, a, b, width, 0, c.values)) == no_difference);
    }
  });
}

TEST_CASE("sparse products can be captured, and give new results", "[sparse][sparse_rows]") {
  const ComputeClient client = each_device();
  const CsrMatrix a = HostMatrix{2, 3, {{0, 2, 1}, {0, 0, 2}, {1, 1, 3}}}.csr(client);
  const DeviceTensor x = vector_of(client, DType::f32, {1, 10, 100});
  const DeviceTensor y = vector_of(client, DType::f32, {0, 0});
  const Graph graph = client.capture([&] { sparse::spmv(client, 1, a, x, 1, y); });
  graph.replay();
  graph.replay();
  CHECK(read_reals(client, y) == Reals{204, 60});

  const CsrMatrix pattern = a.with_values(client.empty_tensor({3}, DType::u8));
  const CsrMatrix sampled = sparse::sddmm(client, y.reshape({2, 1}), x.reshape({1, 3}), pattern);
  CHECK(read_reals(client, sampled.values()) == Reals{20400, 204, 600});
}

TEST_CASE("sparse products report bad offsets and indices", "[sparse][sparse_errors]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(5);
  const auto check = [&](const Reals& offsets, const Reals& indices, const std::string& problem) {
    const usize columns = indices.size() < not_small ? 4 : not_small;
    const Placed b(client, DType::f32, {columns, 4}, Reals{});
    const usize rows = offsets.size() - 1;
    const Placed values(client, DType::f32, {indices.size()}, random);
    const CsrMatrix a({rows, columns}, vector_of(client, DType::i32, offsets), vector_of(client, DType::i32, indices),
                      values.tensor);
    const DeviceTensor left = Placed(client, DType::f32, {rows, 4}, random).tensor;
    // A wild access would be a BoundsError.
    library::with_checks([&] {
      sparse::spmv(client, a, b.tensor.select(1, 0));
      CHECK_FAILS(client.sync(), AssertionError, "spmv", problem);
      sparse::spmm(client, a, b.tensor);
      CHECK_FAILS(client.sync(), AssertionError, "spmm", problem);
      sparse::sddmm(client, left, b.tensor.transpose(), a);
      CHECK_FAILS(client.sync(), AssertionError, "sddmm", problem);
    });
  };
  check({0, 2, 3}, {0, 4, 1}, "entry 1 has the index 4, but it must be at least 0 and below 4");
  check({0, 2, 3}, {0, 1, -7}, "entry 2 has the index -7");
  check({1, 2, 3}, {0, 1, 2}, "the offsets run from 1 to 3, but must run from 0 to the count of entries, 3");
  check({0, 2, 2}, {0, 1, 2}, "from 0 to 2");
  check({0, 2, 2e9}, {0, 1, 2}, "from 0 to 2000000000");
  check({0, 1}, {}, "from 0 to 1");
  check({0, 2, 1, 3}, {0, 1, 2}, "offset 1 is 2 and the next is 1");
  check({0, -5, 3}, {0, 1, 2}, "offset 0 is 0 and the next is -5");
  Reals many(not_small, 1);
  many[5000] = not_small;
  check({0, 9, not_small}, many, "entry 5000 has the index 8200");
  for (const auto& [spread, count] :
       {std::pair<u64, usize>{3000, 3000}, {not_small, not_small}, {2'000'000'000, not_small}}) {
    Reals noise{0};
    while (noise.size() < 700) noise.push_back(static_cast<Real>(random() % spread) - 100);
    noise.push_back(count);
    check(noise, Reals(count, 1), "must not fall");
  }
}

TEST_CASE("sparse products refuse operands that do not match", "[sparse][sparse_errors]") {
  const ComputeClient client = each_device();
  const CsrMatrix a = HostMatrix{2, 3, {{0, 2, 1}, {1, 1, 3}}}.csr(client);
  const auto dense = [&](const Shape& shape, DType dtype = DType::f32) { return client.empty_tensor(shape, dtype); };
  const DeviceTensor x = dense({3});
  CHECK_FAILS(sparse::spmv(client, a, dense({4})), ArgumentError,
              "spmv: cannot multiply f32[2, 3] with 2 entries by f32[4]: the inner sizes 3 and 4 differ");
  CHECK_FAILS(sparse::spmv(client, 1, a, x, 0, dense({3})), ArgumentError, "is [2], but y is f32[3]");
  CHECK_FAILS(sparse::spmv(client, a, dense({3}, DType::f64)), ArgumentError, "x is f64[3]", "one type");
  CHECK_FAILS(sparse::spmv(client, a, dense({3, 1})), ArgumentError, "one axis");
  CHECK_FAILS(sparse::spmv(client, 1, a, x, 0, x.slice(0, 1, 3)), ArgumentError, "overlaps x");
  CHECK_FAILS(sparse::spmv(client, 1, a, x, 0, a.values()), ArgumentError, "overlaps a");
  CHECK_FAILS(sparse::spmv(client, 1, a, x, 0, dense({1}).expand({2})), ArgumentError, "share an address");
  CHECK_FAILS(sparse::spmm(client, a, x), ArgumentError, "spmm: b is f32[3], but must have two axes");
  CHECK_FAILS(sparse::spmm(client, 1, a, dense({3, 5}), 0, dense({2, 4})), ArgumentError, "is [2, 5], but c is");
  CHECK_FAILS(sparse::sddmm(client, dense({2, 5}), dense({4, 3}), a), ArgumentError, "sddmm", "5 and 4 differ");
  CHECK_FAILS(sparse::sddmm(client, dense({2, 5}), dense({5, 4}), a), ArgumentError, "is [2, 4]");
  CHECK_FAILS(sparse::sddmm(client, 1, a.values().reshape({2, 1}), dense({1, 3}), 0, a), ArgumentError, "overlaps a");
  const CsrMatrix whole = a.with_values(dense({2}, DType::i32));
  CHECK_FAILS(sparse::spmv(client, 0.5, whole, dense({3}, DType::i32), 0, dense({2}, DType::i32)), ArgumentError,
              "alpha is 0.5");
}

TEST_CASE("sparse products count past 2^32 entries", "[sparse][sparse_large]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  // Every entry is the same one in memory.
  constexpr i64 count = (i64{1} << 32) + 77;
  const auto repeated = [&](auto value) { return client->upload(std::vector{value}, {1}).expand({count}); };
  const CsrMatrix a({3, 2}, client->upload(std::vector<i64>{0, 9, count - 5, count}, {4}), repeated(1), repeated(1.0));
  const DeviceTensor b = client->upload(std::vector<f64>{7, 7, 1, 2}, {2, 2});
  CHECK(client->read<f64>(sparse::spmv(*client, a, b.select(1, 0))) == std::vector<f64>{9, count - 14, 5});
  CHECK(client->read<f64>(sparse::spmm(*client, a, b).select(1, 1)) == std::vector<f64>{18, 2 * (count - 14), 10});
}

}  // namespace
}  // namespace ruda::test
