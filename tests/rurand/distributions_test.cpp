#include <ruda/rurand/rurand.hpp>

#include "rublas/placed.hpp"
#include "rurand/statistics.hpp"

namespace ruda::test {
namespace {

using prng::Block;

/// Its offset carries into the counter's second word after a few blocks.
const prng::State start{.seed = 0x0123'4567'89ab'cdef, .offset = 0xffff'fffd};

u64 word_at(usize i, bool is_wide, u64 subsequence = 0) {
  const Block block = prng::random_block(start.seed, start.offset + i / (is_wide ? 2 : 4), subsequence);
  return is_wide ? std::bit_cast<std::array<u64, 2>>(block)[i % 2] : block[i % 4];
}

Real uniform_at(usize i, bool is_wide) {
  return std::ldexp(static_cast<Real>(word_at(i, is_wide) >> (is_wide ? 11 : 8)), is_wide ? -53 : -24);
}

Real normal_of(u64 radial, u64 angular, bool is_wide, bool is_sine) {
  const int bits = is_wide ? 64 : 32;
  const DType dtype = is_wide ? DType::f64 : DType::f32;
  const Real chance = stored(dtype, std::ldexp(stored(dtype, radial).real() + 0.5L, -bits)).real();
  const Real angle = 2 * std::numbers::pi_v<Real> * std::ldexp(static_cast<Real>(angular), -bits);
  return std::sqrt(-2 * std::log(chance)) * (is_sine ? std::sin(angle) : std::cos(angle));
}

Reals tabulate(usize count, const std::function<Real(usize)>& element) {
  Reals values(count);
  for (usize i = 0; i < count; ++i) values[i] = element(i);
  return values;
}

Placed blank(const ComputeClient& client, DType dtype, const Shape& shape, Placing placing = Placing::aligned) {
  return {client, dtype, shape, Reals(shape.element_count(), 1), placing};
}

TEST_CASE("Philox gives the published answers, on the host and in a kernel", "[random]") {
  const ComputeClient client = each_device();
  const std::vector<u64> inputs{
      0, 0, 0, ~u64{0}, ~u64{0}, ~u64{0}, 0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e};
  const std::vector<Block> answers{{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
                                   {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
                                   {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}};
  static_assert(prng::random_block(0, 0)[0] == 0x6627e8d5);
  for (usize i = 0; i < 3; ++i)
    CHECK(prng::random_block(inputs[3 * i], inputs[3 * i + 1], inputs[3 * i + 2]) == answers[i]);

  const Buffer<Block> blocks = client.empty<Block>(3);
  Kernel{"philox", [](const Array<u64>& in, Array<Block>& out) {
    out[UNIT_POS] = prng::random_block(in[3 * UNIT_POS], in[3 * UNIT_POS + 1], in[3 * UNIT_POS + 2]);
  }}.launch(client, {.units = 3}, client.upload(inputs), blocks);
  CHECK(client.read(blocks) == answers);
}

TEST_CASE("the extreme words give finite numbers in range", "[random]") {
  const ComputeClient client = each_device();
  const std::vector<Block> blocks{{0, 0, 0, 1U << 31}, {~0U, ~0U, ~0U, ~0U}};
  const Buffer<f64> out = client.empty<f64>(12);
  Kernel{"extremes", [](const Array<Block>& in, Array<f64>& results) {
    const Val<Block> bits = in[UNIT_POS];
    results.store(
        6 * UNIT_POS,
        Val<Vector<f64, 6>>{cast<f64>(prng::to_uniform<f32>(bits)[0]), prng::to_uniform<f64>(bits)[0],
                            cast<f64>(prng::to_normal<f32>(bits)[0]), prng::to_normal<f64>(bits)[0],
                            cast<f64>(prng::to_bernoulli(bits, 0)[0]), cast<f64>(prng::to_bernoulli(bits, 1)[0])});
  }}.launch(client, {.units = 2}, client.upload(blocks), out);
  const std::vector<f64> got = client.read(out);
  const Reals expected{
      0, 0, std::sqrt(66 * std::log(2)), -std::sqrt(130 * std::log(2)), 0, 1, 1 - 0x1p-24, 1 - 0x1p-53, 0, 0, 0, 1};
  CHECK(first_difference(DType::f64, {got.begin(), got.end()}, expected, {0, 0, 1e-6, 1e-14, 0, 0, 0, 0, 0, 0, 0, 0}) ==
        no_difference);
}

TEST_CASE("the stream is the same for any shape and strides", "[random]") {
  const ComputeClient client = each_device();
  const auto check = [&](DType dtype, const Shape& shape, Placing placing) {
    CAPTURE(name_of(dtype), to_string(shape), placing);
    const bool is_wide = dtype == DType::u64;
    const Placed out = blank(client, dtype, shape, placing);
    const prng::State next = prng::bits(client, start, out.tensor);
    CHECK(out.difference(tabulate(out.values.size(), [&](usize i) { return word_at(i, is_wide); })) == no_difference);
    CHECK(next.seed == start.seed);
    CHECK(next.offset == start.offset + (out.values.size() * size_of(dtype) + 15) / 16);
  };
  unchecked_and_checked([&] {
    for (const usize length : {0, 1, 7, 4096, 8195}) check(DType::u32, {length}, Placing::aligned);
    check(DType::u32, {4099}, Placing::offset);
    check(DType::u64, {2049}, Placing::reversed);
  });
  library::with_checks([&] {
    check(DType::u32, {}, Placing::aligned);
    check(DType::u32, {3, 0, 5}, Placing::aligned);
    check(DType::u32, {7, 1, 5, 33}, Placing::spread);
    check(DType::u32, {7, 5, 33}, Placing::column_major);
  });
}

TEST_CASE("uniform and normal numbers follow their formulas", "[random]") {
  const ComputeClient client = each_device();
  constexpr usize count = 4103;
  for (const DType dtype : {DType::bf16, DType::f32, DType::f64}) {
    CAPTURE(name_of(dtype));
    const bool is_wide = dtype == DType::f64;
    const Placed out = blank(client, dtype, {count});
    library::with_checks([&] { prng::uniform(client, start, out.tensor, -2, 3); });
    const auto uniform = [&](usize i) {
      const Real x = stored(is_wide ? dtype : DType::f32, 5 * uniform_at(i, is_wide) - 2).real();
      return stored(dtype, x).real() == 3 ? -2 : x;
    };
    CHECK(out.difference(tabulate(count, uniform)) == no_difference);

    library::with_checks([&] { prng::normal(client, start, out.tensor, 1, 0.5); });
    const auto normal = [&](usize i) {
      return 1 + normal_of(word_at(i & ~usize{1}, is_wide), word_at(i | 1, is_wide), is_wide, i % 2 == 1) / 2;
    };
    CHECK(out.difference(tabulate(count, normal), Reals(count, 8 * sum_roundoff(dtype))) == no_difference);
  }
  const DeviceTensor halves = client.empty_tensor({count}, DType::f16);
  prng::uniform(client, start, halves, 1, 1 + 0x1p-9);
  const Reals coarse = read_reals(client, halves);
  CHECK(std::set(coarse.begin(), coarse.end()) == std::set<Real>{1, 1 + 0x1p-10});
}

TEST_CASE("normal numbers have the same bits on every device", "[random]") {
  const std::optional<ComputeClient> gpu = gpu_or_skip();
  if (!gpu) return;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto bytes_on = [&](const ComputeClient& client) {
      const DeviceTensor out = client.empty_tensor({1 << 20}, dtype);
      prng::normal(client, start, out, 0.1, 3);
      return client.read(Buffer<u8>(out.storage()));
    };
    CHECK((bytes_on(*gpu) == bytes_on(ComputeClient::open("cpu"))));
  }
}

TEST_CASE("Bernoulli's flags compare uniform numbers with their probabilities", "[random]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  library::with_checks([&] {
    const DeviceTensor flags = client.empty_tensor({4101}, DType::boolean);
    for (const f64 probability : {0.0, 0.3, 1.0}) {
      prng::bernoulli(client, start, flags, probability);
      const std::vector<bool> got = client.read<bool>(flags);
      CHECK(Reals(got.begin(), got.end()) ==
            tabulate(got.size(), [&](usize i) { return uniform_at(i, false) < probability; }));
    }

    Reals chances = random_reals(DType::f32, 45, random);
    for (Real& chance : chances) chance = std::abs(chance);
    chances[0] = 0;
    chances[1] = 1;
    const Placed row(client, DType::f32, {45}, chances, Placing::spread);
    const Placed out = blank(client, DType::i8, {30, 45});
    const auto expected = [&](usize i) { return uniform_at(i, false) < chances[i % 45]; };
    prng::bernoulli(client, start, out.tensor, row.tensor);
    CHECK(out.difference(tabulate(30 * 45, expected)) == no_difference);
    prng::bernoulli(client, start, row.tensor, row.tensor);
    CHECK(row.difference(tabulate(45, expected)) == no_difference);
  });
}

TEST_CASE("integers are drawn again where they would be biased", "[random]") {
  const ComputeClient client = each_device();
  __extension__ using Product = unsigned __int128;
  const auto check = [&](DType dtype, auto low, auto high) {
    CAPTURE(name_of(dtype), low, high);
    const auto count = static_cast<Product>(Wide{high} - low);
    const int bits = count >> 32 != 0 ? 64 : 32;
    const Placed out = blank(client, dtype, {4099});
    library::with_checks([&] { prng::integers(client, start, out.tensor, low, high); });
    const auto expected = [&](usize i) {
      for (u64 subsequence = 0;; --subsequence) {
        const Product product = word_at(i, bits == 64, subsequence) * count;
        const Product period = Product{1} << bits;
        if (product % period >= period % count) return static_cast<Real>(low + static_cast<Wide>(product >> bits));
      }
    };
    CHECK(out.difference(tabulate(4099, expected)) == no_difference);
  };
  check(DType::i8, -128, 128);
  check(DType::i8, -7, -6);
  check(DType::i64, -5, i64{3} << 30);
  check(DType::i64, 0, i64{1} << 32);
  check(DType::i64, std::numeric_limits<i64>::min(), i64{1});
  check(DType::i64, 5, u64{1} << 63);
}

TEST_CASE("the distributions pass statistical tests", "[random]") {
  const ComputeClient client = each_device();
  const usize count = client.device().is_gpu() ? 1 << 22 : 1 << 17;
  const DeviceTensor out = client.empty_tensor({count}, DType::f32);
  // Neighbours, which share a block and for `normal` a radius, fall evenly on the cells of a square.
  const auto check_evenness = [&](const std::function<f64(f64)>& to_chance) {
    const std::vector<f32> x = client.read<f32>(out);
    std::vector<f64> singles(1024);
    std::vector<f64> pairs(1024);
    for (usize i = 0, before = 0; i < count; ++i) {
      const auto bin = static_cast<usize>(to_chance(x[i]) * 1024);
      ++singles.at(bin);
      if (i % 2 == 1) ++pairs[before / 32 * 32 + bin / 32];
      before = bin;
    }
    CHECK(chi_square_score(singles) < score_limit);
    CHECK(chi_square_score(pairs) < score_limit);
  };
  prng::State state = prng::uniform(client, {.seed = 1}, out);
  check_evenness([](f64 x) { return x; });
  state = prng::normal(client, state, out);
  check_evenness([](f64 x) { return std::erfc(-x / std::numbers::sqrt2) / 2; });

  // Without the second draws, multiples of 3 would be twice as likely as the rest.
  const DeviceTensor integers = client.empty_tensor({count}, DType::u32);
  prng::integers(client, state, integers, 0, 3U << 30);
  std::vector<f64> remainders(3);
  for (const u32 x : client.read<u32>(integers)) ++remainders[x % 3];
  CHECK(chi_square_score(remainders) < score_limit);
}

TEST_CASE("a graph with a base draws fresh numbers at each replay", "[random]") {
  const ComputeClient client = each_device();
  const DeviceTensor base = client.upload(std::vector<u64>{start.seed - 5, start.offset}, {2});
  const DeviceTensor out = client.empty_tensor({2, 12}, DType::u32);
  const Graph graph = client.capture([&] {
    prng::State state{.seed = 5, .base = base};
    for (const int row : {0, 1}) state = prng::bits(client, state, out.select(0, row));
    CHECK(prng::advance(client, state).offset == 0);
  });
  for (const usize replay : {0, 1, 2}) {
    graph.replay();
    CHECK(read_reals(client, out) == tabulate(24, [&](usize i) { return word_at(24 * replay + i, false); }));
  }
}

TEST_CASE("the distributions refuse bad input", "[random]") {
  const ComputeClient client = each_device();
  const Placed floats = blank(client, DType::f32, {4});
  const DeviceTensor& out = floats.tensor;
  const DeviceTensor bytes = client.empty_tensor({4}, DType::u8);
  const DeviceTensor words = client.empty_tensor({2}, DType::u64);
  CHECK_FAILS(prng::bits(client, {}, bytes), ArgumentError, "bits:", "u8[4]");
  CHECK_FAILS(prng::bits(client, {.base = words}, words), ArgumentError, "bits:", "overlaps the base");
  CHECK_FAILS(prng::uniform(client, {}, bytes), ArgumentError, "uniform:", "u8[4]");
  CHECK_FAILS(prng::uniform(client, {}, out, 2, 1), ArgumentError, "uniform:", "low, 2", "high, 1");
  CHECK_FAILS(prng::uniform(client, {}, out, -3e38, 3e38), ArgumentError, "uniform:", "not finite in f32");
  CHECK_FAILS(prng::uniform(client, {}, out, NAN, 1), ArgumentError, "uniform:", "nan");
  CHECK_FAILS(prng::uniform(client, {}, out.expand({2, 4})), ArgumentError, "uniform:", "share an address");
  CHECK_FAILS(prng::normal(client, {}, out, 0, -1), ArgumentError, "normal:", "-1", "negative");
  CHECK_FAILS(prng::normal(client, {}, out, 0, NAN), ArgumentError, "normal:", "finite");
  CHECK_FAILS(prng::normal(client, {.base = bytes}, out), ArgumentError, "normal:", "u8[4]", "u64[2]");
  for (const f64 probability : {-0.1, 1.5, std::nan("")})
    CHECK_FAILS(prng::bernoulli(client, {}, out, probability), ArgumentError, "bernoulli:", "from 0 to 1");
  CHECK_FAILS(prng::bernoulli(client, {}, words, out), ArgumentError, "bernoulli:", "f32[4]", "u64[2]");
  CHECK_FAILS(prng::bernoulli(client, {}, out, out.flip(0)), ArgumentError, "bernoulli:", "overlaps");
  CHECK_FAILS(prng::integers(client, {}, out, 0, 5), ArgumentError, "integers:", "f32[4]");
  CHECK_FAILS(prng::integers(client, {}, bytes, 3, -3), ArgumentError, "integers:", "low, 3", "high, -3");
  CHECK_FAILS(prng::integers(client, {}, bytes, 0, 257), ArgumentError, "integers:", "u8[4]", "0 to 256");
  CHECK_FAILS(prng::integers(client, {}, words, -1, 5), ArgumentError, "integers:", "-1 to 4");
  CHECK_FAILS(prng::advance(client, {}), ArgumentError, "advance:", "no base");
  CHECK(floats.difference(floats.values) == no_difference);

  prng::bernoulli(client, {}, out, client.upload(std::vector<f32>{0, 1, 1.5, 0}, {4}));
  CHECK_FAILS(client.sync(), AssertionError, "bernoulli: probability 2 is 1.5");
}

TEST_CASE("the stream reaches past 2^32 elements", "[.large][random_large]") {
  const ComputeClient client = each_device();
  constexpr usize length = (usize{1} << 32) + 4101;
  const DeviceTensor out = client.empty_tensor({length}, DType::u8);
  CHECK(prng::integers(client, start, out, 0, 256).offset == start.offset + (length + 3) / 4);
  const std::vector<u8> last = client.read<u8>(out.slice(0, length - 5000, length));
  CHECK(Reals(last.begin(), last.end()) ==
        tabulate(5000, [&](usize i) { return word_at(length - 5000 + i, false) >> 24; }));
}

}  // namespace
}  // namespace ruda::test
