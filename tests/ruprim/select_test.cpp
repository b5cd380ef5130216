// Selections, partitions and runs, against the standard library.
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/select.hpp>

#include "ruprim/affine.hpp"
#include "ruprim/reference.hpp"

namespace ruda::test {
namespace {

using Indices = std::vector<i64>;

std::vector<usize> lengths_for(const ComputeClient& client) {
  const usize whole_tiles = client.device().is_gpu() ? 12'288 : 1536;
  return {0, 1, 45, whole_tiles, 18 * whole_tiles + 77};
}

usize count_in(const ComputeClient& client, const DeviceTensor& count) {
  return static_cast<usize>(client.read<i64>(count).at(0));
}

TEST_CASE("a predicate selects and partitions structs in their order", "[prim][select]") {
  const ComputeClient client = each_device();
  const prim::Selector is_low = [](const Val<Affine>& a) { return a[&Affine::shift] < 20'000; };
  for (const usize length : lengths_for(client)) {
    CAPTURE(length);
    std::vector<Affine> values = random_affines(length);
    // Whole planes that keep everything, and nothing.
    for (usize i = length / 2; i < length / 2 + length / 5; ++i)
      values[i].shift = i < length / 2 + length / 10 ? 1 : 30'000;
    const Buffer<Affine> x = client.upload(values);
    std::vector<Affine> low;
    std::vector<Affine> high;
    for (const Affine& a : values) (a.shift < 20'000 ? low : high).push_back(a);
    std::vector<Affine> both = low;
    both.insert(both.end(), high.begin(), high.end());
    library::with_checks([&] {
      CHECK(first_mismatch(client.read(prim::select(client, x, is_low)), low) == no_mismatch);
      const auto [items, count] = prim::partition(client, x, is_low);
      CHECK(first_mismatch(client.read(items), both) == no_mismatch);
      CHECK(client.read<i64>(count)[0] == std::ssize(low));
    });
  }
}

TEST_CASE("an output gets what fits, whatever its strides, and the count says how many there are", "[prim][select]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  const prim::Selector is_positive = [](const Val<f32>& x) { return x > 0; };
  for (const Placing placing : placings) {
    const Placed x(client, DType::f16, {30, 70}, random, placing);
    const Placed selected(client, DType::f16, {2000}, random, placing);
    const Placed rejected(client, DType::f16, {700}, random, placing);
    Reals kept = selected.values;
    Reals others(x.values.size());
    const auto ends = std::partition_copy(x.values.begin(), x.values.end(), kept.begin(), others.begin(),
                                          [](Real value) { return value > 0; });
    others.resize(700);
    CHECK(client.read<i64>(prim::partition_into(client, x.tensor, is_positive, selected.tensor, rejected.tensor))[0] ==
          ends.first - kept.begin());
    CHECK(selected.difference(kept) == no_difference);
    CHECK(rejected.difference(others) == no_difference);
    kept.resize(700);
    CHECK(count_in(client, prim::select_into(client, x.tensor, is_positive, rejected.tensor)) > 700);
    CHECK(rejected.difference(kept) == no_difference);
  }
}

TEST_CASE("a mask selects, and nonzero gives its indices", "[prim][select]") {
  const ComputeClient client = each_device();
  const usize rows = lengths_for(client)[3];
  std::vector<f32> mask(rows * 6);
  Indices flat;
  Indices points;
  for (usize i = 0; i < mask.size(); ++i) {
    mask[i] = std::array{0.0F, 2.0F, -0.0F, NAN, 0.0F}.at(i * i % 7 % 5);
    if (mask[i] == 0) continue;
    const auto at = static_cast<i64>(i);
    flat.push_back(at);
    points.insert(points.end(), {at / 6, at / 3 % 2, at % 3});
  }
  const DeviceTensor marks = client.upload(mask, {rows, 2, 3});
  const DeviceTensor x = prim::arange(client, mask.size()).reshape(marks.shape());
  library::with_checks([&] {
    CHECK(first_mismatch(client.read<i64>(prim::select(client, x, marks)), flat) == no_mismatch);
    const DeviceTensor found = prim::nonzero(client, marks);
    CHECK(found.shape() == Shape{flat.size(), 3});
    CHECK(first_mismatch(client.read<i64>(found), points) == no_mismatch);
    CHECK(prim::nonzero(client, marks.select(0, 0).select(0, 0).select(0, 1)).shape() == Shape{1, 0});

    const DeviceTensor two = client.empty_tensor({3, 2}, DType::i64).transpose();
    prim::fill(client, two, 0);
    CHECK(count_in(client, prim::nonzero_into(client, marks, two)) == flat.size());
    CHECK(client.read<i64>(two) == Indices(points.begin(), points.begin() + 6));
    const Buffer<bool> columns = client.upload(std::vector{true, false, true});
    CHECK(client.read<i64>(prim::select(client, x.select(0, 1), columns)) == Indices{6, 8, 9, 11});
  });
}

TEST_CASE("runs are found, measured and reduced", "[prim][select]") {
  const ComputeClient client = each_device();
  std::mt19937 random(8);
  for (const usize length : lengths_for(client)) {
    CAPTURE(length);
    const std::vector<Affine> values = random_affines(length);
    std::vector<i32> keys;
    std::vector<i32> firsts;
    Indices lengths;
    std::vector<Affine> totals;
    while (keys.size() < length) {
      const usize run =
          std::min<usize>(1 + random() % (random() % 300 == 0 ? length / 8 + 1 : 4), length - keys.size());
      const auto begin = values.begin() + std::ssize(keys);
      firsts.push_back(static_cast<i32>(firsts.size() % 3));
      lengths.push_back(static_cast<i64>(run));
      totals.push_back(std::accumulate(begin, begin + lengths.back(), Affine{1, 0}, compose));
      keys.insert(keys.end(), run, firsts.back());
    }
    const Buffer<i32> x = client.upload(keys);
    library::with_checks([&] {
      CHECK(first_mismatch(client.read(prim::unique_consecutive(client, x)), firsts) == no_mismatch);
      const auto encoded = prim::run_length_encode(client, x);
      CHECK(first_mismatch(client.read(encoded.keys), firsts) == no_mismatch);
      CHECK(first_mismatch(client.read<i64>(encoded.values), lengths) == no_mismatch);
      const auto reduced = prim::reduce_by_key(client, x, client.upload(values), compose_traced);
      CHECK(first_mismatch(client.read(reduced.values), totals) == no_mismatch);
    });
  }
}

TEST_CASE("a run is of equal neighbours, or of those that a lambda calls equal", "[prim][select]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector<f32>{0, -0.0F, NAN, NAN, 1.5, 1.25, 2}, {7});
  const DeviceTensor keys = prim::full(client, {6}, 9, DType::f32);
  const DeviceTensor lengths = prim::full(client, {2}, 9, DType::u8);
  CHECK(count_in(client, prim::run_length_encode_into(client, x, keys, lengths)) == 6);
  CHECK(client.read<u8>(lengths) == std::vector<u8>{2, 1});

  const auto same_floor = [](const Val<f32>& a, const Val<f32>& b) { return floor(a) == floor(b); };
  const DeviceTensor sums = prim::full(client, {3}, 9, DType::f64);
  CHECK(count_in(client, prim::reduce_by_key_into(client, x.slice(0, 4, 7), x.slice(0, 4, 7), keys.slice(0, 0, 1),
                                                  sums.flip(0), prim::Operator::sum, same_floor)) == 2);
  CHECK(client.read<f32>(keys)[0] == 1.5);
  CHECK(client.read<f64>(sums) == std::vector<f64>{9, 2, 2.75});
}

TEST_CASE("unique sorts, and counts all NaNs as one and both zeros as one", "[prim][select]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector<f32>{3, NAN, -0.0F, 3, -NAN, 0, -1, 3}, {2, 4}).transpose();
  const auto [values, counts] = prim::unique_counts(client, x);
  for (const DeviceTensor& found : {values, prim::unique(client, x)})
    CHECK(exact_difference(client, found, {-1, -0.0L, 3, not_a_number}) == no_difference);
  CHECK(client.read<i64>(counts) == Indices{1, 2, 3, 2});
  CHECK(prim::unique(client, x.slice(0, 0, 0)).shape() == Shape{0});
  CHECK_FAILS(prim::unique(client, client.empty_tensor({2}, DType::complex64)), ArgumentError, "unique: x is",
              "real numbers");
}

TEST_CASE("a selection refuses what it cannot do", "[prim][select]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = client.empty_tensor({300}, DType::i32);
  const DeviceTensor out = client.empty_tensor({300}, DType::i32);
  const DeviceTensor bytes = client.empty_tensor({300}, DType::u8);
  CHECK_FAILS(prim::select(client, x, [](const Val<i32>& a) { return a; }), ArgumentError,
              "select: the predicate is (i32) -> i32");
  CHECK_FAILS(prim::select(client, x, bytes.slice(0, 0, 2)), ArgumentError, "the mask is u8[2]", "[300]");
  CHECK_FAILS(prim::select_into(client, x, bytes, x), ArgumentError, "overlaps x");
  CHECK_FAILS(prim::select_into(client, x, out, bytes), ArgumentError, "out is u8[300], but x is i32[300]");
  CHECK_FAILS(prim::select_into(client, x, bytes, out.reshape({3, 100})), ArgumentError, "must have one axis");
  CHECK_FAILS(prim::partition_into(client, x, bytes, out, out), ArgumentError, "partition: rejected",
              "overlaps selected");
  CHECK_FAILS(prim::nonzero_into(client, x, out), ArgumentError, "need i64[N, 1]");
  CHECK_FAILS(prim::unique_consecutive(client, x, compose_traced), ArgumentError, "must take two items of i32");
  CHECK_FAILS(prim::run_length_encode_into(client, x, out, bytes), ArgumentError, "can hold 300");
  CHECK_FAILS(prim::reduce_by_key(client, x, out.slice(0, 0, 5)), ArgumentError, "i32[300]", "i32[5]",
              "differ in shape");
}

TEST_CASE("selections and runs count past 2^32", "[.large][prim][select]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  constexpr i64 length = (i64{1} << 32) + 9;
  const DeviceTensor x = prim::full(*client, {length}, 0, DType::u8);
  prim::fill(*client, x.select(0, length - 3), 7);
  prim::fill(*client, x.select(0, 1), 5);
  CHECK(client->read<i64>(prim::nonzero(*client, x)) == Indices{1, length - 3});
  CHECK(client->read<i64>(prim::run_length_encode(*client, x).values) == Indices{1, 1, length - 5, 1, 2});
  const auto [items, count] = prim::partition(*client, x, [](const Val<u8>& byte) { return byte != 5; });
  CHECK(client->read<i64>(count)[0] == length - 1);
  CHECK(client->read<u8>(items.slice(0, length - 5, length)) == std::vector<u8>{0, 7, 0, 0, 5});
}

}  // namespace
}  // namespace ruda::test
