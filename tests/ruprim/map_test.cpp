#include <ruda/ruprim/map.hpp>

#include <ruda/dsl/any_arithmetic.hpp>
#include <ruda/dsl/convert.hpp>
#include <ruda/dsl/logic.hpp>
#include <ruda/ruprim/copy.hpp>

#include "ruprim/reference.hpp"

namespace ruda::test {
namespace {

struct Reading {
  BOOST_HANA_DEFINE_STRUCT(Reading, (f32, level), (u8, channel));
};

void check_copy(const ComputeClient& client, const DeviceTensor& from, DType dtype, Placing placing) {
  CAPTURE(to_string(from), to_string(from.strides()), name_of(dtype), static_cast<int>(placing));
  const Placed to(client, dtype, from.shape(), Reals(from.element_count(), 1), placing);
  prim::copy(client, from, to.tensor);
  CHECK(to.difference(read_reals(client, from)) == no_difference);
}

TEST_CASE("copy moves elements between any layouts", "[prim][map]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  library::with_checks([&] {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{3}, Shape{1030}, Shape{5, 1, 12}, Shape{3, 7, 2}}) {
      for (const Placing placing : placings) {
        check_copy(client, Placed(client, DType::f32, shape, random, placing).tensor, DType::f32, Placing::aligned);
        check_copy(client, Placed(client, DType::f32, shape, random).tensor, DType::f32, placing);
      }
    }
  });
  for (const DType dtype : {DType::u8, DType::bf16, DType::f64})
    check_copy(client, Placed(client, dtype, {4099}, random).tensor, dtype, Placing::aligned);
  const Placed many(client, DType::i16, {2, 3, 2, 2, 3, 2, 2, 2}, random);
  check_copy(client, many.tensor.permute({6, 2, 4, 0, 7, 1, 5, 3}).flip(2), DType::i16, Placing::aligned);
  check_copy(client, Placed(client, DType::f32, {3, 1}, random).tensor.expand({2, 3, 8}), DType::f32, Placing::aligned);
}

TEST_CASE("copy transposes through tiles of each shape", "[prim][map]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  const usize batch = client.device().is_gpu() ? 5 : 2;
  const std::vector<std::tuple<DType, usize, usize>> cases{
      {DType::f32, 68, 72}, {DType::f32, 67, 65}, {DType::f32, 1031, 3}, {DType::f16, 260, 12},
      {DType::u8, 16, 260}, {DType::u8, 68, 132}, {DType::f64, 66, 35},  {DType::f16, 261, 70}};
  for (const auto& [dtype, rows, columns] : cases) {
    const DeviceTensor from = Placed(client, dtype, {rows, batch, columns}, random).tensor.permute({2, 1, 0});
    const auto check = [&, to = dtype] { check_copy(client, from, to, Placing::aligned); };
    client.device().is_gpu() ? unchecked_and_checked(check) : library::with_checks(check);
  }
  const DeviceTensor flipped = Placed(client, DType::f32, {68, 72}, random, Placing::reversed).tensor.transpose();
  check_copy(client, flipped, DType::bf16, Placing::offset);

  std::vector<complex128> numbers;
  for (usize i = 0; i < 50 * 45; ++i) numbers.emplace_back(static_cast<f64>(i), -static_cast<f64>(i));
  const DeviceTensor turned = client.upload(numbers, {50, 45}).transpose();
  CHECK(client.read<complex128>(prim::contiguous(client, turned)) == client.read<complex128>(turned));
}

TEST_CASE("copy converts as cast does, and keeps bits within a type", "[prim][map]") {
  const ComputeClient client = each_device();
  const std::vector<f32> floats{-1.5F, 0, 2.75F, 300, NAN, -1e20F, 7, 8, 9};
  const DeviceTensor x = client.upload(floats, {9});
  CHECK(client.read<u8>(prim::convert(client, x, DType::u8)) == std::vector<u8>{0, 0, 2, 255, 0, 0, 7, 8, 9});
  CHECK(client.read<bool>(prim::convert(client, x, DType::boolean)) ==
        std::vector{true, false, true, true, true, true, true, true, true});
  CHECK(static_cast<f32>(client.read<e4m3>(prim::convert(client, x, DType::e4m3))[3]) == 288);
  CHECK(client.read<complex128>(prim::convert(client, x, DType::complex128))[2] == complex128(2.75));
  const DeviceTensor z = client.upload(std::vector<complex128>{{1, 2}, {3, -4}}, {2});
  CHECK(client.read<complex64>(prim::convert(client, z, DType::complex64)) == std::vector<complex64>{{1, 2}, {3, -4}});

  const std::vector<u32> signalling{0x7f800001, 0xffa00000, 0x00000001};
  const DeviceTensor bits(client.upload(signalling).raw(), DType::f32, {3});
  CHECK(client.read(Buffer<u32>(prim::convert(client, bits, DType::f32).storage())) == signalling);
  CHECK(prim::contiguous(client, x).address() == x.address());
}

TEST_CASE("copy and map_into read overlapping inputs before they write", "[prim][map]") {
  const ComputeClient client = each_device();
  const usize count = 3001;
  const DeviceTensor x = prim::arange(client, count, DType::i32);
  prim::copy(client, x.slice(0, 0, count - 1), x.slice(0, 1, count));
  prim::map_into(client, [](Val<i32> a, Val<i32> b, Val<i32> c) { return a + 2 * b + c; },
                 {x, x.flip(0), x.slice(0, 2, 3)}, {x});
  std::vector<i32> expected(count);
  for (i32 i = 0; i < 3001; ++i) expected[i] = std::max(i - 1, 0) + 2 * std::max(2999 - i, 0) + 1;
  CHECK(client.read<i32>(x) == expected);
}

TEST_CASE("fill, full and arange give NumPy's elements", "[prim][map]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(3);
  for (const Placing placing : {Placing::aligned, Placing::spread}) {
    const Placed x(client, DType::f16, {3, 40}, random, placing);
    prim::fill(client, x.tensor, 0.1);
    CHECK(x.difference(Reals(120, 0.1)) == no_difference);
  }
  CHECK(client.read<u64>(prim::full(client, {3}, ~u64{0}, DType::u64)) == std::vector<u64>(3, ~u64{0}));
  CHECK(client.read<complex64>(prim::full(client, {3}, 2, DType::complex64)) == std::vector<complex64>(3, {2, 0}));
  CHECK(prim::full(client, {0, 0}, 1, DType::f32).shape() == Shape{0, 0});

  CHECK(client.read<i64>(prim::arange(client, 5)) == std::vector<i64>{0, 1, 2, 3, 4});
  CHECK(client.read<i64>(prim::arange(client, 5, -4, -3, DType::i64)) == std::vector<i64>{5, 2, -1});
  CHECK(client.read<i64>(prim::arange(client, (i64{1} << 60) + 1, (i64{1} << 60) + 3, 1, DType::i64)).at(1) ==
        (i64{1} << 60) + 2);
  CHECK(client.read<f64>(prim::arange(client, 1, 1.3, 0.1, DType::f64)) ==
        std::vector{1.0, 1 + 0.1, 1 + 2 * 0.1, 1 + 3 * 0.1});
  CHECK(prim::arange(client, -3).shape() == Shape{0});
}

TEST_CASE("map broadcasts tensors, values and positions", "[prim][map]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  const TracedFunction function([](Val<f64> a, Val<f64> b, Val<f64> c, Val<f64> scale, Val<i64> row, Val<i64> at) {
    return std::pair(a * scale + b - c, row * 100000 + at);
  });
  for (const auto& [rows, columns] : {std::pair<usize, usize>{5, 24}, {0, 4}, {70, 68}}) {
    const Shape shape{2, rows, columns};
    const Placed a(client, DType::i16, shape, random, rows == 70 ? Placing::column_major : Placing::aligned);
    const Placed b(client, DType::i8, {columns}, random);
    const Placed c(client, DType::i32, {rows, 1}, random);
    const Placed sums(client, DType::f32, shape, random);
    const Placed places(client, DType::i32, shape, random);
    library::with_checks([&] {
      prim::map_into(client, function, {a.tensor, b.tensor, c.tensor, 3, prim::Position{-2}, prim::Position{}},
                     {sums.tensor, places.tensor});
    });
    Reals expected;
    Reals expected_places;
    for (usize i = 0; i < shape.element_count(); ++i) {
      expected.push_back(3 * a.values[i] + b.values[i % columns] - c.values[i / columns % rows]);
      expected_places.push_back(static_cast<Real>(i / columns % rows * 100000 + i));
    }
    CHECK(sums.difference(expected) == no_difference);
    CHECK(places.difference(expected_places) == no_difference);
  }
}

TEST_CASE("map takes structs, and functions with run-time types", "[prim][map]") {
  const ComputeClient client = each_device();
  const Buffer<Reading> readings = client.empty<Reading>(301);
  prim::fill(client, readings, Reading{1.5F, 7});
  prim::map_into(client, [](Val<Reading> reading, Val<u8> at) {
    return Val<Reading>{reading[&Reading::level] * 2, reading[&Reading::channel] + at};
  }, {readings, prim::Position{}}, {readings});
  const DeviceTensor products = prim::map(client, [](Val<Reading> reading) {
    return reading[&Reading::level] * cast<f32>(reading[&Reading::channel]);
  }, {readings});
  std::vector<f32> expected;
  for (int i = 0; i < 301; ++i) expected.push_back(static_cast<f32>(3 * ((7 + i) % 256)));
  CHECK(client.read<f32>(products) == expected);

  const TracedFunction scaled("scaled", std::array{DType::u64, DType::u64}, [](std::span<const AnyVal> x) {
    return std::vector{select(x[0] < 2, x[0] * x[1] + 1, constant(DType::u64, 9))};
  });
  const DeviceTensor x = client.upload(std::vector<u64>{0, 1, 2}, {3});
  CHECK(client.read<u64>(prim::map(client, scaled, {x, 5})) == std::vector<u64>{1, 6, 9});
  const auto launches = library::plan(client.device(), [&] {
    for (const u64 scale : {u64{0}, u64{5}, ~u64{0}}) prim::map(client, scaled, {x, scale});
  });
  for (const auto& launch : launches) {
    CHECK(launch.program.hash() == launches[0].program.hash());
    CHECK(launch.variant == launches[0].variant);
  }
  const TracedFunction mixed("mixed", std::array{DType::u32, DType::f32},
                             [](std::span<const AnyVal> v) { return std::vector{v[0] + v[1]}; });
  CHECK_FAILS(prim::map(client, mixed, {x, x}), TraceError, "map_test.cpp", "u32 and f32 do not mix");
  const TracedFunction halved("halved", std::array{DType::u32},
                              [](std::span<const AnyVal> v) { return std::vector{v[0] * 0.5}; });
  CHECK_FAILS(prim::map(client, halved, {x}), TraceError, "a host float does not mix with u32");
}

TEST_CASE("where and clamp treat NaN as NumPy does", "[prim][map]") {
  const ComputeClient client = each_device();
  const Placed x(client, DType::bf16, {5}, {-3, not_a_number, 0, 0.5, 7});
  const Placed low(client, DType::bf16, {2, 1}, {2, not_a_number});
  const Real nan = not_a_number;
  CHECK(exact_difference(client, prim::clamp(client, x.tensor, -1, 1), {-1, nan, 0, 0.5, 1}) == no_difference);
  CHECK(exact_difference(client, prim::clamp(client, x.tensor, 2, 1), {1, nan, 1, 1, 1}) == no_difference);
  CHECK(exact_difference(client, prim::clamp(client, x.tensor, {}, 0), {-3, nan, 0, 0, 0}) == no_difference);
  CHECK(exact_difference(client, prim::clamp(client, x.tensor, low.tensor, {}),
                         {2, nan, 2, 2, 7, nan, nan, nan, nan, nan}) == no_difference);
  CHECK(exact_difference(client, prim::where(client, x.tensor, 4, low.tensor), {4, 4, 2, 4, 4, 4, 4, nan, 4, 4}) ==
        no_difference);
  const DeviceTensor large = client.upload(std::vector<u64>{1, ~u64{0}}, {2});
  CHECK(client.read<u64>(prim::clamp(client, large, 2, ~u64{1})) == std::vector<u64>{2, ~u64{1}});
}

TEST_CASE("elementwise ops refuse bad input", "[prim][map]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.empty_tensor({2, 3}, DType::f32);
  const DeviceTensor y = client.empty_tensor({4}, DType::i8);
  const DeviceTensor z = client.empty_tensor({2, 3}, DType::complex64);
  const TracedFunction add([](Val<f32> a, Val<f32> b) { return a + b; });
  const TracedFunction twice([](Val<f32> a) { return std::pair(a, a); });
  CHECK_FAILS(prim::copy(client, y, x), ArgumentError, "copy: cannot broadcast i8[4] to f32[2, 3]");
  CHECK_FAILS(prim::copy(client, z, x), ArgumentError, "copy: complex64[2, 3] does not convert to f32");
  CHECK_FAILS(prim::copy(client, x, x.expand({2, 2, 3})), ArgumentError, "copy:", "share an address");
  CHECK_FAILS(prim::fill(client, y, 128), ArgumentError, "fill: the value is 128, which i8 cannot hold");
  CHECK_FAILS(prim::full(client, {1}, 0.5, DType::i32), ArgumentError, "full: the value is 0.5");
  CHECK_FAILS(prim::full(client, {1}, NAN, DType::u64), ArgumentError, "full: the value is nan");
  CHECK_FAILS(prim::arange(client, 0, 4, 0, DType::f32), ArgumentError, "arange: cannot go from 0 to 4 in steps of 0");
  CHECK_FAILS(prim::arange(client, 257, DType::u8), ArgumentError, "arange: the last element is 256");
  CHECK_FAILS(prim::map(client, add, {x, y}), ArgumentError, "map: cannot broadcast i8[4]", "[2, 3]");
  CHECK_FAILS(prim::map(client, add, {x}), ArgumentError, "map: the function takes 2 inputs, but is given 1");
  CHECK_FAILS(prim::map(client, add, {x, z}), ArgumentError, "map: input 1 holds complex64");
  CHECK_FAILS(prim::map(client, add, {x, prim::Position{2}}), ArgumentError, "map: the shape [2, 3] has no axis 2");
  CHECK_FAILS(prim::map(client, twice, {x}), ArgumentError, "map:", "use map_into");
  CHECK_FAILS(prim::map_into(client, twice, {x}, {x}), ArgumentError, "map_into: there are 2 results, but 1 outputs");
  CHECK_FAILS(prim::map_into(client, twice, {x}, {x, x}), ArgumentError, "map_into:", "overlaps");
  CHECK_FAILS(prim::map_into(client, twice, {x}, {x, y}), ArgumentError, "map_into:", "differ in shape");
  CHECK_FAILS(prim::where(client, x, x, z), ArgumentError, "where: b holds complex64, not f32");
  CHECK_FAILS(prim::clamp(client, y, 0.5, 2), ArgumentError, "clamp: a value is 0.5, which i8 cannot hold");
  CHECK_FAILS(prim::clamp(client, z, 0, 1), ArgumentError, "clamp:", "no order");
}

TEST_CASE("copy passes 2^32 elements", "[.large][map_large]") {
  const ComputeClient client = each_device();
  const usize columns = (usize{1} << 30) + 16;
  const DeviceTensor x = client.empty_tensor({5, columns}, DType::u8);
  prim::copy(client, prim::arange(client, 5, DType::u8).reshape({5, 1}), x);
  CHECK(client.read<u8>(prim::contiguous(client, x.select(1, columns - 1))) == std::vector<u8>{0, 1, 2, 3, 4});
  const DeviceTensor turned = prim::contiguous(client, x.reshape({80, columns / 16}).transpose());
  CHECK(client.read<u8>(turned.select(0, columns / 16 - 1).slice(0, 15, 80, 16)) == std::vector<u8>{0, 1, 2, 3, 4});
}

}  // namespace
}  // namespace ruda::test
