#include <ruda/rurand/rurand.hpp>

#include "rublas/placed.hpp"
#include "rurand/statistics.hpp"

namespace ruda::test {
namespace {

const prng::State start{.seed = 77, .offset = 0xffff'fffd};
constexpr Real infinity = std::numeric_limits<Real>::infinity();

/// The 32-bit draw below `bound` that belongs to element `i`, counted from the block at `offset`.
usize draw_below(u64 offset, usize i, u64 bound) {
  for (u64 subsequence = 0;; --subsequence) {
    const u64 product = prng::random_block(start.seed, offset + i / 4, subsequence)[i % 4] * bound;
    if (static_cast<u32>(product) >= (u64{1} << 32) % bound) return product >> 32;
  }
}

Reals reference_permutations(usize rows, usize length, u32 key_bits) {
  const u64 tie_offset = start.offset + (rows * length + 3) / 4;
  Reals all;
  for (usize first = 0; first < rows * length; first += length) {
    std::vector<std::pair<u64, usize>> row;
    for (usize i = first; i < first + length; ++i)
      row.emplace_back(prng::random_block(start.seed, start.offset + i / 4)[i % 4] % (u64{1} << key_bits), i - first);
    std::sort(row.data(), row.data() + length);
    for (usize i = 1, run = 0; i < length; ++i) {
      if (row[i].first != row[run].first) run = i;
      std::swap(row[i], row[run + draw_below(tie_offset, first + i, i - run + 1)]);
    }
    for (const auto& entry : row) all.push_back(entry.second);
  }
  return all;
}

TEST_CASE("a permutation sorts random keys and shuffles their ties", "[random][choices]") {
  const ComputeClient client = each_device();
  const auto check = [&](DType dtype, usize rows, usize length, u32 key_bits, Placing placing) {
    CAPTURE(rows, length);
    const Placed out(client, dtype, {rows, length}, Reals(rows * length, 1), placing);
    CHECK(prng::permutation(client, start, out.tensor).offset == start.offset + (rows * length + 3) / 4 * 2);
    CHECK(out.difference(reference_permutations(rows, length, key_bits)) == no_difference);
  };
  library::with_checks([&] {
    check(DType::i64, 3, 0, 0, Placing::aligned);
    check(DType::i64, 5, 1, 0, Placing::aligned);
    check(DType::i64, 900, 2, 8, Placing::aligned);
    check(DType::i64, 3, 256, 8, Placing::spread);
    check(DType::u32, 1, 9001, 16, Placing::aligned);
  });
  if (client.device().is_gpu()) check(DType::i64, 2, 300'001, 24, Placing::aligned);
}

TEST_CASE("permutations pass statistical tests", "[random][choices]") {
  const ComputeClient client = each_device();
  const DeviceTensor fours = client.empty_tensor({12'000, 4}, DType::i64);
  const prng::State next = prng::permutation(client, {.seed = 2}, fours);
  const std::vector<i64> orders = client.read<i64>(fours);
  std::map<i64, f64> seen;
  for (usize i = 0; i < orders.size(); i += 4) ++seen[orders[i] * 16 + orders[i + 1] * 4 + orders[i + 2]];
  std::vector<f64> counts;
  for (const auto& entry : seen) counts.push_back(entry.second);
  CHECK(counts.size() == 24);
  CHECK(chi_square_score(counts) < score_limit);

  // A row of n rises (n - 1) / 2 times, with a variance of (n + 1) / 12. Ties that were left in order would add to
  // that.
  const DeviceTensor rows = client.empty_tensor({100, 256}, DType::i64);
  prng::permutation(client, next, rows);
  const std::vector<i64> x = client.read<i64>(rows);
  f64 rises = 0;
  for (usize i = 1; i < x.size(); ++i) rises += i % 256 != 0 && x[i] > x[i - 1] ? 1 : 0;
  CHECK(std::abs(rises - 100 * 255 / 2.0) < score_limit * std::sqrt(100 * 257 / 12.0));
}

TEST_CASE("categories are as likely as their weights", "[random][choices]") {
  const ComputeClient client = each_device();
  constexpr usize draws = 20'001;
  const auto check = [&](DType dtype, const Shape& shape, const Reals& values, bool logits) {
    CAPTURE(name_of(dtype), to_string(shape), logits);
    const Placed weights(client, dtype, shape, values, Placing::spread);
    const usize count = shape[-1];
    const DeviceTensor out = client.empty_tensor({values.size() / count, draws}, DType::i32);
    library::with_checks([&] {
      const prng::State next = prng::categorical(client, start, out, weights.tensor, {logits});
      CHECK(next.offset == start.offset + (out.element_count() + 1) / 2);
    });
    const std::vector<i32> drawn = client.read<i32>(out);
    for (usize row = 0; row < out.shape()[0]; ++row) {
      std::vector<f64> counts(count);
      for (const i32 index : std::span(drawn).subspan(row * draws, draws)) ++counts.at(index);
      const std::span given = std::span(values).subspan(row * count, count);
      const auto weight = [&](Real x) { return logits ? std::exp(x) : x; };
      Real total = 0;
      for (const Real x : given) total += weight(x);
      std::vector<f64> chances;
      for (const Real x : given) chances.push_back(static_cast<f64>(weight(x) / total));
      CHECK(chi_square_score(counts, chances) < score_limit);
    }
  };
  // The sum of the second row overflows, and the third is subnormal.
  check(DType::f32, {3, 4}, {0, 1, 2, 5, 0x1p127, 0x1p127, 0x1p126, 0, 0x1p-140, 0, 0x1p-141, 0x1p-140}, false);
  check(DType::bf16, {2, 4}, {-infinity, 0, 1, -2, 1000, 1004, -infinity, 1000}, true);
  Reals many(3001);
  for (usize i = 0; i < many.size(); ++i) many[i] = i % 3;
  check(DType::f64, {many.size()}, many, false);
}

TEST_CASE("choices are the same on every device, and follow a base", "[random][choices]") {
  const auto choose = [](const ComputeClient& client, const prng::State& state) {
    const DeviceTensor out = client.empty_tensor({2, 200}, DType::i64);
    const DeviceTensor logits = client.empty_tensor({50}, DType::f32);
    const prng::State next = prng::permutation(client, prng::normal(client, state, logits), out.select(0, 0));
    prng::categorical(client, next, out.select(0, 1), logits, {.logits = true});
    return client.read<i64>(out);
  };
  const ComputeClient client = each_device();
  const DeviceTensor base = client.upload(std::vector<u64>{start.seed - 5, start.offset - 9}, {2});
  CHECK(choose(client, {5, 9, base}) == choose(ComputeClient::open("cpu"), start));
}

TEST_CASE("choices refuse bad input", "[random][choices]") {
  const ComputeClient client = each_device();
  const DeviceTensor out = client.empty_tensor({5}, DType::i64);
  const DeviceTensor bytes = client.empty_tensor({5}, DType::u8);
  const auto floats = [&](const Shape& shape) { return client.empty_tensor(shape, DType::f32); };
  CHECK_FAILS(prng::permutation(client, {}, bytes), ArgumentError, "permutation:", "u8[5]");
  CHECK_FAILS(prng::permutation(client, {}, floats({5})), ArgumentError, "permutation:", "f32[5]");
  CHECK_FAILS(prng::permutation(client, {}, out.select(0, 0)), ArgumentError, "permutation:", "an axis");
  CHECK_FAILS(prng::permutation(client, {}, out.expand({2, 5})), ArgumentError, "permutation:", "share an address");
  CHECK_FAILS(prng::categorical(client, {}, out, bytes), ArgumentError, "categorical:", "u8[5]");
  CHECK_FAILS(prng::categorical(client, {}, out, floats({2, 3})), ArgumentError, "categorical:", "f32[2, 3]", "i64[5]");
  CHECK_FAILS(prng::categorical(client, {}, out, floats({0})), ArgumentError, "categorical:", "nothing to choose");
  CHECK_FAILS(prng::categorical(client, {}, bytes, floats({300})), ArgumentError, "categorical:", "u8[5]", "300");

  const auto check = [&](const std::vector<f32>& weights, bool logits, const std::string& message) {
    prng::categorical(client, {}, out, client.upload(weights, {2}), {logits});
    CHECK_FAILS(client.sync(), AssertionError, "categorical:", message);
    CHECK(std::ranges::max(client.read<i64>(out)) < 2);
  };
  check({1, -2}, false, "weight 1 of a row is -2");
  check({NAN, 1}, false, "weight 0 of a row is nan");
  check({1, INFINITY}, false, "weight 1 of a row is inf");
  check({0, 0}, false, "all the weights");
  check({1, NAN}, true, "logit 1 of a row is nan");
  check({-INFINITY, -INFINITY}, true, "all the logits");
}

}  // namespace
}  // namespace ruda::test
