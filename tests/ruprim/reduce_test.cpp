#include <ruda/ruprim/reduce.hpp>

#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/math.hpp>
#include <ruda/ruprim/copy.hpp>

#include "ruprim/reference.hpp"

namespace ruda::test {
namespace {

using prim::Reduction;

struct Bounds {
  BOOST_HANA_DEFINE_STRUCT(Bounds, (f32, low), (f32, high), (u64, count));
};

Val<Bounds> widen(Val<Bounds> a, Val<Bounds> b) {
  return {min(a[&Bounds::low], b[&Bounds::low]), max(a[&Bounds::high], b[&Bounds::high]),
          a[&Bounds::count] + b[&Bounds::count]};
}

constexpr Bounds no_bounds{HUGE_VALF, -HUGE_VALF, 0};

/// The elements of each result, in row-major order.
std::vector<Reals> groups_of(const Reals& values, const Shape& shape, const std::vector<int>& axes) {
  std::vector<usize> kept(shape.begin(), shape.end());
  for (const int axis : axes) kept[axis] = 1;
  const Shape results(kept);
  std::vector<Reals> groups(results.element_count());
  for (usize i = 0; i < values.size(); ++i) {
    Point point = point_of(shape, i);
    for (const int axis : axes) point[axis] = 0;
    groups[index_of(results, point)].push_back(values[i]);
  }
  return groups;
}

Real reference(Reduction reduction, const Reals& x) {
  const Real total = std::accumulate(x.begin(), x.end(), Real{0});
  const auto count = static_cast<Real>(x.size());
  const auto first_nan = std::ranges::find_if(x, [](Real value) { return std::isnan(value); });
  const bool seeks_least = reduction == Reduction::min || reduction == Reduction::argmin;
  const auto best =
      first_nan != x.end() ? first_nan : (seeks_least ? std::ranges::min_element(x) : std::ranges::max_element(x));
  const auto add_square = [&](Real sum, Real value) { return sum + (value - total / count) * (value - total / count); };
  switch (reduction) {
    case Reduction::sum: return total;
    case Reduction::product: return std::accumulate(x.begin(), x.end(), Real{1}, std::multiplies{});
    case Reduction::mean: return total / count;
    case Reduction::variance: return std::accumulate(x.begin(), x.end(), Real{0}, add_square) / count;
    case Reduction::min:
    case Reduction::max: return *best;
    case Reduction::any: return std::ranges::count(x, 0) < std::ssize(x);
    case Reduction::all: return std::ranges::count(x, 0) == 0;
    default: return static_cast<Real>(best - x.begin());
  }
}

/// The elements have magnitudes of about one, or are integers.
void check_reduction(const ComputeClient& client, Reduction reduction, const Placed& x, const std::vector<int>& axes) {
  CAPTURE(static_cast<int>(reduction), to_string(x.tensor), to_string(x.tensor.strides()), axes);
  constexpr std::array ops{prim::sum, prim::product, prim::mean,   prim::variance, prim::min,
                           prim::max, prim::argmin,  prim::argmax, prim::any,      prim::all};
  const DeviceTensor got = ops.at(static_cast<usize>(reduction))(client, x.tensor, axes, {});
  Reals expected;
  Reals slack;
  for (const Reals& group : groups_of(x.values, x.tensor.shape(), axes)) {
    expected.push_back(reference(reduction, group));
    const Real terms = reduction <= Reduction::product ? static_cast<Real>(group.size()) : 8;
    const Real scale = reduction == Reduction::sum ? 1 : std::max<Real>(std::abs(expected.back()), 1);
    slack.push_back(reduction > Reduction::variance ? 0 : 2 * terms * scale * sum_roundoff(got.dtype()));
  }
  CHECK(got.rank() == x.tensor.rank() - axes.size());
  CHECK(first_difference(got.dtype(), read_reals(client, got), expected, slack) == no_difference);
}

TEST_CASE("reductions share any axes among units, groups and launches", "[prim][reduce]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  std::vector<std::pair<Shape, std::vector<int>>> cases{
      {{}, {}},           {{3}, {0}},           {{1027}, {0}},          {{20483}, {0}},
      {{301, 3}, {1}},    {{37, 100}, {1}},     {{3, 1001}, {1}},       {{2, 16500}, {1}},
      {{3, 1028}, {0}},   {{50, 36}, {0}},      {{2100, 16}, {0}},      {{9001, 3}, {0}},
      {{5, 70, 12}, {1}}, {{7, 5, 24}, {0, 2}}, {{4, 3, 5, 2}, {3, 1}}, {{6, 8}, {}}};
  if (client.device().is_gpu()) cases.insert(cases.end(), {{{700, 520}, {0}}, {{9000, 40}, {1}}, {{300001}, {0}}});
  for (const auto& [shape, axes] : cases) {
    // Few distinct values, so that the largest comes many times.
    const Placed x(client, DType::i32, shape, random);
    const auto check = [&, along = axes] {
      check_reduction(client, Reduction::sum, x, along);
      check_reduction(client, Reduction::argmax, x, along);
    };
    client.device().is_gpu() ? unchecked_and_checked(check) : library::with_checks(check);
  }
  for (const Placing placing : {Placing::offset, Placing::spread, Placing::reversed, Placing::column_major}) {
    const Placed x(client, DType::i32, {12, 3, 44}, random, placing);
    library::with_checks([&] {
      for (const std::vector<int>& axes : {std::vector{0}, {0, 1, 2}})
        check_reduction(client, Reduction::argmin, x, axes);
    });
  }
}

TEST_CASE("reductions agree with a loop on random shapes, axes and layouts", "[prim][reduce]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  for (int trial = 0; trial < (client.device().is_gpu() ? 20 : 10); ++trial) {
    Shape shape;
    std::vector<int> axes;
    for (int axis = 0, rank = 1 + static_cast<int>(random() % 4); axis < rank; ++axis) {
      const usize room = std::max<usize>(30'000 / shape.element_count() >> random() % 12, 3);
      shape.push_back((1 + random() % room) * (random() % 2 == 0 ? 1 : 4));
      if (random() % 2 == 0) axes.push_back(axis);
    }
    const Placed x(client, random() % 2 == 0 ? DType::i32 : DType::i16, shape, random,
                   placings.at(random() % placings.size()));
    library::with_checks(
        [&] { check_reduction(client, trial % 2 == 0 ? Reduction::sum : Reduction::argmax, x, axes); });
  }
}

TEST_CASE("each reduction has NumPy's result and type", "[prim][reduce]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  Placed floats(client, DType::f32, {8, 52}, random);
  Reals odd = floats.values;
  odd[5] = odd[40] = odd[52 + 51] = not_a_number;
  std::fill_n(&odd[2 * 52], 52, -HUGE_VALL);
  std::fill_n(&odd[3 * 52], 52, 0);
  odd[3 * 52 + 7] = -0.0L;
  odd[4 * 52 + 9] = odd[4 * 52 + 30] = HUGE_VALL;
  odd[5 * 52 + 1] = 0;
  const Placed special(client, DType::f32, {8, 52}, odd);
  for (int i = 0; i <= static_cast<int>(Reduction::all); ++i) {
    check_reduction(client, static_cast<Reduction>(i), special, {1});
    if (client.device().is_gpu()) check_reduction(client, static_cast<Reduction>(i), special, {0});
  }

  const std::vector<std::tuple<Reduction, DType, int>> cases{
      {Reduction::sum, DType::bf16, 0},     {Reduction::mean, DType::f16, 1},  {Reduction::sum, DType::u8, 1},
      {Reduction::variance, DType::i16, 0}, {Reduction::min, DType::u64, 1},   {Reduction::max, DType::i8, 0},
      {Reduction::argmin, DType::f64, 0},   {Reduction::argmax, DType::f16, 1}};
  for (const auto& [reduction, dtype, axis] : cases)
    check_reduction(client, reduction, Placed(client, dtype, {40, 48}, random), {axis});

  const auto type_of = [&](auto op, DType dtype) {
    DType result{};
    library::plan(client.device(), [&] { result = op(client, client.empty_tensor({2}, dtype), {}, {}).dtype(); });
    return result;
  };
  CHECK(type_of(prim::sum, DType::boolean) == DType::i64);
  CHECK(type_of(prim::product, DType::u8) == DType::u64);
  CHECK(type_of(prim::sum, DType::f16) == DType::f16);
  CHECK(type_of(prim::sum, DType::e4m3) == DType::f32);
  CHECK(type_of(prim::mean, DType::i8) == DType::f64);
  CHECK(type_of(prim::max, DType::boolean) == DType::boolean);
  CHECK(prim::sum(client, floats.tensor, -1, {.keep_axes = true}).shape() == Shape{8, 1});

  const DeviceTensor z = client.upload(std::vector<complex64>{{1, 2}, {3, -4}, {-1, 5}}, {3});
  CHECK(client.read<complex64>(prim::mean(client, z)).at(0) == complex64(1, 1));
  CHECK(client.read<complex64>(prim::product(client, z)).at(0) == complex64(-21, 53));
  CHECK(client.read<f32>(prim::variance(client, z, {}, {.correction = 1})).at(0) == Approx(25));
}

TEST_CASE("reductions of no elements give the identity", "[prim][reduce]") {
  const ComputeClient client = each_device();
  const DeviceTensor none = client.empty_tensor({2, 0}, DType::f32);
  CHECK(client.read<f32>(prim::sum(client, none, 1)) == std::vector<f32>{0, 0});
  CHECK(client.read<f32>(prim::product(client, none)) == std::vector<f32>{1});
  CHECK(std::isnan(client.read<f32>(prim::mean(client, none)).at(0)));
  CHECK(client.read<bool>(prim::all(client, none)).at(0));
  CHECK(prim::max(client, none, 0).shape() == Shape{0});
}

TEST_CASE("long sums stay accurate, and do not depend on the run or the address", "[prim][reduce]") {
  const ComputeClient client = each_device();
  const usize count = client.device().is_gpu() ? usize{1} << 26 : usize{1} << 18;
  const DeviceTensor tenths = prim::full(client, {count}, 0.1, DType::f32);
  const f64 exact = static_cast<f64>(count) * 0.1F;
  CHECK(client.read<f32>(prim::sum(client, tenths)).at(0) == Approx(exact).epsilon(1e-6));
  CHECK(client.read<f32>(prim::sum(client, tenths.reshape({count / 4, 4}), 0)).at(3) ==
        Approx(exact / 4).epsilon(1e-6));
  CHECK(client.read<f32>(prim::variance(client, tenths)).at(0) == 0);
  const DeviceTensor ones = prim::full(client, {count}, 1, DType::bf16);
  CHECK(client.read<f32>(prim::sum(client, ones.slice(0, 0, 70001), {}, {.dtype = DType::f32})).at(0) == 70001);

  const DeviceTensor far =
      prim::map(client, [](Val<f32>, Val<u32> i) { return 10000 + cast<f32>(i % 4); }, {tenths, prim::Position{}});
  CHECK(client.read<f32>(prim::variance(client, far)).at(0) == Approx(1.25).epsilon(1e-4));
  const DeviceTensor rows = far.reshape({count >> 15, 1 << 15}).slice(1, 0, 20'003);
  CHECK(client.read<i32>(prim::sum(client, rows, 1, {.dtype = DType::i32})) ==
        std::vector<i32>(count >> 15, 200'060'003));

  const DeviceTensor ramp = prim::arange(client, 0, 7000, 0.1, DType::f32);
  const DeviceTensor moved = tenths.slice(0, 1, 1 + ramp.shape()[0]);
  prim::copy(client, ramp, moved);
  const std::vector<f32> first = client.read<f32>(prim::sum(client, ramp));
  CHECK(client.read<f32>(prim::sum(client, ramp)) == first);
  CHECK(client.read<f32>(prim::sum(client, moved)) == first);
  const ComputeClient cpu = ComputeClient::open("cpu");
  CHECK(cpu.read<f32>(prim::sum(cpu, prim::arange(cpu, 0, 7000, 0.1, DType::f32))) == first);
}

TEST_CASE("reduce takes a user's operator on numbers or structs", "[prim][reduce]") {
  const ComputeClient client = each_device();
  const DeviceTensor bytes = client.upload(std::vector<u8>{1, 2, 4, 7, 7, 9}, {2, 3});
  CHECK(client.read<u16>(prim::reduce(client, bytes, [](Val<u16> a, Val<u16> b) { return a ^ b; }, 0, 1)) ==
        std::vector<u16>{7, 9});

  std::vector<Bounds> items;
  for (int i = 0; i < 9001; ++i) items.push_back({static_cast<f32>((i + 7) % 100), static_cast<f32>(i % 5000), 2});
  library::with_checks([&] {
    const Bounds all = client.read(prim::reduce(client, client.upload(items), widen, no_bounds)).at(0);
    CHECK(std::tuple(all.low, all.high, all.count) == std::tuple(0.0F, 4999.0F, u64{18002}));
  });
}

TEST_CASE("reduce_into fuses maps before and after", "[prim][reduce]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(3);
  const TracedFunction weigh(
      [](Val<i32> x, Val<i32> weight, Val<i32> shift, Val<i32> column) { return x * weight + shift + column; });
  const TracedFunction finish([](Val<i64> sum, Val<i64> old, Val<i64> at) { return std::pair(sum + old, at); });
  for (const usize rows : {5, 3000}) {
    const Placed x(client, DType::i16, {rows, 8}, random);
    const Placed weights(client, DType::i32, {rows, 1}, random);
    const Placed sums(client, DType::i32, {1, 8}, random, Placing::spread);
    const Placed places(client, DType::i8, {1, 8}, random);
    library::with_checks([&] {
      prim::reduce_into(client, Reduction::sum, {x.tensor, weights.tensor, 3, prim::Position{1}}, 0,
                        {sums.tensor, places.tensor},
                        {.before = weigh, .after = finish, .after_inputs = {sums.tensor, prim::Position{}}});
    });
    Reals expected = sums.values;
    for (usize i = 0; i < x.values.size(); ++i) expected[i % 8] += x.values[i] * weights.values[i / 8] + 3 + i % 8;
    CHECK(sums.difference(expected) == no_difference);
    CHECK(places.difference({0, 1, 2, 3, 4, 5, 6, 7}) == no_difference);
  }

  // Into the first row of its own input, through a struct.
  const DeviceTensor square = client.upload(std::vector<f32>{1, 5, 9, 2}, {2, 2});
  prim::reduce_into(client, {widen, no_bounds}, {square}, 1, {square.select(0, 0)}, {.before = [](Val<f32> x) {
    return Val<Bounds>{x, x, 1};
  }, .after = [](Val<Bounds> all) { return all[&Bounds::high] - all[&Bounds::low]; }});
  CHECK(client.read<f32>(square) == std::vector<f32>{4, 7, 9, 2});
}

TEST_CASE("reductions keep their scratch within a mebibyte", "[prim][reduce]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor storage = client.empty_tensor({1 << 15}, DType::f32);
  const DeviceTensor x(storage.storage(), DType::f32, {16384, 16384}, {1, 1});
  for (const DeviceTensor& view : {x, DeviceTensor(storage.storage(), DType::f32, {16384, 16384}, {0, 1})}) {
    for (const prim::Axes& axes : {prim::Axes{}, prim::Axes{0}, prim::Axes{1}}) {
      client.sync();
      client.trim_memory();
      const usize before = client.memory_usage().used_bytes;
      usize scratch = 0;
      const Graph held = client.capture([&] { scratch -= prim::sum(client, view, axes).storage().size_bytes(); });
      scratch += client.memory_usage().used_bytes - before;
      CHECK(scratch <= (1 << 20) + 1024);
    }
  }
}

TEST_CASE("reductions refuse bad input", "[prim][reduce]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.empty_tensor({2, 3}, DType::f32);
  const DeviceTensor z = client.empty_tensor({2, 3}, DType::complex64);
  const DeviceTensor out = client.empty_tensor({2}, DType::f32);
  const auto add = [](Val<u8> a, Val<u8> b) { return a + b; };
  CHECK_FAILS(prim::sum(client, x, 2), ArgumentError, "sum: the shape [2, 3] has no axis 2");
  CHECK_FAILS(prim::mean(client, x, {1, -1}), ArgumentError, "mean: [1, -1] names axis 1 twice");
  CHECK_FAILS(prim::mean(client, x, {}, {.dtype = DType::i32}), ArgumentError, "mean: i32 cannot hold the mean of f32");
  CHECK_FAILS(prim::sum(client, z, {}, {.dtype = DType::f32}), ArgumentError,
              "sum: f32 cannot hold the sum of complex64");
  CHECK_FAILS(prim::variance(client, x, {}, {.correction = NAN}), ArgumentError, "variance: the correction is nan");
  CHECK_FAILS(prim::max(client, z), ArgumentError, "max: elements of complex64 have no max");
  CHECK_FAILS(prim::argmin(client, x.slice(1, 0, 0), 1), ArgumentError, "argmin:", "no elements");
  CHECK_FAILS(prim::argmax(client, x.expand({50, 2, 3}), {}, {.dtype = DType::u8}), ArgumentError,
              "argmax: the last index is 299, which u8 cannot hold");
  CHECK_FAILS(prim::reduce(client, x, add, -1), ArgumentError, "reduce: the identity is -1, which u8 cannot hold");
  CHECK_FAILS(prim::reduce(client, x, [](Val<u8> a) { return a; }, 0), ArgumentError,
              "reduce: the operator must take two");
  CHECK_FAILS(prim::reduce(client, x, widen, no_bounds), ArgumentError, "reduce: the elements are f32");
  CHECK_FAILS(prim::reduce_into(client, Reduction::sum, {x}, 0, {out}), ArgumentError,
              "reduce_into: the output is f32[2], but [2, 3] reduces to [3] or [1, 3]");
  CHECK_FAILS(prim::reduce_into(client, Reduction::sum, {x, x}, 1, {out}), ArgumentError, "reduce_into: 2 inputs need");
  CHECK_FAILS(prim::reduce_into(client, Reduction::sum, {z}, 1, {out}), ArgumentError,
              "reduce_into: result 0 is complex64");
}

TEST_CASE("reductions pass 2^32 elements", "[.large][reduce_large]") {
  const ComputeClient client = each_device();
  const usize count = (usize{5} << 30) + 5;
  const DeviceTensor x = prim::full(client, {count}, 1, DType::u8);
  prim::fill(client, x.slice(0, count - 2, count), 9);
  CHECK(client.read<u64>(prim::sum(client, x)).at(0) == count + 16);
  CHECK(client.read<i64>(prim::argmax(client, x)).at(0) == static_cast<i64>(count - 2));
  const DeviceTensor rows = x.reshape({5, count / 5});
  CHECK(client.read<u8>(prim::max(client, rows, 1)) == std::vector<u8>{1, 1, 1, 1, 9});
  CHECK(client.read<u8>(prim::max(client, rows, 0).slice(0, count / 5 - 3, count / 5)) == std::vector<u8>{1, 9, 9});
}

}  // namespace
}  // namespace ruda::test
