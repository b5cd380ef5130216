// What is peculiar to the paths other than wgmma: their tilings, their refusals, and the code that they become.
#include <random>
#include <set>

#include "support/matrices.hpp"

namespace ruda::test {
namespace {

using blas::Path;
using enum Layout;

struct Case {
  DType dtype;
  std::array<usize, 3> sides;
  std::array<Layout, 2> layouts;
  blas::Tiling tiling{};
  std::optional<DType> right{};
  std::optional<DType> sum{};
};

/// As `padded`, but transposed where `layout` is `columns`. So an aligned factor can end within 16 bytes either way.
DeviceTensor factor(const ComputeClient& client, DType dtype, usize down, usize across, Layout layout, unsigned seed) {
  if (layout != columns) return random_tensor(client, dtype, {down, across}, seed, layout);
  return random_tensor(client, dtype, {across, down}, seed, padded).transpose();
}

void check_case(const ComputeClient& client, Path path, const Case& given) {
  if (!has_path(client, path, given.dtype)) return;
  const auto [m, n, k] = given.sides;
  const blas::Tiling& tiling = given.tiling;
  INFO(name_of(given.dtype) << " " << m << "x" << n << "x" << k << " in " << tiling.rows << "x" << tiling.columns << "x"
                            << tiling.depth);
  const DeviceTensor a = factor(client, given.dtype, m, k, given.layouts[0], 1);
  const DeviceTensor b = factor(client, given.right.value_or(given.dtype), k, n, given.layouts[1], 2);
  const DType sum =
      given.sum.value_or(is_integer(given.dtype) ? DType::i32 : (given.dtype == DType::f64 ? DType::f64 : DType::f32));
  const Sums wanted = reference_product(client, a, b);
  const auto run = [&] {
    check_sums(client, blas::matmul(client, a, b, {.output = sum, .sum = sum, .path = path, .tiling = tiling}), wanted,
               k, sum, given.dtype);
  };
  // A GPU has the time for both variants, and only the unchecked one has wide accesses throughout.
  if (client.device().is_gpu()) run();
  library::with_checks(run);
}

/// What a product of fresh matrices would launch, and in which orientation: "nt" has `b` transposed.
std::vector<library::PlannedLaunch> plan(std::string_view target, DType dtype, std::array<usize, 3> sides,
                                         std::string_view turns, const blas::Options& options = {}) {
  const ComputeClient client = ComputeClient::open("cpu");
  const auto matrix = [&](usize down, usize across, char turn) {
    return turn == 'n' ? client.empty_tensor({down, across}, dtype)
                       : client.empty_tensor({across, down}, dtype).transpose();
  };
  const auto [m, n, k] = sides;
  return library::plan(library::typical_device(codegen::Target::parse(target)),
                       [&] { blas::matmul(client, matrix(m, k, turns[0]), matrix(k, n, turns[1]), options); });
}

TEST_CASE("registers multiplies in each of its tilings", "[blas][tiling]") {
  const ComputeClient client = each_device();
  const Path path = Path::registers;
  check_case(client, path, {DType::f32, {130, 261, 27}, {padded, columns}, {.rows = 128, .columns = 256}});
  check_case(client, path, {DType::f32, {259, 130, 19}, {columns, padded}, {.rows = 256}});
  check_case(client, path, {DType::f32, {133, 130, 51}, {padded, padded}, {.rows = 128, .columns = 128}});
  check_case(client, path, {DType::f16, {70, 130, 41}, {columns, columns}, {.rows = 64, .band = 1}, {}, DType::f64});
}

TEST_CASE("mma_sync multiplies in each of its tilings, and mixes types of one byte", "[blas][tiling]") {
  const ComputeClient client = each_device();
  const Path path = Path::mma_sync;
  check_case(client, path, {DType::bf16, {130, 261, 163}, {columns, padded}, {128, 256, 32, 3}});
  check_case(client, path, {DType::tf32, {259, 130, 69}, {padded, padded}, {256, 128, 16, 2}});
  check_case(client, path, {DType::f16, {130, 131, 197}, {padded, columns}, {128, 128, 64, 3}});
  check_case(client, path, {DType::f64, {130, 131, 83}, {columns, columns}, {128, 128, 16, 3}});
  check_case(client, path, {DType::f64, {130, 67, 75}, {padded, padded}, {128, 64, 8, 5}});
  check_case(client, path, {DType::u8, {67, 130, 300}, {padded, columns}, {64, 128, 64}, DType::i8});
  check_case(client, path, {DType::e5m2, {67, 66, 530}, {padded, columns}, {64, 64, 256, 2}, DType::e4m3});
}

TEST_CASE("wgmma multiplies in the pairs of tiles that only linear layers get", "[blas][tiling]") {
  const ComputeClient client = each_device();
  for (const auto [down, across] : {std::array{128U, 224U}, {128U, 160U}, {256U, 128U}, {64U, 128U}}) {
    const usize m = client.device().is_gpu() ? 9000 : down + 40;
    check_case(client, Path::wgmma,
               {DType::bf16, {m, across + 40, 72}, {padded, columns}, {.rows = down, .columns = across, .cluster = 2}});
  }
}

TEST_CASE("wgmma's teams take turns with whole tiles", "[blas][tiling]") {
  const ComputeClient client = each_device();
  const Path path = Path::wgmma;
  // Several tiles for each group.
  const usize m = client.device().is_gpu() ? 9000 : 330;
  check_case(client, path, {DType::bf16, {m, 70, 130}, {padded, columns}, {64, 32, 64, 2, 1, 1, 0, 2}});
  check_case(client, path, {DType::f16, {m, 130, 70}, {columns, padded}, {128, 64, 64, 3, 2, 2, 0, 2}});
  check_case(client, path, {DType::i8, {m, 200, 20}, {padded, columns}, {.rows = 128, .columns = 192, .turns = 2}});
  CHECK_FAILS(plan("sm_90a", DType::f16, {64, 64, 64}, "nt", {.tiling = {.rows = 128, .columns = 256, .turns = 2}}),
              ArgumentError, "2 turns", "128 by 256");
}

TEST_CASE("few_rows multiplies in each of its tilings, and takes few columns", "[blas][tiling]") {
  const ComputeClient client = each_device();
  const Path path = Path::few_rows;
  check_case(client, path, {DType::bf16, {1, 37, 2685}, {rows, columns}});
  check_case(client, path, {DType::f32, {37, 3, 2685}, {rows, rows}, {.rows = 4, .depth = 512}});
  check_case(client, path, {DType::f16, {2, 136, 333}, {rows, rows}, {.rows = 2, .splits = 2}});
  check_case(client, path, {DType::f64, {2, 3, 2685}, {columns, columns}, {.rows = 2, .columns = 4}});
  check_case(client, path, {DType::f32, {1, 300, 47}, {rows, columns}, {.columns = 256}});
  check_case(client, path, {DType::f32, {5, 300, 47}, {rows, rows}, {.rows = 2, .columns = 256}});
  check_case(client, path, {DType::u8, {35, 1, 1100}, {columns, rows}, {.columns = 32}, DType::i8});
}

TEST_CASE("few columns get the epilogue's arguments the right way round", "[blas][tiling]") {
  const ComputeClient client = each_device();
  const DeviceTensor a = random_tensor(client, DType::i32, {21, 9}, 1);
  const DeviceTensor b = random_tensor(client, DType::i32, {9, 3}, 2);
  const DeviceTensor down = random_tensor(client, DType::i32, {21, 1}, 3);
  const DeviceTensor across = random_tensor(client, DType::i32, {3}, 4);
  const blas::Epilogue mix([](Val<i32> sum, Val<i32> x, Val<i32> y) { return sum * x + y; });
  std::vector<f64> wanted = reference_product(client, a, b).values;
  const std::array given{values_of(client, down), values_of(client, across)};
  for (usize i = 0; i < wanted.size(); ++i) wanted[i] = wanted[i] * given[0][i / 3] + given[1][i % 3];
  CHECK(values_of(client, blas::matmul(client, a, b, {.epilogue = mix(down, across), .path = Path::few_rows})) ==
        wanted);
}

TEST_CASE("a path refuses what it cannot do, and says what it can", "[blas][tiling]") {
  const auto run = [](std::string_view target, DType dtype, Path path, const blas::Tiling& tiling) {
    plan(target, dtype, {64, 64, 64}, "nt", {.path = path, .tiling = tiling});
  };
  using enum DType;
  CHECK_FAILS(run("sm_80", f32, Path::registers, {.rows = 96}), ArgumentError, "Path::registers", "96", "128x128");
  CHECK_FAILS(run("sm_80", f64, Path::registers, {.columns = 256}), ArgumentError, "64x64, 128x128, 32x32");
  CHECK_FAILS(run("sm_80", f32, Path::registers, {.depth = 12}), ArgumentError, "Tiling::depth = 12", "8, 16");
  CHECK_FAILS(run("sm_80", f32, Path::registers, {.cluster = 2}), ArgumentError, "Tiling::cluster = 2");
  CHECK_FAILS(run("sm_80", f32, Path::registers, {.splits = 999}), ArgumentError, "Tiling::splits = 999", "at most");
  CHECK_FAILS(run("sm_86", f16, Path::mma_sync, {128, 256, 64, 3}), ArgumentError, "147456 bytes", "101376");
  CHECK_FAILS(run("sm_75", f16, Path::mma_sync, {}), ArgumentError, "sm_80 or later");
  CHECK_FAILS(run("sm_86", e4m3, Path::mma_sync, {}), ArgumentError, "sm_89 or later");
  CHECK_FAILS(run("sm_80", f32, Path::mma_sync, {}), ArgumentError, "tf32");
  CHECK_FAILS(run("sm_80", f32, Path::few_rows, {}), ArgumentError, "at most 8 rows or 8 columns");
}

TEST_CASE("each GPU gets a path that it has, whose loop moves 16 bytes at a time", "[blas][tiling]") {
  const auto check = [](std::string_view target, DType dtype, std::array<usize, 3> sides, std::string_view turns,
                        const std::string& name, const std::string& instruction) {
    INFO(target << " " << name_of(dtype) << " " << sides[0] << " " << turns);
    const library::PlannedLaunch launch = plan(target, dtype, sides, turns).at(0);
    CHECK(launch.program.name() == name);
    CHECK(launch.program.ptx(target, launch.variant).find(instruction) != std::string::npos);
  };
  check("sm_75", DType::f32, {512, 512, 64}, "nn", "blas.registers", "ld.global.nc.v4.b32");
  check("sm_86", DType::f64, {512, 512, 64}, "tn", "blas.mma_sync", "mma.sync.aligned.m8n8k4");
  check("sm_90a", DType::f64, {512, 512, 64}, "nt", "blas.mma_sync", "mma.sync.aligned.m16n8k8");
  check("sm_89", DType::e4m3, {512, 512, 64}, "nt", "blas.mma_sync", "cp.async.cg");
  check("sm_80", DType::bf16, {4, 512, 64}, "nn", "blas.few_rows", "ld.global.nc.v4.b32");
  check("sm_90a", DType::bf16, {1, 512, 64}, "nt", "blas.few_rows", "ld.global.nc.v4.b32");
  CHECK(plan("sm_90a", DType::bf16, {4, 512, 64}, "nn").back().program.name() == "blas.wgmma");
  CHECK(plan("sm_90a", DType::bf16, {4, 511, 64}, "nn").back().program.name() == "blas.few_rows");
}

TEST_CASE("a thousand shapes of the wider floats need at most 40 kernels", "[blas][tiling]") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const std::string_view turns = GENERATE("nn", "nt");
  std::mt19937 random(5);
  const auto side = [&] { return static_cast<usize>(std::pow(8192.0, std::generate_canonical<f64, 32>(random))); };
  std::set<std::pair<ir::Hash, std::string>> kernels;
  for (int round = 0; round < 1000; ++round) {
    for (const auto& launch : plan("sm_90a", dtype, {side(), side(), side()}, turns)) {
      kernels.emplace(launch.program.hash(), launch.program.name() + " " + to_string(launch.variant));
    }
  }
  std::string names;
  for (const auto& kernel : kernels) names += kernel.second + '\n';
  INFO(name_of(dtype) << " " << turns << "\n" << names);
  CHECK(kernels.size() <= 40);
}

}  // namespace
}  // namespace ruda::test
