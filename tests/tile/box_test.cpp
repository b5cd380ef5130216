// Tiles whose rows are boxes of a view, and windows of other tiles.
#include "hardware/hardware.hpp"

namespace ruda::test {
namespace {

TEST_CASE("a tile is loaded from a box, multiplied in overlapping windows, and stored to a box", "[tile]") {
  const ComputeClient client = each_device();
  if (!has_or_skip(client, {Feature::bulk_copy})) return;
  constexpr usize height = 7;
  constexpr usize width = 6;
  const std::vector<f16> image = small_numbers<f16>(height * width * 16, 1);
  const std::vector<f16> weight = small_numbers<f16>(8 * 32, 2);
  const Buffer<f32> out = client.zeros<f32>(height * width * 8);
  // Each pixel and the one above it, times the weight. Then the one below it, times the weight's first half.
  Kernel{"boxes",
         [](const View<f16>& pixels, const View<f16>& weights, View<f32>& result) {
    const SharedTile<f16> patch(80, 16);
    const SharedTile<f16> taps(8, 16);
    const SharedTile<f16> more_taps(8, 16);
    Pipeline pipeline(1, 1);
    pipeline.run([&] {
      pipeline.produce([&](const ProducerStage& stage) {
        stage.load_box(patch, pixels, {-1, 0, 0}, {10, 8});
        stage.load(taps, weights, {0, 0});
        stage.load(more_taps, weights, {0, 16});
      });
    }, [&] {
      pipeline.acquire();
      RegisterTile<f32> sums(64, 8);
      const SharedTile<f16> both = patch.row_windows(2, 64, 8);
      sums.add_product(both.column_block(0, 16), taps.transposed());
      sums.add_product(both.column_block(1, 16), more_taps.transposed());
      sums.add_product(patch.row_window(16, 64), taps.transposed());
      const SharedTile<f32> staged(64, 8);
      sums.store(staged);
      staged.store_box(result, {0, 0, 0}, {8, 8});
    });
  }}.launch(client, {.units = Pipeline::units(1)}, DeviceTensor(client.upload(image), {height, width, 16}),
            DeviceTensor(client.upload(weight), {8, 32}), DeviceTensor(out, {height, width, 8}));

  std::vector<f64> wanted(out.size());
  for (usize i = 0; i < wanted.size(); ++i) {
    for (usize k = 0; k < 48; ++k) {
      const usize pixel = i / 8 + k / 16 * width - width;
      if (pixel < height * width)
        wanted[i] += static_cast<f64>(image[pixel * 16 + k % 16]) * static_cast<f64>(weight[i % 8 * 32 + k % 32]);
    }
  }
  CHECK_THAT(first_difference(widened(client.read(out)), wanted), Catch::Equals(""));
}

TEST_CASE("boxes and windows refuse what does not suit their tile", "[tile]") {
  CHECK_FAILS(traced([](auto&) { SharedTile<f16>(32, 64).row_window(24, 16); }), TraceError, line(0), "a tile with 32");
  CHECK_FAILS(traced([](auto&) { SharedTile<f16>(32, 64).row_windows(2, 16, 4); }), TraceError, "multiples of 8");
  CHECK_FAILS(traced([](auto&) { SharedTile<f16>(32, 128).row_windows(2, 16, 8); }), TraceError, "single panel");
  const Kernel misfit{"misfit", [](View<f16>& out) { SharedTile<f16>(32, 64).store_box(out, {0, 0, 0}, {4, 4}); }};
  CHECK_FAILS(misfit.ptx("sm_90"), TraceError, line(-1), "the tile's 32 rows");
}

}  // namespace
}  // namespace ruda::test
