// Histograms and sorted search, against the standard library's search.
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/histogram.hpp>
#include <ruda/ruprim/search.hpp>

#include "rublas/placed.hpp"
#include "ruprim/affine.hpp"

namespace ruda::test {
namespace {

using Counts = std::vector<i64>;

constexpr Real infinity = std::numeric_limits<Real>::infinity();

Counts counts_between(const Reals& values, const Reals& edges) {
  Counts counts(edges.size() - 1);
  for (const Real value : values) {
    if (value >= edges.front() && value <= edges.back())
      ++counts[static_cast<usize>(std::upper_bound(edges.begin(), edges.end() - 1, value) - edges.begin() - 1)];
  }
  return counts;
}

/// As NumPy's `linspace` makes them.
Reals even_edges(usize bins, f64 low, f64 high, DType dtype) {
  Reals edges;
  for (usize i = 0; i <= bins; ++i) {
    const f64 edge = i == bins ? high : static_cast<f64>(i) * ((high - low) / static_cast<f64>(bins)) + low;
    edges.push_back(dtype == DType::f64 || is_integer(dtype) ? edge : static_cast<f32>(edge));
  }
  return edges;
}

TEST_CASE("even bins have NumPy's edges", "[prim][histogram]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(6);
  const usize length = client.device().is_gpu() ? 100'003 : 3001;
  using enum DType;
  for (const auto& [dtype, bins, placing] : {std::tuple{f32, 17U, Placing::aligned},
                                             {f32, 3000U, Placing::offset},
                                             {f64, 30'000U, Placing::aligned},
                                             {bf16, 10U, Placing::reversed},
                                             {i8, 7U, Placing::offset},
                                             {i64, 40U, Placing::aligned}}) {
    CAPTURE(name_of(dtype), bins);
    const ruda::f64 scale = is_integer(dtype) ? 100 : 1;
    const Reals edges = even_edges(bins, -0.7 * scale, 0.9 * scale, dtype);
    Reals values = random_reals(dtype, length, random);
    for (usize i = 0; is_float(dtype) && i < edges.size(); i += 1 + edges.size() / 500) {
      const Real step = ulp(dtype, std::abs(edges[i]));
      for (const Real near : {edges[i] - step, edges[i], edges[i] + step})
        values.push_back(value_of(stored(dtype, near)));
    }
    if (is_float(dtype)) values.insert(values.end(), {not_a_number, infinity, -infinity});
    const Placed x(client, dtype, {values.size()}, values, placing);
    library::with_checks([&, count = bins] {
      const Counts got = client.read<ruda::i64>(prim::histogram(client, x.tensor, count, -0.7 * scale, 0.9 * scale));
      CHECK(first_mismatch(got, counts_between(values, edges)) == no_mismatch);
    });
  }
}

TEST_CASE("bins lie between any edges", "[prim][histogram]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(7);
  const Placed x(client, DType::i32, {50, 41}, random, Placing::column_major);
  const Placed edges(client, DType::f32, {6}, {-infinity, -3, 0.5, 0.5, 7, 99}, Placing::reversed);
  CHECK(client.read<i64>(prim::histogram(client, x.tensor, edges.tensor)) == counts_between(x.values, edges.values));

  // These differ only in bits that an f64 lacks.
  const DeviceTensor large = client.upload(Counts{i64{1} << 60, (i64{1} << 60) + 1, (i64{1} << 60) + 2}, {3});
  CHECK(client.read<i64>(prim::histogram(client, large, large)) == Counts{1, 2});
  prim::histogram(client, x.tensor, edges.tensor.slice(0, 3, 5).flip(0));
  CHECK_FAILS(client.sync(), AssertionError, "histogram: edge 0 is 7", "the next is 0.5");
}

TEST_CASE("bincount counts at any length and alignment, and reports a value with no bin", "[prim][histogram]") {
  const ComputeClient client = each_device();
  std::mt19937 random(9);
  std::vector<u8> bytes(client.device().is_gpu() ? 20'000'000 : 200'000);
  for (u8& byte : bytes) byte = static_cast<u8>(random() % 200);
  const DeviceTensor all = client.upload(bytes, {bytes.size()});
  const DeviceTensor words = prim::convert(client, all, DType::i32);
  for (const auto& [begin, end] : {std::pair<usize, usize>{0, 0}, {1, 3}, {5, 40}, {3, bytes.size() - 2}}) {
    CAPTURE(begin, end);
    Counts expected(200);
    for (usize i = begin; i < end; ++i) ++expected[bytes[i]];
    CHECK(client.read<i64>(prim::bincount(client, all.slice(0, begin, end), 200)) == expected);
    CHECK(client.read<i64>(prim::bincount(client, words.slice(0, begin, end), 200)) == expected);
  }
  prim::bincount(client, all.slice(0, 0, 5000), 199);
  CHECK_FAILS(client.sync(), AssertionError, "bincount: x holds 199, but there are 199 bins");
  prim::bincount(client, client.upload(std::vector{1, -2}, {2}), 200);
  CHECK_FAILS(client.sync(), AssertionError, "x holds -2");
}

TEST_CASE("sorted search finds either end of the equal items, with NaNs last", "[prim][search]") {
  const ComputeClient client = each_device();
  const Placed sorted(client, DType::f32, {8}, {-infinity, -0.0L, 0, 2, 2, infinity, not_a_number, not_a_number},
                      Placing::spread);
  const Placed values(client, DType::f32, {2, 3}, {-infinity, 0, 1, 2, infinity, not_a_number}, Placing::column_major);
  const auto search = [&](const DeviceTensor& among, bool right) {
    const DeviceTensor found = prim::search_sorted(client, among, values.tensor, {.right = right});
    CHECK(found.shape() == values.tensor.shape());
    return client.read<i64>(found);
  };
  library::with_checks([&] {
    CHECK(search(sorted.tensor, false) == Counts{0, 1, 3, 3, 5, 6});
    CHECK(search(sorted.tensor, true) == Counts{1, 3, 3, 5, 6, 8});
    CHECK(search(sorted.tensor.reshape({2, 4}), true) == Counts{1, 3, 3, 1, 2, 4});
    CHECK(search(sorted.tensor.slice(0, 0, 0), true) == Counts(6));
  });
}

TEST_CASE("sorted search takes structs in any order that a lambda gives", "[prim][search]") {
  const ComputeClient client = each_device();
  const auto falls = [](const Affine& a, const Affine& b) { return a.shift / 64 > b.shift / 64; };
  const TracedFunction less = [](const Val<Affine>& a, const Val<Affine>& b) {
    return a[&Affine::shift] / 64 > b[&Affine::shift] / 64;
  };
  const std::vector<Affine> values = random_affines(300, 2);
  for (const usize length : std::array<usize, 4>{1, 2, 1024, 2777}) {
    std::vector<Affine> sorted = random_affines(length);
    std::sort(sorted.begin(), sorted.end(), falls);
    Counts expected;
    for (const Affine& value : values)
      expected.push_back(std::lower_bound(sorted.begin(), sorted.end(), value, falls) - sorted.begin());
    CHECK(client.read<i64>(prim::search_sorted(client, client.upload(sorted), client.upload(values), {.less = less})) ==
          expected);
  }
}

TEST_CASE("counts and indices go into any integers that can hold them", "[prim][histogram][search]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector{0, 1, 1, 2, 2, 2}, {6});
  const DeviceTensor out = prim::full(client, {4}, 9, DType::i16);
  prim::bincount_into(client, x, out.flip(0));
  CHECK(client.read<i16>(out) == std::vector<i16>{0, 3, 2, 1});
  prim::search_sorted_into(client, x, x.slice(0, 0, 4), out.flip(0), {.right = true});
  CHECK(client.read<i16>(out) == std::vector<i16>{6, 3, 3, 1});

  const DeviceTensor many = client.empty_tensor({40'000}, DType::i32);
  CHECK_FAILS(prim::bincount_into(client, many, out), ArgumentError, "counts is i16[4]", "can hold 40000");
  CHECK_FAILS(prim::search_sorted_into(client, many, x.slice(0, 0, 4), out), ArgumentError, "can hold 40000");
  CHECK_FAILS(prim::histogram_into(client, x, x, out), ArgumentError, "one shorter than the edges, i32[6]");
  CHECK_FAILS(prim::histogram_into(client, x, 0, 1, x), ArgumentError, "overlaps x");
  CHECK_FAILS(prim::search_sorted_into(client, x, x, out), ArgumentError, "out is i16[4]");
}

TEST_CASE("histograms and sorted search refuse what they cannot do", "[prim][histogram][search]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = client.empty_tensor({2, 3}, DType::f32);
  CHECK_FAILS(prim::histogram(client, x, 0, 0, 1), ArgumentError, "histogram: there cannot be 0 bins");
  CHECK_FAILS(prim::histogram(client, x, 4, 1, 1), ArgumentError, "from 1 to 1 must rise");
  CHECK_FAILS(prim::histogram(client, x, 4, 0, NAN), ArgumentError, "be finite");
  CHECK_FAILS(prim::histogram(client, x, 1000, 1e6, 1e6 + 1), ArgumentError, "f32 cannot tell the edges of 1000 bins");
  CHECK_FAILS(prim::histogram(client, x, x), ArgumentError, "the edges are f32[2, 3]");
  CHECK_FAILS(prim::histogram(client, client.empty_tensor({1}, DType::complex64), 1, 0, 1), ArgumentError,
              "real numbers");
  CHECK_FAILS(prim::bincount(client, x, 4), ArgumentError, "bincount: x is f32[2, 3]");
  CHECK_FAILS(prim::bincount(client, client.empty_tensor({1}, DType::u8), -1), ArgumentError, "-1 bins");
  CHECK_FAILS(prim::search_sorted(client, x, x.transpose()), ArgumentError,
              "search_sorted: cannot search f32[2, 3] for f32[3, 2]");
  CHECK_FAILS(prim::search_sorted(client, x, client.empty_tensor({2, 3}, DType::f64)), ArgumentError,
              "the types differ");
  CHECK_FAILS(prim::search_sorted(client, client.empty<Affine>(1), client.empty<Affine>(1)), ArgumentError, "no order");
}

TEST_CASE("a bin counts past 2^32, and a search reaches there", "[.large][prim][histogram]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  constexpr i64 length = (i64{1} << 32) + 5;
  const DeviceTensor x = prim::full(*client, {length}, 1, DType::u8);
  prim::fill(*client, x.select(0, length - 1), 2);
  CHECK(client->read<i64>(prim::bincount(*client, x, 3)) == Counts{0, length - 1, 1});
  CHECK(client->read<i64>(prim::search_sorted(*client, x, x.select(0, length - 1))) == Counts{length - 1});
}

}  // namespace
}  // namespace ruda::test
