#include <ruda/ruprim/copy.hpp>
#include <ruda/rusparse/rusparse.hpp>

#include "rusparse/host_matrix.hpp"

namespace ruda::test {
namespace {

using sparse::CooMatrix;
using sparse::CscMatrix;
using sparse::CsrMatrix;
using Triplets = std::vector<Triplet>;

usize scale_for(const ComputeClient& client) { return client.device().is_gpu() ? 20'000 : 2500; }

Triplets entries_of(const ComputeClient& client, const CooMatrix& matrix) {
  const Reals rows = read_reals(client, matrix.row_indices());
  const Reals columns = read_reals(client, matrix.column_indices());
  Triplets entries;
  for (const Real value : read_reals(client, matrix.values()))
    entries.push_back({static_cast<usize>(rows[entries.size()]), static_cast<usize>(columns[entries.size()]), value});
  return entries;
}

Triplets entries_of(const ComputeClient& client, const CsrMatrix& matrix) {
  const Reals offsets = read_reals(client, matrix.row_offsets());
  REQUIRE((offsets.front() == 0 && offsets.back() == matrix.entry_count() && std::ranges::is_sorted(offsets)));
  Reals rows;
  for (usize row = 0; row < matrix.shape()[0]; ++row) rows.resize(static_cast<usize>(offsets[row + 1]), row);
  return entries_of(
      client, CooMatrix{matrix.shape(), vector_of(client, DType::i64, rows), matrix.column_indices(), matrix.values()});
}

Triplets transposed(Triplets entries) {
  for (Triplet& entry : entries) std::swap(entry.row, entry.column);
  return entries;
}

Triplets sorted(Triplets entries) {
  std::ranges::stable_sort(entries, {}, [](const Triplet& entry) { return std::pair(entry.row, entry.column); });
  return entries;
}

/// Sorted, with one entry for each place, rounded or wrapped once.
Triplets summed(const Triplets& entries, DType dtype = DType::f64) {
  std::map<std::pair<usize, usize>, Real> sums;
  for (const auto& [row, column, value] : entries) sums[{row, column}] += value;
  Triplets result;
  for (const auto& [place, sum] : sums) result.push_back({place.first, place.second, value_of(stored(dtype, sum))});
  return result;
}

std::string difference(const Triplets& got, const Triplets& expected) {
  const auto [ours, theirs] = std::ranges::mismatch(got, expected);
  const auto shown = [](const Triplets& all, auto at) {
    if (at == all.end()) return std::string("missing");
    return (Catch::ReusableStringStream() << at->value << " at " << at->row << ", " << at->column).str();
  };
  if (ours == got.end() && theirs == expected.end()) return {};
  return "entry " + std::to_string(ours - got.begin()) + " is " + shown(got, ours) + ", not " + shown(expected, theirs);
}

void check_conversions(const ComputeClient& client, const HostMatrix& a, const Storage& storage,
                       std::mt19937_64& random) {
  CAPTURE(a.rows, a.columns, a.entries.size(), name_of(storage.values), storage.placing);
  const auto differs = [&](const auto& matrix, const Triplets& expected) {
    return difference(entries_of(client, matrix), expected);
  };
  const CsrMatrix csr = a.csr(client, storage);
  HostMatrix shuffled = a;
  std::ranges::shuffle(shuffled.entries, random);
  const CooMatrix coo = shuffled.coo(client, storage);
  const Triplets sums = summed(a.entries, storage.values);
  const Triplets by_columns = sorted(transposed(a.entries));

  CHECK(differs(sparse::to_coo(client, csr), a.entries) == no_difference);
  CHECK(differs(sparse::to_coo(client, csr.transpose()), transposed(a.entries)) == no_difference);
  CHECK(differs(sparse::to_csr(client, coo), sums) == no_difference);
  CHECK(differs(sparse::to_csc(client, coo).transpose(), sorted(transposed(sums))) == no_difference);
  CHECK(differs(sparse::sum_duplicates(client, coo), sums) == no_difference);
  CHECK(differs(sparse::sum_duplicates(client, csr.transpose()).transpose(), sums) == no_difference);
  CHECK(differs(sparse::transpose(client, csr), by_columns) == no_difference);
  const CscMatrix csc = sparse::to_csc(client, csr);
  CHECK(csc.shape() == csr.shape());
  CHECK(Storage{csc.dtype(), csc.row_indices().dtype(), csc.column_offsets().dtype(), storage.placing} == storage);
  CHECK(differs(csc.transpose(), by_columns) == no_difference);
  CHECK(differs(sparse::to_csr(client, csc), sorted(a.entries)) == no_difference);
  CHECK(differs(sparse::transpose(client, csc).transpose(), sorted(a.entries)) == no_difference);
}

void check_dense(const ComputeClient& client, const HostMatrix& a, const Storage& storage) {
  CAPTURE(a.rows, a.columns, a.entries.size(), name_of(storage.values), storage.placing);
  Triplets nonzeros = summed(a.entries, storage.values);
  std::erase_if(nonzeros, [](const Triplet& entry) { return entry.value == 0; });
  Reals elements(a.rows * a.columns);
  for (const auto& [row, column, value] : nonzeros) elements[row * a.columns + column] = value;

  const CsrMatrix csr = a.csr(client, storage);
  for (const DeviceTensor& dense : {sparse::to_dense(client, csr), sparse::to_dense(client, a.coo(client, storage)),
                                    sparse::to_dense(client, csr.transpose()).transpose()}) {
    CHECK((dense.shape() == csr.shape() && dense.dtype() == storage.values));
    CHECK((read_reals(client, dense) == elements));
  }
  const DeviceTensor dense = Placed(client, storage.values, csr.shape(), elements, storage.placing).tensor;
  const CsrMatrix found = sparse::to_csr(client, dense, storage.indices);
  CHECK(found.column_indices().dtype() == storage.indices);
  CHECK(difference(entries_of(client, found), nonzeros) == no_difference);
  CHECK(difference(entries_of(client, sparse::to_coo(client, dense, storage.indices)), nonzeros) == no_difference);
  CHECK(difference(entries_of(client, sparse::to_csc(client, dense, storage.indices).transpose()),
                   sorted(transposed(nonzeros))) == no_difference);
}

void check_sum(const ComputeClient& client, const HostMatrix& a, const HostMatrix& b, const Storage& storage) {
  CAPTURE(a.rows, a.entries.size(), b.entries.size(), name_of(storage.values), storage.placing);
  Triplets terms;
  for (const auto& [row, column, value] : a.entries) terms.push_back({row, column, 2 * value});
  for (const auto& [row, column, value] : b.entries) terms.push_back({row, column, -3 * value});
  const CsrMatrix sum =
      sparse::add(client, 2, a.csr(client, storage), -3, b.csr(client, {storage.values, storage.indices}));
  CHECK((sum.dtype() == storage.values && sum.row_offsets().dtype() == storage.offsets));
  CHECK(difference(entries_of(client, sum), summed(terms, storage.values)) == no_difference);
}

void check_spgemm(const ComputeClient& client, const HostMatrix& a, const HostMatrix& b, const Storage& storage,
                  const sparse::SpgemmOptions& options = {}) {
  CAPTURE(a.rows, a.entries.size(), b.entries.size(), name_of(storage.values), storage.placing, options.batch);
  Triplets terms;
  for (const Triplet& left : a.entries) {
    for (const Triplet& right : std::ranges::equal_range(b.entries, left.column, {}, &Triplet::row))
      terms.push_back({left.row, right.column, left.value * right.value});
  }
  const CsrMatrix product = sparse::spgemm(client, a.csr(client, storage), b.csr(client, storage), options);
  CHECK((product.shape() == Shape{a.rows, b.columns} && product.dtype() == storage.values));
  CHECK(difference(entries_of(client, product), summed(terms, storage.values)) == no_difference);
}

HostMatrix without_repeats(HostMatrix a) {
  a.entries = summed(a.entries);
  return a;
}

TEST_CASE("sparse formats convert with rows of any lengths", "[sparse][sparse_convert]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  library::with_checks([&] {
    for (const std::vector<usize>& lengths : awkward_rows(scale_for(client), random))
      check_conversions(client, HostMatrix::random(lengths, 301, random), {}, random);
    check_conversions(client, HostMatrix::random({2, 0, 3}, 1, random), {}, random);
    check_conversions(client, HostMatrix::random({9}, 1, random), {}, random);
    check_conversions(client, {3, 0, {}}, {}, random);
  });
}

TEST_CASE("sparse matrices become dense and sparse again", "[sparse][sparse_dense]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  library::with_checks([&] {
    for (const auto& [rows, columns] : {std::pair<usize, usize>{1, 1}, {1, 5000}, {70, 257}, {300, 3}, {5, 256}})
      check_dense(client, HostMatrix::random(std::vector(rows, columns / 2 + 1), columns, random), {});
    for (const HostMatrix& empty : {HostMatrix{0, 4, {}}, {4, 0, {}}, {2, 3, {}}}) check_dense(client, empty, {});
  });

  constexpr f32 tiny = std::numeric_limits<f32>::denorm_min();
  const CsrMatrix odd = sparse::to_csr(client, client.upload(std::vector<f32>{-0.0f, NAN, tiny, -INFINITY}, {2, 2}));
  CHECK(client.read<i32>(odd.column_indices()) == std::vector{1, 0, 1});
  const std::vector back = client.read<f32>(sparse::to_dense(client, odd));
  CHECK((back[0] == 0 && std::isnan(back[1]) && back[2] == tiny && back[3] == -INFINITY));
}

TEST_CASE("sparse matrices add and multiply with rows of any lengths", "[sparse][sparse_combine]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(3);
  std::vector<usize> short_rows(301);
  for (usize& length : short_rows) length = random() % 5;
  const HostMatrix right = HostMatrix::random(short_rows, 57, random);
  library::with_checks([&] {
    for (std::vector<usize> lengths : awkward_rows(scale_for(client), random)) {
      const HostMatrix a = HostMatrix::random(lengths, 301, random);
      std::ranges::reverse(lengths);
      const HostMatrix b = without_repeats(HostMatrix::random(lengths, 301, random));
      check_sum(client, without_repeats(a), b, {});
      check_sum(client, a, b, {});
      check_sum(client, b, a, {});
      check_sum(client, b, {a.rows, 301, {}}, {});
      check_spgemm(client, a, right, {}, {.batch = scale_for(client) / 2});
    }
    check_spgemm(client, HostMatrix::random({2, 0, 0, 3}, 301, random), right, {}, {.batch = 0});
    check_spgemm(client, HostMatrix::random({2, 3}, 3, random), HostMatrix::random({0, 900, 1}, 700, random), {});
    check_spgemm(client, {3, 0, {}}, {0, 4, {}}, {});
    check_spgemm(client, HostMatrix::random({2, 3}, 3, random), {3, 0, {}}, {});
  });
}

TEST_CASE("a sparse sum notices any one entry that is out of order", "[sparse][sparse_combine]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(6);
  const HostMatrix a = without_repeats(HostMatrix::random({200, 3, 90}, 400, random));
  const HostMatrix b = without_repeats(HostMatrix::random({150, 0, 30}, 400, random));
  library::with_checks([&] {
    for (int round = 0; round < 60; ++round) {
      HostMatrix changed = a;
      const usize entry = 1 + random() % (a.entries.size() - 1);
      changed.entries[entry].column = round % 3 == 0 ? a.entries[entry - 1].column : random() % a.columns;
      round % 2 == 0 ? check_sum(client, changed, b, {}) : check_sum(client, b, changed, {});
    }
  });
}

TEST_CASE("a sparse product of two matrices rounds the same way every time", "[sparse][sparse_combine]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(7);
  const CsrMatrix pattern = HostMatrix::random(std::vector<usize>(scale_for(client) / 100, 13), 20, random).csr(client);
  const CsrMatrix a = pattern.with_values(Placed(client, DType::f32, {pattern.entry_count()}, random).tensor);
  const auto square = [&] {
    return client.read<f32>(sparse::spgemm(client, a, sparse::transpose(client, a)).values());
  };
  CHECK((square() == square()));
}

TEST_CASE("sparse conversions and combinations take every type and layout", "[sparse][sparse_structure_types]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  const HostMatrix a = HostMatrix::random({3, 0, 500, 1, 0, 0, 40, 9, 100}, 77, random);
  const HostMatrix b = HostMatrix::random({0, 0, 50, 1, 7, 0, 400, 9, 2}, 77, random);
  using enum DType;
  std::vector<Storage> storages{{bf16, i64, i32, Placing::reversed}, {i8, i32, i64, Placing::spread}};
  if (client.device().is_gpu())
    storages.insert(storages.end(), {{f64, i64, i64, Placing::column_major}, {f16, i32, i32, Placing::offset}});
  for (const Storage& storage : storages) {
    check_conversions(client, a, storage, random);
    check_dense(client, a, storage);
    check_sum(client, a, b, storage);
    check_spgemm(client, a, HostMatrix::random(std::vector<usize>(77, 6), 5, random), storage);
  }
}

TEST_CASE("sparse matrices may have more than 2^32 places", "[sparse][sparse_wide]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(5);
  const Storage wide{DType::f64, DType::i64, DType::i64};
  const HostMatrix a = HostMatrix::random({3, 0, 50, 1, 7}, usize{1} << 40, random);
  check_sum(client, a, {a.rows, a.columns, {}}, wide);
  check_spgemm(client, HostMatrix::random({2, 6, 1}, 5, random), a, wide, {.batch = 60});
  const CooMatrix tall = a.coo(client, wide).transpose();
  CHECK(difference(entries_of(client, sparse::sum_duplicates(client, tall)), summed(transposed(a.entries))) ==
        no_difference);
  check_conversions(client, HostMatrix::random(std::vector<usize>(4097, 1), 270'000, random), wide, random);
}

TEST_CASE("sparse conversions and combinations give each plane several rounds", "[sparse][sparse_rounds]") {
  const ComputeClient client = each_device();
  // A cycle of `size` rows with two neighbours each: twice it has twos, and its square has 1, 2, 1.
  const auto size = static_cast<i32>(12'000 * client.device().multiprocessors + 3);
  std::vector<i32> offsets{0};
  std::vector<i32> columns;
  for (i32 row = 0; row < size; ++row) {
    const std::array neighbours{(row + 1) % size, (row + size - 1) % size};
    columns.insert(columns.end(), {std::ranges::min(neighbours), std::ranges::max(neighbours)});
    offsets.push_back(2 * row + 2);
  }
  const CsrMatrix a({size, size}, client.upload(offsets, {size + 1}), client.upload(columns, {2 * size}),
                    client.upload(std::vector<f32>{1}, {1}).expand({2 * size}));
  const CsrMatrix twice =
      sparse::add(client, sparse::transpose(client, a), sparse::to_csr(client, sparse::to_coo(client, a).transpose()));
  CHECK((client.read<i32>(twice.row_offsets()) == offsets && client.read<i32>(twice.column_indices()) == columns));
  CHECK((client.read<f32>(twice.values()) == std::vector<f32>(columns.size(), 2)));
  const CooMatrix square = sparse::to_coo(client, sparse::spgemm(client, a, a));
  REQUIRE(square.entry_count() == 3 * a.shape()[0]);
  const std::vector rows = client.read<i32>(square.row_indices());
  const std::vector places = client.read<i32>(square.column_indices());
  const std::vector values = client.read<f32>(square.values());
  usize wrong = 0;
  for (i32 i = 0; i < 3 * size; ++i) {
    const i32 distance = std::abs(places[i] - rows[i]);
    const f32 expected = distance == 0 ? 2 : (distance == 2 || distance == size - 2 ? 1 : 0);
    wrong += static_cast<usize>(rows[i] != i / 3 || values[i] != expected);
  }
  CHECK(wrong == 0);
}

TEST_CASE("sparse conversions and combinations report bad offsets and indices", "[sparse][sparse_structure_errors]") {
  const ComputeClient client = each_device();
  const auto indices = [&](const Reals& numbers) { return vector_of(client, DType::i32, numbers); };
  const DeviceTensor values = vector_of(client, DType::f32, {1, 2, 3});
  const CsrMatrix good({3, 3}, indices({0, 1, 2, 3}), indices({0, 1, 2}), values);
  sparse::validate(client, good);
  // A wild access would be a BoundsError.
  const auto check = [&](const std::string& op, const std::string& problem, const std::function<void()>& call) {
    CHECK_FAILS((library::with_checks(call), client.sync()), AssertionError, op, problem);
  };
  for (const auto& [offsets, columns, problem] : std::vector<std::tuple<Reals, Reals, std::string>>{
           {{0, 2, 3, 3}, {0, 3, 1}, "entry 1 has the index 3, but it must be at least 0 and below 3"},
           {{0, 2, 3, 3}, {0, 1, -2e9}, "entry 2 has the index -2000000000"},
           {{1, 2, 3, 3}, {0, 1, 2}, "the offsets run from 1 to 3"},
           {{0, 1, 2, 2e9}, {0, 1, 2}, "from 0 to 2000000000"},
           {{0, 2e9, 1, 3}, {0, 1, 2}, "offset 1 is 2000000000 and the next is 1"},
           {{0, -5, 1, 3}, {0, 1, 2}, "offset 0 is 0 and the next is -5"}}) {
    const CsrMatrix bad({3, 3}, indices(offsets), indices(columns), values);
    check("validate", problem, [&] { sparse::validate(client, bad.transpose()); });
    check("transpose", problem, [&] { sparse::transpose(client, bad); });
    check("sum_duplicates", problem, [&] { sparse::sum_duplicates(client, bad); });
    check("to_dense", problem, [&] { sparse::to_dense(client, bad); });
    check("add", problem, [&] { sparse::add(client, good, bad); });
    check("add", problem, [&] { sparse::add(client, bad, good); });
    check("spgemm", problem, [&] { sparse::spgemm(client, good, bad); });
    check("spgemm", problem, [&] { sparse::spgemm(client, bad, good); });
  }
  const CooMatrix bad({3, 4}, indices({0, 3, 1}), indices({0, 1, 3}), values);
  for (const CooMatrix& matrix : {bad, bad.transpose()}) {
    check("validate", "entry 1 has the index 3", [&] { sparse::validate(client, matrix); });
    check("to_csr", "entry 1 has the index 3", [&] { sparse::to_csr(client, matrix); });
    check("to_dense", "entry 1 has the index 3", [&] { sparse::to_dense(client, matrix); });
  }
}

TEST_CASE("sparse matrices refuse parts and operands that do not match", "[sparse][sparse_structure_errors]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const auto vector = [&](usize length, DType dtype = DType::i32) { return client.empty_tensor({length}, dtype); };
  const DeviceTensor values = vector(5, DType::f32);
  CHECK_FAILS(CsrMatrix({3, 4}, vector(3), vector(5), values), ArgumentError,
              "CsrMatrix: row_offsets is i32[3], but the shape [3, 4] needs 4 of them");
  CHECK_FAILS(CscMatrix({3, 4}, vector(5), vector(6), values), ArgumentError, "row_indices is i32[6] and values is");
  CHECK_FAILS(CooMatrix({3, 4}, vector(5, DType::u8), vector(5), values), ArgumentError, "i32 or i64, not u8");
  CHECK_FAILS(CooMatrix({3, 4}, vector(5), vector(5), vector(5, DType::boolean)), ArgumentError, "must hold");
  CHECK_FAILS(CooMatrix({3}, vector(5), vector(5), values), ArgumentError, "two axes");
  CHECK_FAILS(CooMatrix({3, 0}, vector(5), vector(5), values), ArgumentError, "no place for 5 entries");
  CHECK_FAILS(CooMatrix({3, usize{1} << 32}, vector(5), vector(5), values), ArgumentError, "needs i64");
  CHECK_FAILS(CooMatrix({usize{1} << 32, usize{1} << 32}, vector(5), vector(5), values), ArgumentError, "2^63");

  const CsrMatrix a({3, 4}, vector(4), vector(5), values);
  CHECK_FAILS(sparse::add(client, a, {{3, 5}, vector(4), vector(5), values}), ArgumentError, "add", "shapes differ");
  CHECK_FAILS(sparse::add(client, a, a.with_values(vector(5))), ArgumentError, "b is i32[3, 4] with 5", "one type");
  CHECK_FAILS(sparse::spgemm(client, a, a), ArgumentError, "spgemm", "the inner sizes 4 and 3 differ");
  CHECK_FAILS(sparse::to_csr(client, values), ArgumentError, "to_csr: the matrix is f32[5], but must have two axes");
  CHECK_FAILS(sparse::to_coo(client, values.reshape({1, 5}), DType::i16), ArgumentError, "to_coo: index_dtype");
}

TEST_CASE("sparse conversions and sums have more than 2^32 entries", "[.large][sparse_huge]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  constexpr i64 columns = 1 << 16;
  constexpr i64 rows = columns + 2;
  constexpr i64 count = rows * columns;
  const auto repeated = [&](auto value, const Shape& shape) {
    return client->upload(std::vector{value}, {1}).expand(shape);
  };
  const auto ending = [&](const DeviceTensor& vector) {
    const usize length = vector.element_count();
    return read_reals(*client, prim::convert(*client, vector.slice(0, length - 2, length), DType::f64));
  };

  // Only the places of a full matrix are kept, which leaves room for one result at a time.
  const CsrMatrix a =
      sparse::to_csr(*client, repeated(u8{1}, {rows, columns})).with_values(repeated(f16(3.0F), {count}));
  CHECK(ending(a.row_offsets()) == Reals{count - columns, count});
  CHECK(ending(a.column_indices()) == Reals{columns - 2, columns - 1});
  CHECK(ending(sparse::to_coo(*client, a).row_indices().slice(0, 0, count - columns + 1)) == Reals{rows - 2, rows - 1});
  CHECK(ending(sparse::to_dense(*client, a).select(0, rows - 1)) == Reals{3, 3});
  CHECK(ending(sparse::sddmm(*client, repeated(f16(2.0F), {rows, 1}), repeated(f16(7.0F), {1, columns}), a).values()) ==
        Reals{14, 14});

  const CooMatrix corner(a.shape(), repeated(rows - 1, {1}), repeated(i32{columns - 1}, {1}), repeated(u8{4}, {1}));
  const CsrMatrix sum = sparse::add(*client, a.with_values(repeated(u8{1}, {count})), sparse::to_csr(*client, corner));
  CHECK(ending(sum.row_offsets()) == Reals{count - columns, count});
  CHECK(ending(sum.values()) == Reals{1, 5});
}

}  // namespace
}  // namespace ruda::test
