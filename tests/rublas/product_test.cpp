// Every path of a product against f64: small on the CPU device, and large on a GPU.
#include <set>

#include "support/matrices.hpp"

namespace ruda::test {
namespace {

using blas::Path;

struct Case {
  DType dtype = DType::bf16;
  usize m = 0;
  usize n = 0;
  usize k = 0;
  std::array<Layout, 3> layouts{};
  std::optional<DType> output{};
  blas::Tiling tiling{};
};

Path each_path() { return GENERATE(Path::wgmma, Path::mma_sync, Path::registers, Path::few_rows); }

DType sum_of(DType dtype) { return is_integer(dtype) ? DType::i32 : (dtype == DType::f64 ? DType::f64 : DType::f32); }

void check_product(const ComputeClient& client, Path path, Case given) {
  if (!has_path(client, path, given.dtype)) return;
  if (path == Path::few_rows) given.m = (given.m + 7) % 8 + 1;
  const auto [dtype, m, n, k, layouts, output, tiling] = given;
  INFO("path " << static_cast<int>(path) << ", " << name_of(dtype) << " " << m << "x" << n << "x" << k << ", layouts "
               << static_cast<int>(layouts[0]) << static_cast<int>(layouts[1]) << static_cast<int>(layouts[2]));
  const DeviceTensor a = random_tensor(client, dtype, {m, k}, 1, layouts[0]);
  const DeviceTensor b = random_tensor(client, dtype, {k, n}, 2, layouts[1]);
  const DeviceTensor out = random_tensor(client, output.value_or(sum_of(dtype)), {m, n}, 3, layouts[2]);
  const auto gaps = [&] {
    return std::ranges::count(values_of(client, storage_of(out)), 99) - std::ranges::count(values_of(client, out), 99);
  };
  const auto gaps_before = gaps();
  library::with_checks([&] { blas::matmul_into(client, a, b, out, {.path = path, .tiling = tiling}); });
  check_sums(client, out, reference_product(client, a, b), k, sum_of(dtype), dtype);
  CHECK(gaps() == gaps_before);
}

/// An extent that spans several tiles on a GPU, and as few as it can on the CPU.
usize scaled(const ComputeClient& client, usize small) { return client.device().is_gpu() ? small + 768 : small; }

TEST_CASE("each path multiplies each of its types", "[blas]") {
  const ComputeClient client = each_device();
  const Path path = each_path();
  using enum DType;
  for (const DType dtype : {f16, bf16, tf32, f32, f64, e4m3, e5m2, i8, u8, i32}) {
    check_product(
        client, path,
        {dtype, scaled(client, 67), scaled(client, 40), scaled(client, 144), {Layout::rows, Layout::columns}});
  }
}

TEST_CASE("each path takes factors and outputs in any layout", "[blas]") {
  const ComputeClient client = each_device();
  const Path path = each_path();
  using enum Layout;
  const usize m = scaled(client, 70);
  const usize n = scaled(client, 75);
  const usize k = scaled(client, 37);
  check_product(client, path, {DType::bf16, m, n, k, {rows, rows, rows}, DType::bf16});
  check_product(client, path, {DType::f16, m, n, k, {columns, padded, padded}, DType::f16});
  check_product(client, path, {DType::bf16, m, n, k, {strided, strided, columns}});
  check_product(client, path, {DType::tf32, m, n, k, {columns, rows, strided}});
  check_product(client, path, {DType::i8, m, n, k, {columns, rows, padded}, DType::f64});
  check_product(client, path, {DType::f64, m, n, k, {columns, rows, rows}});
}

TEST_CASE("each path takes sizes of 0 and 1, and splits K", "[blas]") {
  const ComputeClient client = each_device();
  const Path path = each_path();
  for (const auto& [m, n, k] :
       {std::array<usize, 3>{1, 1, 1}, {0, 5, 3}, {5, 0, 3}, {5, 3, 0}, {1, 9, 70}, {9, 1, 70}, {9, 7, 1}}) {
    check_product(client, path, {DType::bf16, m, n, k});
  }
  check_product(client, path,
                {.m = 30, .n = 21, .k = scaled(client, 600), .output = DType::bf16, .tiling = {.splits = 3}});
  check_product(client, path, {.dtype = DType::i8, .m = 30, .n = 21, .k = 900, .tiling = {.splits = 200}});
}

TEST_CASE("wgmma multiplies in each of its tilings", "[blas]") {
  const ComputeClient client = each_device();
  using enum Layout;
  const usize m = client.device().is_gpu() ? 4200 : 260;
  const usize n = client.device().is_gpu() ? 1304 : 136;
  check_product(
      client, Path::wgmma,
      {DType::bf16, m, n, 328, {rows, columns, rows}, DType::bf16, {.rows = 128, .columns = 256, .cluster = 2}});
  check_product(
      client, Path::wgmma,
      {DType::f16, m, n - 1, 72, {columns, padded, rows}, DType::f16, {.rows = 128, .columns = 128, .cluster = 2}});
  check_product(
      client, Path::wgmma,
      {DType::bf16, m, n, 200, {rows, columns, rows}, DType::bf16, {.rows = 128, .columns = 256, .stages = 4}});
  check_product(client, Path::wgmma,
                {DType::e5m2, m, n, 272, {rows, columns, rows}, DType::bf16, {.rows = 128, .columns = 192}});
  check_product(client, Path::wgmma,
                {DType::bf16, m, n, 40, {rows, rows, rows}, {}, {.rows = 128, .columns = 64, .cluster = 4}});
  check_product(client, Path::wgmma,
                {DType::e4m3, m, n, 160, {rows, columns, rows}, DType::bf16, {.rows = 256, .columns = 128}});
}

TEST_CASE("seeded random products are right, and the same on every run", "[blas]") {
  const ComputeClient client = each_device();
  std::mt19937 random(7);
  const auto side = [&] {
    return static_cast<usize>(
        std::pow(client.device().is_gpu() ? 2500.0 : 90.0, std::generate_canonical<f64, 32>(random)));
  };
  for (int round = 0; round < 8; ++round) {
    const std::array layouts{Layout{static_cast<u8>(random() % 2)}, Layout{static_cast<u8>(random() % 2)},
                             Layout::rows};
    check_product(client, Path::automatic, {DType::bf16, side(), side(), side(), layouts, DType::bf16});
  }
  const DeviceTensor a = random_tensor(client, DType::f16, {40, 5000}, 1);
  const DeviceTensor b = random_tensor(client, DType::f16, {5000, 24}, 2);
  const auto run = [&] { return values_of(client, blas::matmul(client, a, b, {.output = DType::f32})); };
  const std::vector<f64> first = run();
  for (int round = 0; round < 3; ++round) CHECK((run() == first));
}

TEST_CASE("batches broadcast on each path", "[blas]") {
  const ComputeClient client = each_device();
  const Path path = each_path();
  if (!has_path(client, path, DType::f16)) return;
  const auto check = [&](const Shape& a_shape, const Shape& b_shape, std::vector<usize> batch) {
    INFO(to_string(a_shape) << " by " << to_string(b_shape));
    const DeviceTensor a = random_tensor(client, DType::f16, a_shape, 1);
    const DeviceTensor b = random_tensor(client, DType::f16, b_shape, 2);
    const auto spread = [&](const DeviceTensor& factor) {
      std::vector<usize> shape = batch;
      shape.insert(shape.end(), factor.shape().end() - 2, factor.shape().end());
      return factor.expand(Shape(shape));
    };
    library::with_checks([&] {
      check_sums(client, blas::matmul(client, a, b, {.path = path}), reference_product(client, spread(a), spread(b)),
                 a_shape[-1], DType::f32);
    });
  };
  check({3, 5, 24}, {3, 24, 40}, {3});
  check({2, 1, 5, 23}, {3, 23, 40}, {2, 3});
  check({2, 2, 2, 24}, {24, 40}, {2, 2});
  check({5, 24}, {3, 24, 40}, {3});
  check({0, 5, 24}, {1, 24, 40}, {0});
}

TEST_CASE("groups of rows have their own matrices, on each path", "[blas]") {
  const ComputeClient client = each_device();
  const Path path = GENERATE(Path::wgmma, Path::mma_sync, Path::registers);
  if (!has_path(client, path, DType::bf16)) return;
  const std::vector<i32> counts{3, 0, static_cast<i32>(scaled(client, 130)), 64, 1, 0};
  const auto rows = static_cast<usize>(std::reduce(counts.begin(), counts.end()));
  const DeviceTensor a = random_tensor(client, DType::bf16, {rows, 40}, 1);
  const DeviceTensor b = random_tensor(client, DType::bf16, {6, 40, 24}, 2, Layout::columns);
  const auto run = [&](const std::vector<i32>& given) {
    return blas::grouped_matmul(client, a, b, client.upload(given, {6}), {.path = path});
  };
  library::with_checks([&] {
    const DeviceTensor out = run(counts);
    usize first = 0;
    for (usize group = 0; group < counts.size(); first += static_cast<usize>(counts[group++])) {
      const usize end = first + static_cast<usize>(counts[group]);
      check_sums(client, out.slice(0, first, end),
                 reference_product(client, a.slice(0, first, end), b.select(0, group)), 40, DType::f32);
    }
    for (const i32 last : {1, -1, std::numeric_limits<i32>::max()}) {
      std::vector<i32> wrong = counts;
      wrong.back() = last;
      run(wrong);
      CHECK_FAILS(client.sync(), AssertionError, "grouped_matmul", "add up to the " + std::to_string(rows));
    }
  });
}

TEST_CASE("a thousand shapes need at most 40 kernels, and little workspace", "[blas]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceInfo device = library::typical_device(codegen::Target::parse(GENERATE("sm_90a", "sm_80")));
  const Buffer<u8> arena = client.empty_bytes(usize{3} << 27);
  const usize multiple = GENERATE(1, 8);
  std::mt19937 random(3);
  std::set<std::pair<ir::Hash, std::string>> kernels;
  for (int round = 0; round < 1000; ++round) {
    const auto side = [&] {
      const usize drawn = round % 2 == 0
                              ? 1 + random() % 8192
                              : static_cast<usize>(std::pow(8192.0, std::generate_canonical<f64, 32>(random)));
      return (drawn + multiple - 1) / multiple * multiple;
    };
    const std::array sides{side(), side(), side()};
    const auto [m, n, k] = sides;
    const auto matrix = [&](usize i, usize rows, usize columns) {
      return DeviceTensor(arena.slice(i << 27, (i << 27) + 2 * rows * columns).raw(), DType::bf16, {rows, columns});
    };
    // Whatever would take more than is allowed fails to be allocated.
    client.trim_memory();
    client.limit_memory(client.memory_usage().reserved_bytes + 2 * (m * k + n * k + m * n) + (usize{32} << 20));
    const auto call = [&] { blas::matmul_into(client, matrix(0, m, k), matrix(1, n, k).transpose(), matrix(2, m, n)); };
    const auto planned = library::plan(device, call);
    client.limit_memory(~usize{0});
    for (const auto& launch : planned)
      kernels.emplace(launch.program.hash(), launch.program.name() + " " + to_string(launch.variant));
  }
  std::string names;
  for (const auto& kernel : kernels) names += kernel.second + '\n';
  INFO(names);
  CHECK(kernels.size() <= 40);
}

}  // namespace
}  // namespace ruda::test
