#include "quant/host_tensor.hpp"

namespace ruda::test {
namespace {

using quant::MatmulOptions;
using quant::Path;

struct Sides {
  usize m;
  usize n;
  usize k;
};

bool has_packed_path(const ComputeClient& client) { return client.device().target.has(Feature::mma); }

/// Each weight is rounded to `factor` if that is narrower than `f32`.
Sums reference(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b, DType factor = DType::f32) {
  std::vector<f32> weights = decoded_values(client, b);
  for (f32& w : weights) w = factor == DType::f16 ? f32(f16(w)) : (factor == DType::bf16 ? f32(bf16(w)) : w);
  return reference_product(client, a, client.upload(weights, b.shape()));
}

/// `scheme` is that of the weights as `[n, k]`.
void check_packed(const ComputeClient& client, Sides sides, const Scheme& scheme, DType dtype, std::mt19937_64& random,
                  const quant::Tiling& tiling = {}, Layout layout = Layout::rows) {
  const DeviceTensor a = random_tensor(client, dtype, {sides.m, sides.k}, static_cast<unsigned>(random()), layout);
  const DeviceTensor b = random_quantised(client, {sides.n, sides.k}, scheme, random).transpose();
  CAPTURE(to_string(a), text_of(b));
  const DeviceTensor out = quant::matmul(client, a, b, {.output = DType::f32, .path = Path::packed, .tiling = tiling});
  check_sums(client, out, reference(client, a, b), sides.k, DType::f32, DType::bf16);
}

TEST_CASE("the packed product unpacks every code exactly", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  if (!has_packed_path(client)) return;
  std::mt19937_64 random(1);
  constexpr usize k = 64;
  // The identity picks out single weights.
  std::vector<f32> identity(k * k);
  for (usize i = 0; i < k; ++i) identity[i * k + i] = 1;
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const DeviceTensor a = prim::convert(client, client.upload(identity, {k, k}), dtype);
    for (const Code code : all_codes) {
      const Scheme scheme{code, {whole}, DType::f32, is_integer(code) && dtype == DType::bf16};
      const DeviceTensor b = random_quantised(client, {48, k}, scheme, random).transpose();
      CAPTURE(name_of(dtype), text_of(b));
      const MatmulOptions options{DType::f32, {}, Path::packed, {.rows = 8, .columns = 16, .stages = 2, .along = 1}};
      CHECK(client.read<f32>(quant::matmul(client, a, b, options)) == decoded_values(client, b));
    }
  }
}

TEST_CASE("the packed product takes awkward sizes and schemes", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  if (!has_packed_path(client)) return;
  std::mt19937_64 random(2);
  using enum DType;
  check_packed(client, {1, 70, 2304}, {Code::i4, {128}, bf16}, bf16, random);
  check_packed(client, {19, 33, 601}, {Code::i4, {96}, f16, true}, f16, random);
  check_packed(client, {2, 17, 1111}, {Code::i2, {5, 64}}, bf16, random, {.splits = 2}, Layout::strided);
  library::with_checks([&] {
    check_packed(client, {3, 21, 333}, {Code::e2m1, {32}, ue8m0}, f32, random, {.along = 2});
    check_packed(client, {9, 40, 7}, {Code::e4m3}, bf16, random, {.along = 1}, Layout::columns);
    check_packed(client, {70, 67, 200}, {Code::i8, {16}, f32, true, 0}, f16, random,
                 {.rows = 24, .columns = 64, .depth = 64, .stages = 3, .across = 2, .along = 2});
  });
}

TEST_CASE("the packed product of many rows takes every code", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  if (!has_packed_path(client)) return;
  std::mt19937_64 random(8);
  using enum DType;
  check_packed(client, {40, 130, 700}, {Code::i4, {128}, bf16, true}, bf16, random);
  check_packed(client, {7, 20, 300}, {Code::i2, {64}}, f32, random, {.along = 2});
  library::with_checks([&] {
    const quant::Tiling tiling{.rows = 24, .columns = 128, .across = 4, .along = 1};
    check_packed(client, {30, 70, 255}, {Code::e4m3, {whole}}, f16, random, tiling, Layout::strided);
  });
}

TEST_CASE("the packed product gives the same sums for any sizes and tiling", "[quant][quant_sweep]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client || !has_packed_path(*client)) return;
  std::mt19937_64 random(3);
  for (usize round = 0; round < 24; ++round) {
    const Code code = all_codes[round % all_codes.size()];
    const usize piece = 128 / bits_of(code);
    const Scheme scheme{code,
                        {round % 5 == 0 ? 16 : 1, round % 7 == 0 ? whole : piece * (1 + random() % 8)},
                        std::array{DType::f32, DType::f16, DType::bf16, DType::ue8m0}[random() % 4],
                        is_integer(code) && random() % 2 == 0};
    const Sides sides{1 + random() % (usize{4} << round / 3), 1 + random() % 300, 1 + random() % 3000};
    const quant::Tiling tiling{.columns = round % 4 != 1 ? 0 : 16U << random() % 4};
    check_packed(*client, sides, scheme, std::array{DType::bf16, DType::f16, DType::f32}[random() % 3], random, tiling);
  }
}

TEST_CASE("a quantised product takes batches, vectors, strided outputs and an epilogue", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(4);
  const DeviceTensor b = random_quantised(client, {20, 64}, {Code::i4, {32}}, random).transpose();
  const DeviceTensor a = random_tensor(client, DType::bf16, {3, 2, 64}, 1).permute({1, 0, 2});
  const DeviceTensor bias = random_tensor(client, DType::f32, {20}, 2);
  const std::vector<f64> biases = values_of(client, bias);
  for (const Path path : {Path::automatic, Path::dequantised}) {
    const bool is_packed = path == Path::automatic && has_packed_path(client);
    Sums wanted =
        reference(client, prim::contiguous(client, a).reshape({6, 64}), b, is_packed ? DType::f32 : DType::bf16);
    for (usize i = 0; i < wanted.values.size(); ++i) wanted.values[i] += biases[i % 20];
    const DeviceTensor out = client.empty_tensor({3, 2, 20}, DType::f32).permute({1, 0, 2});
    quant::matmul_into(client, a, b, out, {.epilogue = blas::epilogues::bias()(bias), .path = path});
    check_sums(client, out, wanted, 64, DType::f32, DType::bf16);
  }
  const DeviceTensor vector = quant::matmul(client, a.select(0, 0).select(0, 0), b);
  CHECK(to_string(vector) == "bf16[20]");
  CHECK(quant::matmul(client, a.slice(1, 0, 0), b).shape() == Shape{2, 0, 20});
  CHECK(values_of(client, quant::matmul(client, a.slice(2, 0, 0), b.slice(0, 0, 0))) == std::vector<f64>(120));
}

TEST_CASE("weights that the packed product cannot take are dequantised", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(5);
  const auto check = [&](const DeviceTensor& a, const DeviceTensor& b, const std::string& why) {
    check_sums(client, quant::matmul(client, a, b), reference(client, a, b), 50, a.dtype());
    if (has_packed_path(client)) CHECK_FAILS(quant::matmul(client, a, b, {.path = Path::packed}), ArgumentError, why);
  };
  const DeviceTensor a = random_tensor(client, DType::f32, {2, 50}, 1);
  check(a, random_quantised(client, {50, 9}, {Code::i4}, random), "packed along the inner axis");
  check(a, random_quantised(client, {9, 50}, {Code::i4, {10}}, random).transpose(), "a multiple of 32");
  check(a.reshape({2, 1, 50}), random_quantised(client, {2, 50, 9}, {Code::i4}, random), "one matrix");
}

TEST_CASE("infinite and NaN activations reach the result of a packed product", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  const DeviceTensor b = quant::quantise(client, client.upload(std::vector<f32>{7, 1, -7, 1}, {2, 2}), {Code::i4});
  const std::vector<f32> rows{INFINITY, 1, std::bit_cast<f32>(0x7f800001), 1, 1 + 0x1p-20f, -7};
  const std::vector got = client.read<f32>(quant::matmul(client, client.upload(rows, {3, 2}), b.transpose()));
  CHECK((got[0] == INFINITY && got[1] == -INFINITY));
  CHECK((std::isnan(got[2]) && std::isnan(got[3])));
  CHECK(got[4] == 7 * 0x1p-20f);
}

TEST_CASE("a quantised product refuses what does not match", "[quant][quant_product]") {
  const ComputeClient client = each_device();
  std::mt19937_64 random(6);
  const DeviceTensor b = random_quantised(client, {8, 32}, {Code::i4}, random).transpose();
  const DeviceTensor a = client.empty_tensor({2, 32}, DType::f32);
  CHECK_FAILS(quant::matmul(client, a, b.transpose()), ArgumentError, "matmul", "f32[2, 32] by quantised i4[8, 32]");
  CHECK_FAILS(quant::matmul(client, a, a.transpose()), ArgumentError, "matmul", "no quantisation parameters");
  CHECK_FAILS(quant::matmul(client, b.transpose(), b), ArgumentError, "only the second factor");
  CHECK_FAILS(quant::matmul(client, client.empty_tensor({2, 32}, DType::i8), b), ArgumentError, "a is i8[2, 32]");
  CHECK_FAILS(quant::matmul_into(client, a, b, a), ArgumentError, "must be f32[2, 8]");
  CHECK_FAILS(quant::matmul_into(client, a, b, a.slice(1, 0, 8)), ArgumentError, "overlaps a");
  CHECK_FAILS(blas::matmul(client, a, b), ArgumentError, "quantised i4[32, 8]", "ruda::quant");
  if (!has_packed_path(client)) return;
  for (const quant::Tiling tiling : {quant::Tiling{.rows = 3},
                                     {.columns = 48},
                                     {.depth = 16},
                                     {.stages = 1},
                                     {.across = 1U << 31},
                                     {.along = 3},
                                     {.along = 1U << 31},
                                     {.rows = 128, .depth = 8192}}) {
    CHECK_FAILS(quant::matmul(client, a, b, {.tiling = tiling}), ArgumentError, "has no tiling");
  }
}

TEST_CASE("every GPU has a tiling for any rows and code", "[quant][quant_product]") {
  const ComputeClient client = ComputeClient::open("cpu");
  std::mt19937_64 random(7);
  for (const Code code : {Code::i8, Code::i2}) {
    const DeviceTensor b =
        random_quantised(client, {8192, 128}, {code, {128 / bits_of(code)}, DType::f32, true}, random);
    for (const usize m : {1, 16, 64, 256}) {
      const DeviceTensor a = client.empty_tensor({m, 128}, DType::f16);
      const DeviceInfo device = library::typical_device(codegen::Target::parse("sm_86"));
      const auto launches =
          library::plan(device, [&] { quant::matmul(client, a, b.transpose(), {.path = Path::packed}); });
      REQUIRE(launches.size() == 1);
      CHECK(launches[0].grid.shared_bytes <= device.max_shared_bytes);
    }
  }
}

}  // namespace
}  // namespace ruda::test
