// What convolutions launch on each target, and their offsets past 32 bits.
#include <ruda/rudnn/convolution.hpp>
#include <ruda/ruprim/copy.hpp>

#include "support/matrices.hpp"

namespace ruda::test {
namespace {

using Path = dnn::ConvolutionPath;

DeviceTensor empty_images(const ComputeClient& client, usize outer, usize channels, usize side, DType dtype) {
  return client.empty_tensor({outer, side, side, channels}, dtype).permute({0, 3, 1, 2});
}

TEST_CASE("each target convolves with its own instructions, and unfolds nothing", "[convolution][targets]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const auto check = [&](const char* target, DType dtype, usize groups, const std::string& path,
                         const char* instruction) {
    CAPTURE(target, dtype, groups);
    const DeviceTensor x = empty_images(client, 64, 128, 56, dtype);
    const DeviceTensor weight = empty_images(client, 128, 128 / groups, 3, dtype);
    const DeviceTensor out = empty_images(client, 64, 128, 56, dtype);
    const dnn::ConvolutionOptions options{.padding = {1}, .groups = groups};
    const DeviceInfo device = library::typical_device(codegen::Target::parse(target));
    // Less than one more image tensor can be allocated.
    client.trim_memory();
    client.limit_memory(client.memory_usage().reserved_bytes + (usize{40} << 20));
    auto launches = library::plan(device, [&] {
      dnn::convolution_into(client, x, weight, out, options);
      dnn::convolution_backward_data_into(client, out, weight, x, options);
      dnn::convolution_backward_weight_into(client, out, x, weight, options);
    });
    client.limit_memory(~usize{0});
    std::erase_if(launches, [](const auto& launch) { return !launch.program.name().starts_with("dnn."); });
    REQUIRE(launches.size() == 3);
    for (const library::PlannedLaunch& launch : launches) CHECK_THAT(launch.program.name(), Catch::EndsWith(path));
    for (const library::PlannedLaunch& launch : {launches.front(), launches.back()}) {
      const std::string ptx = launch.program.ptx(target, launch.variant);
      CHECK_THAT(ptx, Mentions{instruction});
      if (dtype == DType::f32) CHECK_THAT(ptx, !Mentions{"mma"});
    }
  };
  check("sm_90a", DType::bf16, 1, "wgmma", "cp.async.bulk.tensor.4d");
  check("sm_90a", DType::f16, 32, "wgmma", "wgmma.mma_async");
  check("sm_90a", DType::bf16, 128, "direct", "ld.global.v4");
  check("sm_80", DType::f16, 1, "gather", "mma.sync");
  check("sm_86", DType::f32, 1, "gather", "ld.shared.v");
  check("sm_120", DType::bf16, 4, "gather", "mma.sync");
  check("sm_75", DType::f16, 1, "direct", "fma.rn.f32");
}

TEST_CASE("convolutions reach past 2^31 elements", "[.large][convolution_large]") {
  const std::optional<ComputeClient> gpu = gpu_or_skip();
  if (!gpu) return;
  const ComputeClient& client = *gpu;
  const DeviceTensor x = empty_images(client, 33, 64, 1024, DType::bf16);
  const DeviceTensor out = empty_images(client, 33, 64, 1024, DType::bf16);
  prim::fill(client, x, 0);
  prim::fill(client, x.select(0, 32).slice(1, 1022, 1024).slice(2, 1022, 1024), 1);
  for (const Path path : {Path::automatic, Path::gather, Path::direct}) {
    CAPTURE(path);
    const usize channels = path == Path::direct ? 1 : 64;
    const dnn::ConvolutionOptions options{.padding = {1}, .groups = 64 / channels, .path = path};
    const DeviceTensor weight = prim::full(client, {64, channels, 3, 3}, 1, DType::bf16);
    prim::fill(client, out, 7);
    dnn::convolution_into(client, x, weight, out, options);
    const auto corner = [&](const DeviceTensor& image) {
      return values_of(client, prim::contiguous(client, image.select(0, 63).select(0, 1023).slice(0, 1020, 1024)));
    };
    const auto each = static_cast<f64>(channels);
    CHECK(corner(out.select(0, 32)) == std::vector<f64>{0, 2 * each, 4 * each, 4 * each});
    CHECK(corner(out.select(0, 0)) == std::vector<f64>(4));
    const DeviceTensor gradient = dnn::convolution_backward_weight(client, x, x, weight.shape(), options);
    CHECK(values_of(client, gradient.select(0, 63).select(0, 0)) == std::vector<f64>{1, 2, 1, 2, 4, 2, 1, 2, 1});
  }
}

}  // namespace
}  // namespace ruda::test
