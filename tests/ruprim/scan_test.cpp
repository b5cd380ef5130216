// Scans and segmented reductions, against loops on the host.
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/select.hpp>

#include "rublas/placed.hpp"
#include "ruprim/affine.hpp"

namespace ruda::test {
namespace {

using prim::Operator;

enum class Form : u8 { inclusive, exclusive, totals };

/// One call, on values in row-major order.
struct Case {
  Shape shape;
  int axis = -1;
  Form form = Form::inclusive;
  bool reverse = false;
  std::vector<i64> offsets{};

  usize length() const { return shape[axis]; }
  usize inner() const { return static_cast<usize>(shape.contiguous_strides()[axis]); }

  Shape out_shape() const {
    std::vector<usize> extents(shape.begin(), shape.end());
    if (form == Form::totals) *((axis < 0 ? extents.end() : extents.begin()) + axis) = offsets.size() - 1;
    return Shape(extents);
  }

  template <class T, class F>
  std::vector<T> expected(const std::vector<T>& x, const T& identity, const F& combine) const {
    const std::vector<i64> bounds = offsets.empty() ? std::vector<i64>{0, static_cast<i64>(length())} : offsets;
    const usize step = inner();
    const usize size = length();
    std::vector<T> out(out_shape().element_count(), identity);
    for (usize line = 0; line < x.size() / std::max<usize>(size, 1); ++line) {
      for (usize segment = 0; segment + 1 < bounds.size(); ++segment) {
        T running = identity;
        for (i64 i = bounds[segment]; i < bounds[segment + 1]; ++i) {
          const auto position = static_cast<usize>(reverse ? bounds[segment] + bounds[segment + 1] - 1 - i : i);
          const usize at = (line / step * size + position) * step + line % step;
          if (form == Form::exclusive) out[at] = running;
          running = combine(running, x[at]);
          if (form == Form::inclusive) out[at] = running;
        }
        if (form == Form::totals) out[(line / step * (bounds.size() - 1) + segment) * step + line % step] = running;
      }
    }
    return out;
  }

  void run(const ComputeClient& client, const ItemTensor& x, const ItemTensor& out, const Operator& op) const {
    prim::ScanOptions options{.axis = axis, .reverse = reverse};
    if (!offsets.empty()) options.segments = client.upload(offsets, {offsets.size()});
    if (form == Form::totals) return prim::segmented_reduce_into(client, x, *options.segments, out, op, axis);
    (form == Form::inclusive ? prim::inclusive_scan_into : prim::exclusive_scan_into)(client, x, out, op, options);
  }
};

std::ostream& operator<<(std::ostream& stream, const Case& c) {
  return stream << to_string(c.shape) << ", axis " << c.axis << ", form " << static_cast<int>(c.form) << ", reverse "
                << c.reverse << ", " << c.offsets.size() << " offsets";
}

void check_affine(const ComputeClient& client, const Case& c) {
  static const Operator composition(compose_traced, Affine{1, 0});
  CAPTURE(c);
  const std::vector<Affine> x = random_affines(c.shape.element_count());
  const Buffer<Affine> out = client.zeros<Affine>(c.out_shape().element_count());
  library::with_checks([&] { c.run(client, {client.upload(x), c.shape}, {out, c.out_shape()}, composition); });
  CHECK(first_mismatch(client.read(out), c.expected(x, Affine{1, 0}, compose)) == no_mismatch);
}

/// Many empty and short segments, and some that span tiles.
std::vector<i64> random_offsets(i64 length, i64 longest) {
  std::mt19937 random(3);
  std::vector<i64> offsets{0, 0, 0};
  while (offsets.back() < length) {
    const i64 size = static_cast<i64>(random()) % (random() % 40 == 0 ? longest : 4);
    // Some end exactly with a tile.
    const i64 end = size > longest / 2 ? (offsets.back() + size) / 512 * 512 : offsets.back() + size;
    offsets.push_back(std::clamp(end, offsets.back(), length));
  }
  offsets.push_back(length);
  return offsets;
}

usize scaled(const ComputeClient& client, usize size) { return client.device().is_gpu() ? 16 * size : size; }

TEST_CASE("a vector is scanned with any operator, at any length", "[prim][scan]") {
  const ComputeClient client = each_device();
  for (const usize length : {usize{0}, usize{1}, usize{33}, scaled(client, 1536), scaled(client, 768 * 34) + 1}) {
    check_affine(client, {{length}});
    check_affine(client, {{length}, 0, Form::exclusive});
  }
  check_affine(client, {{scaled(client, 3001)}, 0, Form::inclusive, true});
}

TEST_CASE("a prefix passes through every level of the tree", "[prim][scan]") {
  const ComputeClient client = each_device();
  // Tiles of one plane make it take all the levels in turn.
  const std::vector<Affine> x = random_affines(scaled(client, 32 * 2100));
  const Buffer<Affine> got =
      prim::inclusive_scan(client, client.upload(x), compose_traced, {.tiling = {.units = 32, .items = 1}});
  CHECK(first_mismatch(client.read(got), Case{{x.size()}}.expected(x, Affine{1, 0}, compose)) == no_mismatch);
}

TEST_CASE("items of a large and odd size are scanned", "[prim][scan]") {
  using Wide = Vector<u32, 9>;
  const ComputeClient client = each_device();
  std::vector<u32> words(9 * 1000);
  std::iota(words.begin(), words.end(), 0);
  const Buffer<Wide> x = client.upload(words).as<Wide>();
  const Buffer<Wide> sums =
      prim::inclusive_scan(client, x, [](const Val<Wide>& a, const Val<Wide>& b) { return a + b; });
  CHECK(first_mismatch(client.read(sums.as<u32>()), Case{{1000, 9}, 0}.expected(words, 0U, std::plus{})) ==
        no_mismatch);
}

TEST_CASE("any axis is scanned", "[prim][scan]") {
  const ComputeClient client = each_device();
  const usize tall = scaled(client, 1100);
  for (const Case& c : std::vector<Case>{{{tall, 1}},
                                         {{tall, 7}},
                                         {{3, tall * 2}},
                                         {{5, 1024}},
                                         {{40, 30}, 1, Form::exclusive, true},
                                         {{tall * 3, 3}, 0},
                                         {{tall, 33}, 0},
                                         {{3, 100, 33}, 1, Form::exclusive},
                                         {{3, 23, 50}, 1},
                                         {{23, 3, 50}, 0, Form::exclusive, true},
                                         {{3, 0, 2}, 1}})
    check_affine(client, c);
}

TEST_CASE("segments are scanned and reduced, however uneven", "[prim][scan]") {
  const ComputeClient client = each_device();
  const usize length = scaled(client, 20'000);
  const std::vector<i64> offsets = random_offsets(static_cast<i64>(length), static_cast<i64>(scaled(client, 2000)));
  const std::vector<i64> short_ones = random_offsets(1500, 200);
  for (const Case& c : std::vector<Case>{{{length}, 0, Form::inclusive, false, offsets},
                                         {{length}, 0, Form::exclusive, true, offsets},
                                         {{length}, 0, Form::totals, false, offsets},
                                         {{length}, 0, Form::totals, false, {0, static_cast<i64>(length)}},
                                         {{0}, 0, Form::totals, false, {0, 0, 0}},
                                         {{0}, 0, Form::totals, false, {0}},
                                         {{0}, 0, Form::totals, false, std::vector<i64>(3000)},
                                         {{1500, 2}, 0, Form::totals, false, {0, 1, 1, 1200, 1500}},
                                         {{1500, 5}, 0, Form::totals, false, short_ones},
                                         {{2, 1500, 3}, 1, Form::totals, false, short_ones},
                                         {{3, 1500}, 1, Form::exclusive, false, short_ones}})
    check_affine(client, c);
}

TEST_CASE("a scan takes any strides, and any overlap", "[prim][scan]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  for (const Case& c : std::vector<Case>{{{1500}}, {{3, 400}}, {{30, 2, 9}, 0}}) {
    for (usize i = 0; i < placings.size(); ++i) {
      CAPTURE(c, i);
      const Placed x(client, DType::i32, c.shape, random, placings.at(i));
      const Placed out(client, DType::i32, c.shape, random, placings.at(i * 2 % placings.size()));
      const Reals expected = c.expected(x.values, Real{0}, std::plus{});
      c.run(client, x.tensor, out.tensor, Operator::sum);
      CHECK(out.difference(expected) == no_difference);
      if (i % 2 != 0) continue;
      c.run(client, x.tensor, x.tensor, Operator::sum);
      CHECK(x.difference(expected) == no_difference);
    }
  }
  const DeviceTensor both = client.upload(std::vector<i32>(3000, 1), {3000});
  prim::inclusive_scan_into(client, both.slice(0, 0, 2000), both.slice(0, 1000, 3000));
  CHECK(client.read<i32>(both.slice(0, 2998, 3000)) == std::vector{1999, 2000});
  prim::inclusive_scan_into(client, both.slice(0, 0, 1).expand({2000}), both.slice(0, 1000, 3000));
  CHECK(client.read<i32>(both.slice(0, 2998, 3000)) == std::vector{1999, 2000});
}

TEST_CASE("the usual operators have NumPy's types and meanings", "[prim][scan]") {
  const ComputeClient client = each_device();
  const auto check = [&](DType dtype, const Reals& values, Operator::Kind kind, DType result, const Reals& expected) {
    CAPTURE(name_of(dtype), kind);
    const DeviceTensor got = prim::exclusive_scan(client, Placed(client, dtype, {values.size()}, values).tensor, kind,
                                                  {.tiling = {.items = 2}});
    CHECK(got.dtype() == result);
    CHECK(first_difference(result, read_reals(client, got), expected, Reals(values.size(), 1e-4)) == no_difference);
  };
  using enum DType;
  constexpr Real inf = std::numeric_limits<Real>::infinity();
  check(u8, {200, 100, 0}, Operator::sum, u64, {0, 200, 300});
  check(boolean, {1, 0, 1, 1}, Operator::sum, i64, {0, 1, 1, 2});
  check(boolean, {1, 0, 1, 1}, Operator::min, boolean, {1, 1, 0, 0});
  check(i16, {-300, 300, 2}, Operator::product, i64, {1, -300, -90000});
  check(i64, {5, -7, 3}, Operator::min, i64, {0x1p63L - 1, 5, -7});
  check(u32, {6, 3, 0}, Operator::bit_and, u32, {0xffff'ffff, 6, 2});
  check(i8, {6, 3, 0}, Operator::bit_xor, i8, {0, 6, 5});
  check(f16, {1, 3, 2, not_a_number, 9, 0}, Operator::max, f16, {-inf, 1, 3, 3, not_a_number, not_a_number});
  check(f64, {2, not_a_number, 1, 0}, Operator::min, f64, {inf, 2, not_a_number, not_a_number});
  check(f32, {-inf, 100, 100, inf, inf, not_a_number, 0}, Operator::logsumexp, f32,
        {-inf, -inf, 100, 100 + std::log(2.0L), inf, inf, not_a_number});

  const Buffer<ruda::complex64> turns = client.upload(std::vector<ruda::complex64>(3, {0, 2}));
  CHECK(client.read(prim::inclusive_scan(client, turns, Operator::product)) ==
        std::vector<ruda::complex64>{{0, 2}, {-4, 0}, {0, -8}});
}

TEST_CASE("a long float sum is accurate, and the same every time", "[prim][scan]") {
  const ComputeClient client = each_device();
  const usize length = scaled(client, scaled(client, 40'000));
  const DeviceTensor tenths = prim::full(client, {length}, 0.1, DType::f32);
  const std::vector<f32> sums = client.read<f32>(prim::inclusive_scan(client, tenths));
  f64 worst = 0;
  for (usize i = 0; i < length; ++i)
    worst = std::max(worst, std::abs(sums[i] / (f64{0.1F} * static_cast<f64>(i + 1)) - 1));
  CHECK(worst < 1e-6);
  for (int again = 0; again < 3; ++again)
    CHECK(first_mismatch(client.read<f32>(prim::inclusive_scan(client, tenths)), sums) == no_mismatch);

  // In bf16 itself, the sum would stop at 256.
  const DeviceTensor ones = prim::inclusive_scan(client, prim::full(client, {4096}, 1, DType::bf16));
  CHECK(read_reals(client, ones).back() == 4096);
}

TEST_CASE("a scan refuses what it cannot do", "[prim][scan]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.upload(std::vector<i32>(6, 1), {6});
  const Buffer<Affine> structs = client.zeros<Affine>(6);
  CHECK_FAILS(prim::inclusive_scan(client, x, Operator::sum, {.axis = 1}), ArgumentError,
              "inclusive_scan: i32[6] has no axis 1");
  CHECK_FAILS(prim::exclusive_scan_into(client, x, x.reshape({2, 3})), ArgumentError,
              "exclusive_scan: out is i32[2, 3]", "[6]");
  CHECK_FAILS(prim::inclusive_scan_into(client, x, x.slice(0, 0, 1).expand({6})), ArgumentError, "share an address");
  CHECK_FAILS(prim::inclusive_scan(client, x, Operator::logsumexp), ArgumentError, "logsumexp cannot make i32 of i32");
  CHECK_FAILS(prim::inclusive_scan(client, structs), ArgumentError, "sum cannot make {u16, u32}");
  CHECK_FAILS(prim::inclusive_scan(client, x, compose_traced), ArgumentError, "cannot make {u16, u32} of i32");
  CHECK_FAILS(prim::exclusive_scan(client, structs, compose_traced), ArgumentError, "no identity");
  CHECK_FAILS(prim::exclusive_scan(client, structs, {compose_traced, 0}), ArgumentError, "its identity is i32");
  CHECK_FAILS(prim::inclusive_scan(client, x, [](const Val<i32>& a, const Val<i32>& b) { return a < b; }),
              ArgumentError, "(i32, i32) -> bool");
  CHECK_FAILS(prim::inclusive_scan(client, x, Operator::sum, {.tiling = {.units = 40}}), ArgumentError, "40 units");
  CHECK_FAILS(prim::segmented_reduce(client, x, x.reshape({2, 3})), ArgumentError,
              "segmented_reduce: the offsets are i32[2, 3]");

  // Few segments and many have different kernels.
  for (const usize empty : {usize{0}, usize{3000}}) {
    const auto reduce = [&](std::vector<i32> offsets) {
      offsets.insert(offsets.end(), empty, offsets.back());
      library::with_checks([&] { prim::segmented_reduce(client, x, client.upload(offsets, {offsets.size()})); });
      client.sync();
    };
    CHECK_FAILS(reduce({1, 6}), AssertionError, "segmented_reduce: the offsets start at 1");
    CHECK_FAILS(reduce({0, 1 << 30, 6}), AssertionError, "fall from 1073741824 to 6 at index 2");
    CHECK_FAILS(reduce({0, -5, 6}), AssertionError, "fall from 0 to -5");
    CHECK_FAILS(reduce({0, 2, 7}), AssertionError, "end at 7, but the axis has 6");
  }
}

TEST_CASE("a prefix sum over 2^32 + 1 elements reaches the last", "[.large][prim][scan][faults]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  constexpr usize length = (usize{1} << 32) + 1;
  const DeviceTensor ones = prim::full(*client, {length}, 1, DType::u8);
  const DeviceTensor sums = prim::inclusive_scan(*client, ones);
  const auto last_two = [&](const DeviceTensor& of) { return client->read<u64>(of.slice(0, length - 2, length)); };
  CHECK(last_two(sums) == std::vector{length - 1, length});

  // They are all right if each is one more than the one before.
  const DeviceTensor none = client->empty_tensor({0}, DType::u64);
  const auto rises = [](const Val<u64>& a, const Val<u64>& b) { return b == a + 1; };
  CHECK(client->read<i64>(prim::unique_consecutive_into(*client, sums, none, rises))[0] == 1);

  prim::exclusive_scan_into(*client, ones, sums.flip(0), Operator::sum, {.reverse = true});
  CHECK(last_two(sums) == std::vector{length - 2, length - 1});
  const DeviceTensor offsets = client->upload(std::vector<u64>{0, 1, length}, {3});
  CHECK(client->read<u64>(prim::segmented_reduce(*client, ones, offsets)) == std::vector<u64>{1, length - 1});
}

}  // namespace
}  // namespace ruda::test
