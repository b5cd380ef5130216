// Products of tiles, and the pipeline, on each path that a device can take.
#include "../../samples/gemm.hpp"
#include "codegen/ptx_text.hpp"
#include "hardware/hardware.hpp"

namespace ruda::test {
namespace {

/// What Hopper, a later GPU and an earlier one do, and wgmma fed by `copy_async`.
KernelOptions each_path() {
  const int path = GENERATE(0, 1, 2, 3);
  KernelOptions options;
  if (path == 1 || path == 2) options.without = {Feature::wgmma, Feature::register_limits};
  if (path >= 2) options.without.insert(options.without.end(), {Feature::bulk_copy, Feature::stmatrix});
  return options;
}

struct Shapes {
  u32 m;
  u32 n;
  u32 k;
  bool is_a_transposed = false;
  bool is_b_transposed = true;
};

template <class A, class B, class Sum>
void check_product(const ComputeClient& client, const KernelOptions& options, Shapes shapes) {
  const auto [m, n, k, is_a_transposed, is_b_transposed] = shapes;
  INFO(name_of(dtype_of<A>) << " " << m << "x" << n << "x" << k << ", transposed " << is_a_transposed << is_b_transposed
                            << ", without " << options.without.size());
  const std::vector<A> a = small_numbers<A>(usize{m} * k, m + k);
  const std::vector<B> b = small_numbers<B>(usize{n} * k, n + 1);
  const Buffer<Sum> out = client.zeros<Sum>(usize{m} * n);
  Kernel{"product", options,
         [s = shapes](const View<A>& left, const View<B>& right, View<Sum>& product) {
    const SharedTile<A> a_tile = s.is_a_transposed ? SharedTile<A>(s.k, s.m).transposed() : SharedTile<A>(s.m, s.k);
    const SharedTile<B> b_tile = s.is_b_transposed ? SharedTile<B>(s.n, s.k).transposed() : SharedTile<B>(s.k, s.n);
    a_tile.load(left, {0, 0});
    b_tile.load(right, {0, 0});
    RegisterTile<Sum> sums(s.m, s.n, 3);
    sums.add_product(a_tile, b_tile);
    sums.store(product, {0, 0});
  }}.launch(client, {.units = team_size}, DeviceTensor(client.upload(a), {m, k}),
            DeviceTensor(client.upload(b), {n, k}).transpose(), DeviceTensor(out, {m, n}));
  std::vector<f64> wanted = host_product(widened(a), widened(b), k);
  for (f64& sum : wanted) sum += 3;
  CHECK_THAT(first_difference(widened(client.read(out)), wanted), Catch::Equals(""));
}

TEST_CASE("tiles multiply in every swizzle, orientation and type, by wgmma and by mma_sync", "[tile]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::mma})) return;
  const KernelOptions options{.without = GENERATE(std::vector<Feature>{}, std::vector{Feature::wgmma})};
  check_product<f16, f16, f32>(client, options, {64, 8, 16});
  check_product<bf16, bf16, f32>(client, options, {128, 24, 96});
  check_product<f16, f16, f32>(client, options, {64, 16, 128});
  check_product<f16, f16, f32>(client, options, {128, 48, 32, true, false});
  check_product<bf16, bf16, f32>(client, options, {64, 96, 16, false, false});
  check_product<f16, f16, f32>(client, options, {64, 128, 48, true, false});
  check_product<tf32, tf32, f32>(client, options, {64, 16, 64});
  check_product<f32, f32, f32>(client, options, {64, 24, 40});
  check_product<f32, f32, f32>(client, options, {128, 16, 16, true, false});
  check_product<i8, u8, i32>(client, options, {64, 32, 64});
  if (client.device().target.has(Feature::mma_fp8)) check_product<e4m3, e5m2, f32>(client, options, {64, 16, 128});
}

TEST_CASE("blocks of tiles multiply, and a product feeds the next from registers", "[tile]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::mma})) return;
  const KernelOptions options{.without = GENERATE(std::vector<Feature>{}, std::vector{Feature::wgmma})};
  const std::vector<f16> x = small_numbers<f16>(128 * 128, 1, 2);
  const Buffer<f32> out = client.zeros<f32>(128 * 16);
  Kernel{"chain", options, [](const View<f16>& in, View<f32>& result) {
    const SharedTile<f16> all(128, 128);
    all.row_block(TEAM_POS, 64).load(in, {64 * TEAM_POS, 0});
    sync_group();
    RegisterTile<f32> first(64, 32);
    first.add_product(all.row_block(TEAM_POS, 64).column_block(3, 32),
                      all.row_block(1, 32).column_block(0, 32).transposed());
    RegisterTile<f32> second(64, 16);
    second.add_product(first.as<f16>(), all.column_block(TEAM_POS, 64).column_block(1, 16).row_block(2, 32));
    second.store(result, {64 * TEAM_POS, 0});
  }}.launch(client, {.units = 2 * team_size}, DeviceTensor(client.upload(x), {128, 128}), DeviceTensor(out, {128, 16}));

  const std::vector<f64> wide = widened(x);
  std::vector<f64> wanted(out.size());
  for (usize row = 0; row < 128; ++row) {
    for (usize middle = 0; middle < 32; ++middle) {
      const f64 first =
          std::inner_product(&wide[row * 128 + 96], &wide[row * 128 + 96] + 32, &wide[(32 + middle) * 128], 0.0);
      for (usize j = 0; j < 16; ++j) wanted[row * 16 + j] += first * wide[(64 + middle) * 128 + row / 64 * 64 + 16 + j];
    }
  }
  CHECK_THAT(first_difference(widened(client.read(out)), wanted), Catch::Equals(""));
}

TEST_CASE("a pipeline carries a product of awkward size round its stages and across tiles", "[tile][lower_targets]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::barriers})) return;
  const KernelOptions options = each_path();
  // On a GPU, more tiles than groups.
  const bool is_large = client.device().is_gpu();
  const sample::Gemm gemm{.columns = is_large ? 128U : 64U, .depth = 32, .stages = 3, .band = 2};
  const auto kernel = gemm.kernel(options);
  for (const auto& [m, n, k] : {std::array<usize, 3>{1, 8, 8}, {is_large ? 4300U : 270U, is_large ? 520U : 72U, 104}}) {
    INFO(m << "x" << n << "x" << k << ", without " << options.without.size());
    const std::vector<bf16> a = small_numbers<bf16>(m * k, 1, 1);
    const std::vector<bf16> b = small_numbers<bf16>(n * k, 2, 1);
    const Buffer<bf16> c = client.upload(std::vector<bf16>((m + 1) * n, 999));
    kernel.launch(client, gemm.grid(client.device()), DeviceTensor(client.upload(a), {m, k}),
                  DeviceTensor(client.upload(b), {n, k}), DeviceTensor(c.slice(0, m * n), {m, n}));
    std::vector<f64> wanted = host_product(widened(a), widened(b), k);
    wanted.resize(c.size(), bf16(999));
    CHECK_THAT(first_difference(widened(client.read(c)), wanted), Catch::Equals(""));
  }
}

TEST_CASE("teams take turns with products that they start from two rings", "[tile][lower_targets]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::barriers})) return;
  const KernelOptions options = each_path();
  const bool can_end_early = std::ranges::count(options.without, Feature::bulk_copy) != 0;
  constexpr usize rows = 48;
  const usize used = can_end_early ? 41 : rows;
  const std::vector<f16> x = small_numbers<f16>(128 * 16, 1, 2);
  const std::vector<f16> y = small_numbers<f16>(rows * 16, 2, 2);
  const std::vector<f32> shifts = small_numbers<f32>(rows, 3);
  const Buffer<f32> out = client.zeros<f32>(x.size());
  // (x * y^T + shifts) * y
  Kernel{"rings", options,
         [=](const View<f16>& left, const View<f16>& right, const View<f32>& added, View<f32>& result) {
    const SharedTile<f16> own(128, 16);
    const SharedTiles<f16> blocks(2, 16, 16);
    const Shared<f32> runs = Shared<f32>::aligned(2 * 16, 16);
    Pipeline pipeline(2, 2);
    const Ring once = pipeline.add_ring(1);
    pipeline.run([&] {
      once.produce([&](const ProducerStage& stage) { stage.load(own, left, {0, 0}); });
      for_(0, rows, 16, [&](const Val<usize>& row) {
        pipeline.produce([&](const ProducerStage& stage) {
          can_end_early ? stage.load_until(blocks[stage], right, {row, 0}, used)
                        : stage.load(blocks[stage], right, {row, 0});
          stage.load_run(runs, stage * 16, added, {0, row}, 16);
        });
      });
    }, [&] {
      const Turns turns(2);
      once.acquire();
      RegisterTile<f32> sums(64, 16, 99);
      for_(0, rows, 16, [&](const Val<usize>& row) {
        const Val<u32> stage = pipeline.acquire();
        RegisterTile<f32> first(64, 16);
        turns.take();
        first.start_product(own.row_block(TEAM_POS, 64), blocks[stage].transposed(), false);
        turns.pass();
        wait_products();
        const RegisterFactor<f16> second(
            first.map(first.column_indices(), [&](auto sum, auto column) { return sum + runs[stage * 16 + column]; }));
        sums.start_product(second, blocks[stage], row != 0);
        wait_products();
        pipeline.release(stage);
      });
      sums.store(result, {64 * TEAM_POS, 0});
    });
  }}.launch(client, {.units = Pipeline::units(2)}, DeviceTensor(client.upload(x), {128, 16}),
            DeviceTensor(client.upload(y), {rows, 16}), DeviceTensor(client.upload(shifts), {1, rows}),
            DeviceTensor(out, {128, 16}));

  const std::vector<f64> wide = widened(y);
  const std::vector<f64> first = host_product(widened(x), wide, 16);
  std::vector<f64> wanted(out.size());
  for (usize i = 0; i < wanted.size(); ++i) {
    for (usize k = 0; k < used; ++k) wanted[i] += (first[i / 16 * rows + k] + shifts[k]) * wide[k * 16 + i % 16];
  }
  CHECK_THAT(first_difference(widened(client.read(out)), wanted), Catch::Equals(""));
}

TEST_CASE("the sample's product picks each target's instructions", "[tile]") {
  const auto kernel = sample::Gemm{.columns = 64, .stages = 2}.kernel();
  const PtxText hopper(kernel, "sm_90a");
  CHECK(hopper.count({"wgmma.mma_async", "m64n64k16.f32.bf16.bf16"}) == 4);
  CHECK(hopper.count({"cp.async.bulk.tensor.2d.shared"}) >= 2);
  CHECK(hopper.count({"stmatrix"}) == 4);
  CHECK(hopper.count({"mma.sync"}) == 0);
  const PtxText ampere(kernel, "sm_80");
  CHECK(ampere.count({"mma.sync.aligned.m16n8k16"}) >= 32);
  CHECK(ampere.count({"cp.async.cg"}) >= 2);
  const PtxText later(kernel, "sm_120");
  CHECK(later.count({"mma.sync"}) >= 32);
  CHECK(later.count({"cp.async.bulk.tensor"}) >= 4);
  CHECK_FAILS(kernel.ptx("sm_75"), CompileError, "gemm.hpp", "sm_80");
}

TEST_CASE("products and pipelines refuse misuse at the user's line", "[tile]") {
  const auto multiply = []<class T>(T, u32 k, u32 b_rows) {
    traced([=](auto&) {
      RegisterTile<f32> sums(64, 32);
      sums.add_product(SharedTile<T>(64, k), SharedTile<T>(b_rows, 32));
    });
  };
  CHECK_FAILS(multiply(f16{}, 32, 16), TraceError, line(-3), "[64, 32] of f16 times [16, 32]", "shapes differ");
  CHECK_FAILS(multiply(f64{}, 32, 32), TraceError, "both factors are f32, or among");
  CHECK_FAILS(multiply(tf32{}, 32, 32), TraceError, "transposed()");
  CHECK_FAILS(multiply(i8{}, 32, 32), TraceError, "bytes in i32");
  CHECK_FAILS(traced([](auto&) { Pipeline(2, 1).consume([](auto) {}); }), TraceError, "second lambda");
  CHECK_FAILS(traced([](auto&) { Pipeline(2, 1, 2); }), TraceError, "readers", "not 2");
  CHECK_FAILS(traced([](auto&) { RegisterFactor<f16>(RegisterTile<f32>(64, 8)); }), TraceError, "16 columns, not 8");
  const auto goes_on = [](Array<i32>& out) {
    Pipeline(2, 1).run([] {}, [] {});
    out[0] = 1;
  };
  CHECK_FAILS(traced(goes_on), TraceError, line(-2), "ends the kernel");

  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::barriers})) return;
  const Kernel idle{"idle", [] { Pipeline(2, 1).run([] {}, [] {}); }};
  CHECK_FAILS(idle.launch(client, {.units = 384}), ArgumentError, "max_units of 256");
  idle.launch(client, {.units = 128});
  CHECK_FAILS(client.sync(), AssertionError, "groups of 256 units, not 128");
}

}  // namespace
}  // namespace ruda::test
