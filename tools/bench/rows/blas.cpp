// ruBLAS's products against cuBLAS.

#include <random>
#include <utility>

#include <ruda/rublas/matmul.hpp>

#include "rows/contest.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

using peers::Product;

constexpr std::array<std::pair<const char*, u32 blas::Tiling::*>, 8> tiling_fields{{{"rows", &blas::Tiling::rows},
                                                                                    {"columns", &blas::Tiling::columns},
                                                                                    {"depth", &blas::Tiling::depth},
                                                                                    {"stages", &blas::Tiling::stages},
                                                                                    {"cluster", &blas::Tiling::cluster},
                                                                                    {"splits", &blas::Tiling::splits},
                                                                                    {"band", &blas::Tiling::band},
                                                                                    {"turns", &blas::Tiling::turns}}};

/// Adds the library's choices, all left to it.
Settings with_choices(Settings settings) {
  settings.emplace("path", 0);
  for (const auto& [name, field] : tiling_fields) settings.emplace(name, 0);
  return settings;
}

template <class T>
T narrow_setting(const Bench& bench, const char* name) {
  if (!std::in_range<T>(bench[name])) detail::fail<std::runtime_error>("{} cannot be {}", name, bench[name]);
  return static_cast<T>(bench[name]);
}

Contest::Multiply library_call(const Bench& bench, const Contest& contest, const Product& product) {
  blas::Options options{.path = static_cast<blas::Path>(narrow_setting<u8>(bench, "path"))};
  for (const auto& [name, field] : tiling_fields) options.tiling.*field = narrow_setting<u32>(bench, name);
  if (is_scaled(product)) {
    options.a_scale = contest.a_scale();
    options.b_scale = contest.b_scale();
  }
  if (product.bias_gelu) options.epilogue = blas::epilogues::bias_gelu()(contest.bias());
  return [&bench, &contest, options](const DeviceTensor& a, const DeviceTensor& b) {
    blas::matmul_into(bench.client, a, b, contest.output(), options);
  };
}

enum class Clock : u8 { device, host };

Register product_row(const char* id, const char* peer, double must, double goal, const Product& usual,
                     Clock clock = Clock::device) {
  const auto measure = [=](Bench& bench) {
    Product product = usual;
    product.m = size_setting(bench, "m");
    product.n = size_setting(bench, "n");
    product.k = size_setting(bench, "k");
    product.batch = size_setting(bench, "batch");
    Contest& contest = Contest::of(bench, product);
    const Contest::Multiply call = library_call(bench, contest, product);
    return clock == Clock::host ? contest.on_host(call) : contest.on_device(call);
  };
  const Settings sizes{{"m", usual.m}, {"n", usual.n}, {"k", usual.k}, {"batch", usual.batch}};
  return Register({id, peer, must, goal, with_choices(sizes), measure, true});
}

constexpr Product cube(int side, Element factors = Element::bf16) { return {side, side, side, 1, factors}; }

[[maybe_unused]] const std::array product_rows{
    product_row("blas.bf16_1024", "cuBLAS", 0.85, 1.05, cube(1024)),
    product_row("blas.bf16_2048", "cuBLAS", 0.9, 1.05, cube(2048)),
    product_row("blas.bf16_4096", "cuBLAS", 0.97, 1.06, cube(4096)),
    product_row("blas.bf16_8192", "cuBLAS", 0.97, 1.03, cube(8192)),
    product_row("blas.bf16_4096_nn", "cuBLAS", 0.95, 1.05, {.m = 4096, .n = 4096, .k = 4096, .b_transposed = false}),
    product_row("blas.bf16_4096_tn", "cuBLAS", 0.95, 1.05,
                {.m = 4096, .n = 4096, .k = 4096, .a_transposed = true, .b_transposed = false}),
    product_row("blas.bf16_mlp", "cuBLAS", 0.93, 1.05, {8192, 3072, 768}),
    product_row("blas.bf16_mlp_gelu", "cuBLASLt", 0.95, 1.15, {.m = 8192, .n = 3072, .k = 768, .bias_gelu = true}),
    product_row("blas.bf16_vocab", "cuBLAS", 4.0, 6.5, {8192, 50257, 768}),
    product_row("blas.bf16_odd", "cuBLAS", 3.0, 5.0, cube(4097)),
    product_row("blas.bf16_skinny", "cuBLAS", 0.9, 1.05, {16, 8192, 8192}),
    product_row("blas.bf16_batched", "cuBLAS", 0.9, 1.15, {.m = 1024, .n = 1024, .k = 64, .batch = 64}),
    product_row("blas.e4m3_8192", "cuBLASLt", 0.9, 1.05, cube(8192, Element::e4m3)),
    product_row("blas.tf32_4096", "cuBLAS", 0.85, 1.03, cube(4096, Element::tf32)),
    product_row("blas.f32_4096", "cuBLAS", 0.85, 1.03, cube(4096, Element::f32)),
    product_row("blas.f64_4096", "cuBLAS", 0.7, 1.0, cube(4096, Element::f64)),
    product_row("blas.call", "cuBLASLt", 0.9, 1.5, {.m = 256, .n = 256, .k = 256, .bias_gelu = true}, Clock::host),
};

/// Sides from 1 to 8192: uniform in even cases, and log-uniform in odd ones. The standard fixes the engine's numbers
/// but not those of its distributions, so none is used.
Product random_product(u64 seed, usize index, int multiple) {
  constexpr u64 longest = 8192;
  std::mt19937_64 engine(seed);
  const auto side = [&](bool is_uniform) {
    u64 drawn = 0;
    // Keeping each side with a chance of one over itself makes it log-uniform, in whole numbers alone.
    while (drawn == 0 || (!is_uniform && engine() % drawn != 0)) drawn = engine() % longest + 1;
    return (static_cast<int>(drawn) + multiple - 1) / multiple * multiple;
  };
  Product product;
  for (usize i = 0; i <= index; ++i) product = {side(i % 2 == 0), side(i % 2 == 0), side(i % 2 == 0)};
  return product;
}

Result random_shape(Bench& bench) {
  const Product product =
      random_product(bench["seed"], narrow_setting<u16>(bench, "case"), size_setting(bench, "multiple"));
  bench.label = detail::format("{}x{}x{}", product.m, product.n, product.k);
  Contest& contest = Contest::of(bench, product);
  return contest.on_device(library_call(bench, contest, product), {.warm_up = 0, .timed = 5});
}

const Register sweep_row{{"sweep.bf16", "cuBLAS", 0.95, 1.0, with_choices({{"case", 0}, {"seed", 1}, {"multiple", 1}}),
                          random_shape, true, 100}};

}  // namespace
}  // namespace bench
