#include <numeric>

#include <ruda/ruprim/index.hpp>

#include "quant/host_tensor.hpp"

namespace ruda::test {
namespace {

/// Holds each block's parameters against its range, and each code against all the others.
void check_quantised(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme) {
  const DeviceTensor q = quant::quantise(client, x, scheme);
  CAPTURE(to_string(x), text_of(q));
  REQUIRE(q.shape() == x.shape());
  const std::vector<f64> given = values_of(client, x);
  const std::vector<Decoded> decoded = decode(client, q);
  std::vector<f64> codes;
  for (u32 bits = 0; bits < 1U << bits_of(scheme.code); ++bits) {
    if (std::isfinite(value_of_code(scheme.code, bits))) codes.push_back(value_of_code(scheme.code, bits));
  }
  std::ranges::sort(codes);
  std::vector<f64> high(quant::parts_of(q).scales.element_count());
  std::vector<f64> low = high;
  for (usize i = 0; i < given.size(); ++i) {
    high[decoded[i].block] = std::max(high[decoded[i].block], given[i]);
    low[decoded[i].block] = std::max(low[decoded[i].block], -given[i]);
  }
  const f64 slack = scheme.scale == DType::ue8m0 ? 2 : (scheme.scale == DType::f32 ? 1.000001 : 1 + 0x1p-7);
  usize wrong_scales = 0;
  usize wrong_codes = 0;
  for (usize i = 0; i < given.size(); ++i) {
    const auto [block, code, scale, zero_point] = decoded[i];
    const f64 least = scheme.has_zero_points ? (high[block] + low[block]) / (codes.back() - codes[0])
                                             : std::max(high[block], low[block]) / codes.back();
    wrong_scales += scale >= least * 0.999999 && scale <= least * slack + 0x1p-24 ? 0 : 1;
    const f64 exact = given[i] / scale + zero_point;
    const auto above = std::clamp(std::ranges::lower_bound(codes, exact), codes.begin() + 1, codes.end() - 1);
    const f64 best = std::min(std::abs(above[0] - exact), std::abs(above[-1] - exact));
    const f64 noise = 1e-6 * (std::abs(exact) + 256);
    wrong_codes += std::abs(code - exact) <= best + noise && best <= (above[0] - above[-1]) / 2 + noise ? 0 : 1;
  }
  CHECK(wrong_scales == 0);
  CHECK(wrong_codes == 0);
  CHECK(quant::read(client, q) == decoded_values(client, q));
}

TEST_CASE("quantise chooses the least scales and the nearest codes", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  using enum DType;
  const auto random = [&](DType dtype, const Shape& shape, Layout layout = Layout::rows) {
    return random_tensor(client, dtype, shape, 1, layout);
  };
  library::with_checks([&] {
    check_quantised(client, random(f32, {9001}), {Code::i8});
    check_quantised(client, random(bf16, {5, 301}), {Code::i4, {128}, bf16});
    check_quantised(client, random(f16, {11, 14}, Layout::strided), {Code::i4, {3, 5}, f16, true, 0});
    check_quantised(client, random(f64, {3, 7, 5}), {Code::i2, {2, whole, 4}, f32, true, 1});
    check_quantised(client, random(f32, {37, 40}, Layout::columns), {Code::e4m3, {16, 16}});
    check_quantised(client, random(f32, {4, 19}), {Code::e5m2, {whole}, ue8m0});
    check_quantised(client, random(bf16, {3, 71}), {Code::e2m1, {32}, ue8m0});
  });
  if (!client.device().is_gpu()) return;
  for (const Code code : all_codes)
    check_quantised(client, random(bf16, {130, 1024}), {code, {64}, f32, is_integer(code)});
}

TEST_CASE("codes are packed from the lowest bits, and floats are not converted as integers", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  const DeviceTensor one = client.upload(std::vector<f32>{1}, {});
  const DeviceTensor x = client.upload(std::vector<f32>{1.5, -2.5, 100, -100, 0.4f}, {5});
  const auto bytes = [&](Code code) {
    const DeviceTensor codes = quant::parts_of(quant::quantise(client, x, {code}, one)).codes;
    return client.read<u8>({codes.storage(), DType::u8, codes.shape()});
  };
  CHECK(bytes(Code::i4) == std::vector<u8>{0xe2, 0x87, 0x00});
  CHECK(bytes(Code::i2) == std::vector<u8>{0b10'01'10'01, 0});
  CHECK(bytes(Code::e2m1) == std::vector<u8>{0xc3, 0xf7, 0x01});
  CHECK(bytes(Code::e4m3) == std::vector<u8>{0x3c, 0xc2, 0x6c, 0xec, 0x2d});
}

TEST_CASE("a block that cannot be quantised becomes NaN, and its neighbours do not", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  const std::vector<f32> values{0, 0, NAN, 1, 1, -NAN, 1, INFINITY, -INFINITY, 1, 1e9, 1, 0x1p-30, 0};
  for (const Scheme& scheme : {Scheme{Code::i4, {2}, DType::f16, true}, Scheme{Code::e2m1, {2}, DType::f16}}) {
    const std::vector got = quant::read(client, quant::quantise(client, client.upload(values, {14}), scheme));
    for (usize i = 0; i < got.size(); ++i) CHECK((i < 2 || i >= 12 ? got[i] == 0 : std::isnan(got[i])));
  }
}

TEST_CASE("dequantise is one kernel, into any layout", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(1);
  const DeviceTensor q = random_quantised(client, {6, 2, 27}, {Code::i4, {4, 1, 8}, DType::bf16, true}, random);
  std::vector<f64> wanted;
  for (const f32 value : decoded_values(client, q)) wanted.push_back(f32(f16(value)));
  const DeviceTensor out = client.empty_tensor({27, 6, 2}, DType::f16).permute({1, 2, 0}).flip(0);
  library::with_checks([&] { quant::dequantise_into(client, q, out); });
  CHECK(values_of(client, out) == wanted);
  CHECK(library::plan(client.device(), [&] { quant::dequantise(client, q); }).size() == 1);
  CHECK(quant::dequantise(client, q.transpose()).transpose().is_contiguous());
  for (const Scheme& scheme : {Scheme{}, Scheme{Code::i2, {4}}})
    CHECK(quant::read(client, quant::quantise(client, client.empty_tensor({3, 0}, DType::f32), scheme)).empty());
}

/// The same elements with their values, as a plain tensor that ruPRIM can arrange.
struct Twins {
  DeviceTensor quantised;
  DeviceTensor plain;
};

Shape random_factors(usize count, std::mt19937_64& random) {
  if (count == 0) return {random() % 3, 0};
  std::vector<usize> extents(1 + random() % 3, 1);
  for (usize factor = 2; count > 1; count % factor == 0 ? count /= factor : ++factor) {
    if (count % factor == 0) extents[random() % extents.size()] *= factor;
  }
  return Shape(extents);
}

Twins random_change(const ComputeClient& client, const Twins& x, std::mt19937_64& random) {
  const auto axis = static_cast<int>(random() % x.plain.rank());
  const usize extent = x.plain.shape()[axis];
  const auto indices = [&](const Shape& shape) {
    std::vector<i64> index(shape.element_count());
    for (i64& each : index) each = static_cast<i64>(random() % (2 * extent) - extent);
    return client.upload(index, shape);
  };
  switch (extent == 0 ? 0 : random() % 7) {
    case 0:
    case 1: {
      const Shape shape = random_factors(x.plain.element_count(), random);
      return {quant::reshape(client, x.quantised, shape), prim::contiguous(client, x.plain).reshape(shape)};
    }
    case 2: return {x.quantised.transpose(axis, -1), x.plain.transpose(axis, -1)};
    case 3: {
      const DeviceTensor index = indices(x.plain.rank() == 1 ? Shape{2, 3} : (random() % 4 == 0 ? Shape{} : Shape{6}));
      return {quant::index_select(client, x.quantised, axis, index), prim::index_select(client, x.plain, axis, index)};
    }
    case 4: {
      Shape shape;
      for (const usize each : x.plain.shape()) shape.push_back(each - (each > 1 ? random() % 2 : 0));
      const DeviceTensor index = indices(shape);
      return {quant::gather(client, x.quantised, axis, index), prim::gather(client, x.plain, axis, index)};
    }
    default: {
      const usize begin = random() % (extent / 2 + 1);
      const usize end = extent - random() % (extent / 2 + 1);
      const usize step = random() % 2 == 0 ? 1 : 1 + random() % 4;
      return {quant::slice(client, x.quantised, axis, begin, end, step), x.plain.slice(axis, begin, end, step)};
    }
  }
}

TEST_CASE("slices, reshapes and gathers keep every element's value", "[quant][quant_arrange]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(2);
  for (usize round = 0; round < 40; ++round) {
    Shape shape;
    Scheme scheme{round % 5 == 0 ? Code::i8 : Code::i4, {}, DType::f32, round % 4 == 0};
    for (usize axis = 0; axis <= round % 3; ++axis) {
      shape.push_back(std::array{1, 4, 6, 9, 12, 16}[random() % 6]);
      scheme.block.push_back(std::array<usize, 6>{1, 2, 3, 4, 8, whole}[random() % 6]);
    }
    scheme.packed_axis = static_cast<int>(random() % shape.rank());
    if (round % 8 == 1) scheme.code = round % 16 == 1 ? Code::i2 : Code::e2m1;
    const DeviceTensor first = random_quantised(client, shape, scheme, random);
    Twins x{first, client.upload(decoded_values(client, first), shape)};
    for (int step = 0; step < 3; ++step) {
      const std::string before = text_of(x.quantised);
      x = random_change(client, x, random);
      CAPTURE(round, before, text_of(x.quantised));
      REQUIRE(x.quantised.shape() == x.plain.shape());
      REQUIRE(decoded_values(client, x.quantised) == client.read<f32>(x.plain));
    }
  }
}

TEST_CASE("views of a quantised tensor share its memory, or name the op that copies", "[quant][quant_arrange]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(3);
  const DeviceTensor q = random_quantised(client, {6, 64}, {Code::i4, {16}}, random);
  const DeviceTensor plain = client.upload(decoded_values(client, q), q.shape());
  const auto check = [&](const auto& view) {
    const DeviceTensor part = view(q);
    CHECK(decoded_values(client, part) == client.read<f32>(view(plain)));
    CHECK(library::may_overlap(quant::parts_of(part).codes, quant::parts_of(q).codes));
    CHECK(library::may_overlap(quant::parts_of(part).scales, quant::parts_of(q).scales));
  };
  check([](const DeviceTensor& x) { return x.slice(1, 16, 51).slice(0, 1, 6, 2).transpose(); });
  check([](const DeviceTensor& x) { return x.select(0, 4).slice(0, 2, 9); });
  check([](const DeviceTensor& x) { return x.reshape({2, 3, 8, 8}).permute({3, 0, -2, 1}); });
  check([](const DeviceTensor& x) { return x.reshape({384}); });
  CHECK_FAILS(q.slice(1, 1, 5), ArgumentError, "quantised i4[6, 64]", "cuts its bytes", "quant::slice");
  CHECK_FAILS(q.slice(1, 2, 40), ArgumentError, "cuts its blocks", "quant::slice");
  CHECK_FAILS(q.transpose().reshape({384}), ArgumentError, "quant::reshape");
  CHECK_FAILS(q.select(1, 3), ArgumentError, "select", "quant::index_select");
  CHECK_FAILS(quant::slice(client, q, 1, 0, 65), ArgumentError, "slice", "0 to 65");
  CHECK_FAILS(quant::reshape(client, q, {5}), ArgumentError, "reshape", "384 elements");
  quant::index_select(client, q, 1, client.upload(std::vector<i32>{64}, {1}));
  CHECK_THROWS_AS(client.sync(), AssertionError);
}

TEST_CASE("nothing takes a quantised tensor for plain numbers", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  const DeviceTensor q = random_quantised(client, {4, 8}, {}, random);
  const Kernel touch{"touch", [](Array<i8>& x) { x[0] = 1; }};
  const auto check = [](const auto& use) { CHECK_FAILS(use(), ArgumentError, "quantised i8[4, 8]", "dequantise"); };
  check([&] { client.read<i8>(q); });
  check([&] { touch.launch(client, Grid::cover(1), q); });
  check([&] { prim::convert(client, q, DType::f32); });
  check([&] { prim::contiguous(client, q); });
  check([&] { q.expand({2, 4, 8}); });
  check([&] { q.flip(0); });
  check([&] { quant::quantise(client, q, {}); });
}

TEST_CASE("schemes and parts that do not fit are refused", "[quant][quant_convert]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.empty_tensor({4, 9}, DType::f32);
  const auto quantise = [&](const Scheme& scheme) { return quant::quantise(client, x, scheme); };
  CHECK_FAILS(quantise({.block = {0}}), ArgumentError, "quantise", "[4, 9]", "blocks of [0]");
  CHECK_FAILS(quantise({.block = {1, 1, 1}}), ArgumentError, "at most 2 extents");
  CHECK_FAILS(quantise({.scale = DType::f64}), ArgumentError, "not f64");
  CHECK_FAILS(quantise({.packed_axis = 2}), ArgumentError, "no axis 2");
  CHECK_FAILS(quantise({.code = Code::e2m1, .has_zero_points = true}), ArgumentError, "e2m1 is a float");
  CHECK_FAILS(quant::quantise(client, client.empty_tensor({}, DType::f32), {}), ArgumentError, "at least one axis");
  CHECK_FAILS(quant::quantise(client, client.empty_tensor({2}, DType::i32), {}), ArgumentError, "i32[2]");
  CHECK_FAILS(quant::dequantise(client, x), ArgumentError, "dequantise", "f32[4, 9]", "no quantisation parameters");

  const DeviceTensor codes = client.empty_tensor({4, 5}, DType::u8);
  const DeviceTensor scales = client.empty_tensor({4, 3}, DType::f32);
  const DeviceTensor zeros = client.empty_tensor({4, 3}, DType::i8);
  const Scheme scheme{Code::i4, {4}};
  CHECK_FAILS(quant::from_parts({4, 8}, {scheme, codes, scales}), ArgumentError, "codes are u8[4, 5]", "u8[4, 4]");
  CHECK_FAILS(quant::from_parts({4, 9}, {scheme, codes, x}), ArgumentError, "scales are f32[4, 9]", "f32[4, 3]");
  CHECK_FAILS(quant::from_parts({4, 9}, {scheme, codes, scales, zeros}), ArgumentError, "the scheme has none");
  CHECK_FAILS(quant::from_parts({4, 9}, {{Code::i4, {4}, DType::f32, true}, codes, scales}), ArgumentError, "missing");
  const DeviceTensor q = quant::from_parts({4, 9}, {scheme, codes, x.slice(1, 0, 3)});
  CHECK_FAILS(quant::dequantise_into(client, q, x), ArgumentError, "overlaps the scales");
  CHECK_FAILS(quant::dequantise_into(client, q, scales), ArgumentError, "must be f32[4, 9]");
  CHECK_FAILS(quant::dequantise(client, q, DType::i8), ArgumentError, "i8[4, 9]");
  if (!client.device().is_gpu()) return;
  const ComputeClient cpu = ComputeClient::open("cpu");
  CHECK_FAILS(quant::dequantise(cpu, q), ArgumentError, "is on cuda");
  CHECK_FAILS(quant::quantise(client, x, scheme, cpu.empty_tensor({4, 3}, DType::f32)), ArgumentError, "are on cpu");
}

}  // namespace
}  // namespace ruda::test
