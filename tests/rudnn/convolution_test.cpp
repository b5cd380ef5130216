// Convolutions and their gradients on every path, against sums in `f64`.
#include <random>

#include <ruda/ruprim/copy.hpp>

#include "rudnn/convolution_reference.hpp"

namespace ruda::test {
namespace {

using dnn::ConvolutionOptions;
using Path = dnn::ConvolutionPath;

enum class Order : u8 { channels_first, channels_last, scattered };

DeviceTensor random_images(const ComputeClient& client, DType dtype, const Shape& shape, unsigned seed, Order order) {
  if (order != Order::channels_last)
    return random_tensor(client, dtype, shape, seed, order == Order::scattered ? Layout::strided : Layout::rows);
  Shape stored{shape[0]};
  std::vector<int> axes{0, static_cast<int>(shape.rank()) - 1};
  for (usize axis = 2; axis < shape.rank(); ++axis) {
    stored.push_back(shape[axis]);
    axes.push_back(static_cast<int>(axis) - 1);
  }
  stored.push_back(shape[1]);
  return random_tensor(client, dtype, stored, seed).permute(axes);
}

bool has_wgmma(const ComputeClient& client) { return client.device().target.has(Feature::wgmma); }

struct Case {
  Shape x;
  Shape weight;
  ConvolutionOptions options{};
  DType dtype = DType::bf16;
  Order order = Order::channels_last;
};

/// Random factors, and the right answers.
struct Operands {
  Operands(const ComputeClient& on, const Case& sizes)
      : client(on),
        of(sizes),
        x(make(of.x, 1)),
        weight(make(of.weight, 2)),
        given(make(dnn::convolution_shape(of.x, of.weight, of.options), 3)),
        wanted(reference_convolution(client, x, weight, given, of.options)) {}

  DeviceTensor make(const Shape& shape, unsigned seed) const {
    return random_images(client, of.dtype, shape, seed, of.order);
  }

  /// `write` must fill a tensor of that shape with the sums, and leave its gaps alone.
  void check(const char* what, const Shape& shape, const Sums& sums, usize terms,
             const std::function<void(const DeviceTensor&)>& write) const {
    const ConvolutionOptions& options = of.options;
    INFO(what << " of " << to_string(x) << " and " << to_string(weight) << (options.transposed ? " transposed" : "")
              << ", stride " << to_string(options.stride) << ", padding " << to_string(options.padding) << " and "
              << to_string(options.padding_after) << ", dilation " << to_string(options.dilation) << ", groups "
              << options.groups << ", path " << static_cast<int>(options.path) << ", order "
              << static_cast<int>(of.order));
    const DeviceTensor out = make(shape, 4);
    const auto gaps = [&] { return std::ranges::count(values_of(client, storage_of(out)), 99); };
    const auto before = gaps();
    // Each variant takes long to compile, so the devices share them.
    client.device().is_gpu() ? write(out) : library::with_checks([&] { write(out); });
    check_sums(client, out, sums, terms, of.dtype == DType::f64 ? DType::f64 : DType::f32);
    CHECK(gaps() == before);
    if (!client.device().is_gpu()) return;
    const DeviceTensor again = make(shape, 5);
    write(again);
    CHECK(values_of(client, again) == values_of(client, out));
  }

  void check_output() const {
    check("the output", given.shape(), wanted.output, weight.element_count() / std::max<usize>(given.shape()[1], 1),
          [&](const DeviceTensor& out) { dnn::convolution_into(client, x, weight, out, of.options); });
  }

  void check_data_gradient() const {
    check(
        "the data gradient", of.x, wanted.x, weight.element_count() / std::max<usize>(of.x[1], 1),
        [&](const DeviceTensor& out) { dnn::convolution_backward_data_into(client, given, weight, out, of.options); });
  }

  void check_weight_gradient() const {
    const DeviceTensor& sums = of.options.transposed ? x : given;
    check("the weight gradient", of.weight, wanted.weight, sums.element_count() / std::max<usize>(sums.shape()[1], 1),
          [&](const DeviceTensor& out) { dnn::convolution_backward_weight_into(client, given, x, out, of.options); });
  }

  void check_all() const {
    check_output();
    check_data_gradient();
    check_weight_gradient();
  }

  const ComputeClient& client;
  Case of;
  DeviceTensor x;
  DeviceTensor weight;
  DeviceTensor given;
  ConvolutionSums wanted;
};

void check_cases(const ComputeClient& client, Path path, std::vector<Case> cases) {
  for (Case& one : cases) {
    one.options.path = path;
    Operands(client, one).check_all();
  }
}

/// Any geometry, with a few of `channels` in each group.
Case random_case(std::mt19937& random, usize rank, usize channels, usize groups) {
  const auto from = [&](usize low, usize high) { return low + random() % (high - low + 1); };
  Case one;
  ConvolutionOptions& options = one.options;
  options.groups = from(1, groups);
  options.transposed = from(0, 2) == 0;
  one.weight = {options.groups * from(1, channels), from(1, channels)};
  one.x = {from(1, 3), options.transposed ? one.weight[0] : one.weight[1] * options.groups};
  for (usize axis = 0; axis < rank; ++axis) {
    one.weight.push_back(from(1, 5 - rank));
    options.stride.push_back(from(1, 3));
    options.dilation.push_back(from(1, 3));
    options.padding.push_back(from(0, 3));
    options.padding_after.push_back(from(0, 3));
    if (options.transposed)
      options.output_padding.push_back(from(0, std::max(options.stride[axis], options.dilation[axis]) - 1));
    const usize window = (one.weight[-1] - 1) * options.dilation[axis] + 1;
    const usize padding = options.padding[axis] + options.padding_after[axis];
    const usize least =
        options.transposed ? 1 + padding / options.stride[axis] + 1 : std::max(window, padding + 1) - padding;
    one.x.push_back(least + from(0, 12 / rank - 2));
  }
  one.order = static_cast<Order>(from(0, 2));
  return one;
}

TEST_CASE("a convolution gives PyTorch's shapes and known sums", "[convolution]") {
  const ComputeClient client = each_device();
  CHECK(dnn::convolution_shape({20, 16, 50, 100}, {33, 16, 3, 5},
                               {.stride = {2, 1}, .padding = {4, 2}, .dilation = {3, 1}}) == Shape{20, 33, 26, 100});
  CHECK(
      dnn::convolution_shape({1, 16, 6, 6}, {16, 4, 3, 3},
                             {.stride = {2}, .padding = {1}, .groups = 2, .transposed = true, .output_padding = {1}}) ==
      Shape{1, 8, 12, 12});

  const DeviceTensor x(client.upload(std::vector<f32>{1, 2, 3, 4}), {1, 1, 4});
  const DeviceTensor weight(client.upload(std::vector<f32>{10, 1}), {1, 1, 2});
  const auto result = [&](const ConvolutionOptions& options) {
    return values_of(client, dnn::convolution(client, x, weight, options));
  };
  CHECK(result({}) == std::vector<f64>{12, 23, 34});
  CHECK(result({.padding = {2}, .dilation = {2}, .padding_after = {0}}) == std::vector<f64>{1, 2, 13, 24});
  CHECK(result({.stride = {3}, .transposed = true}) == std::vector<f64>{10, 1, 0, 20, 2, 0, 30, 3, 0, 40, 4});
}

TEST_CASE("a convolution's results have their channels where its input has", "[convolution]") {
  const ComputeClient client = each_device();
  for (const Order order : {Order::channels_first, Order::channels_last}) {
    const Operands with(client, {{2, 4, 5, 6}, {8, 4, 3, 3}, {}, DType::f32, order});
    CHECK(dnn::convolution(client, with.x, with.weight).strides() == with.given.strides());
    CHECK(dnn::convolution_backward_data(client, with.given, with.weight, with.x.shape()).strides() ==
          with.x.strides());
    CHECK(dnn::convolution_backward_weight(client, with.given, with.x, with.weight.shape()).strides() ==
          with.weight.strides());
  }
}

TEST_CASE("direct convolutions take depthwise and any other geometry", "[convolution][direct]") {
  const ComputeClient client = each_device();
  check_cases(client, Path::direct,
              {{{2, 24, 9, 7}, {24, 1, 3, 3}, {.padding = {1}, .groups = 24}},
               {{3, 12, 11, 6}, {12, 1, 5, 2}, {.stride = {2}, .padding = {2, 0}, .groups = 12}, DType::f16},
               {{2, 5, 45},
                {5, 1, 37},
                {.padding = {36}, .padding_after = {0}, .groups = 5},
                DType::f32,
                Order::channels_first},
               {{2, 3, 9, 8}, {6, 1, 3, 3}, {.dilation = {2, 1}, .groups = 3}, DType::f32, Order::channels_first},
               {{1, 8, 4, 5, 3}, {8, 1, 2, 3, 1}, {.padding = {1}, .groups = 8}, DType::f32}});
}

TEST_CASE("random direct convolutions", "[convolution][direct_random]") {
  const ComputeClient client = each_device();
  std::mt19937 random(1);
  for (usize i = 0; i < (client.device().is_gpu() ? 9 : 6); ++i) {
    Case one = random_case(random, 1 + i % 3, 3, 3);
    one.dtype = DType::f64;
    check_cases(client, Path::direct, {one});
  }
}

TEST_CASE("gathered convolutions take any geometry", "[convolution][gather]") {
  const ComputeClient client = each_device();
  check_cases(client, Path::gather,
              {{{2, 3, 17, 19}, {40, 3, 5, 5}, {.stride = {2}, .padding = {2}}, DType::bf16, Order::channels_first},
               {{1, 48, 5, 6}, {144, 24, 3, 2}, {.padding = {1}, .groups = 2, .tiling = {.splits = 2}}, DType::f16},
               {{2, 12, 70}, {70, 12, 3}, {.dilation = {2}, .tiling = {.filters = 128}}, DType::f32}});
  check_cases(client, Path::mma_sync,
              {{{1, 16, 3, 4, 5}, {72, 16, 2, 3, 2}, {.padding = {1, 0, 1}, .tiling = {.filters = 128}}}});
}

TEST_CASE("random gathered convolutions", "[convolution][gather_random]") {
  const ComputeClient client = each_device();
  std::mt19937 random(2);
  const bool is_gpu = client.device().is_gpu();
  for (usize i = 0; i < (is_gpu ? 8 : 3); ++i) {
    Case one = random_case(random, is_gpu ? 1 + i % 3 : 1, 11, 2);
    one.dtype = is_gpu && i % 4 == 3 ? DType::f32 : DType::f16;
    check_cases(client, i % 5 == 4 ? Path::mma_sync : Path::gather, {one});
  }
}

TEST_CASE("wgmma convolutions share patches between taps", "[convolution][wgmma]") {
  const ComputeClient client = each_device();
  if (!has_wgmma(client)) return;
  check_cases(client, Path::wgmma,
              {{{3, 16, 9, 13}, {8, 16, 3, 3}, {.padding = {1}, .tiling = {.height = 4}}},
               {{9, 72, 6}, {136, 72, 2}, {.padding = {3}, .dilation = {2}}, DType::f16, Order::channels_first},
               {{1, 16, 5, 3, 4}, {16, 8, 4, 2, 1}, {.padding = {1}, .transposed = true}}});
}

TEST_CASE("wgmma convolutions take strides and every tile", "[convolution][wgmma_tiles]") {
  const ComputeClient client = each_device();
  if (!has_wgmma(client)) return;
  Operands strided(client, {{2, 8, 9, 8}, {16, 8, 3, 1}, {.stride = {2}, .padding = {2, 1}, .path = Path::wgmma}});
  strided.check_output();
  strided.check_data_gradient();

  // There are more tiles than groups, so the teams take turns.
  const usize batch = client.device().is_gpu() ? 700 : 5;
  Operands with(client, {{batch, 8, 14, 8}, {8, 8, 2, 1}, {.path = Path::wgmma}});
  for (const dnn::ConvolutionTiling tiling : {dnn::ConvolutionTiling{.pixels = 256, .filters = 64},
                                              {.pixels = 64, .filters = 64, .stages = 2},
                                              {.pixels = 128, .height = 1, .filters = 128, .cluster = 2}}) {
    with.of.options.tiling = tiling;
    with.check_output();
  }
}

TEST_CASE("small groups are joined to fill a tile", "[convolution][groups]") {
  const ComputeClient client = each_device();
  check_cases(client, Path::gather, {{{2, 18, 9}, {30, 3, 3}, {.groups = 6}}});
  if (has_wgmma(client)) check_cases(client, Path::wgmma, {{{1, 128, 9, 8}, {128, 8, 2, 1}, {.groups = 16}}});
}

TEST_CASE("random wgmma convolutions", "[convolution][wgmma_random]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client || !has_wgmma(*client)) return;
  std::mt19937 random(3);
  for (usize i = 0; i < 6; ++i) {
    Case one = random_case(random, 1 + i % 3, 1, 1);
    const auto widened = [](const Shape& shape, usize first, usize second) {
      std::vector<usize> extents(shape.begin(), shape.end());
      extents[0] *= first;
      extents[1] *= second;
      return Shape(extents);
    };
    const usize filters = 32 + 8 * (random() % (i % 3 == 2 ? 2 : 15));
    const usize channels = 32 + 8 * (random() % (i % 3 == 2 ? 2 : 7));
    one.weight = widened(one.weight, filters, channels);
    one.x = widened(one.x, i % 3 == 0 ? 9 : 1, one.options.transposed ? filters : channels);
    Operands(*client, one).check_all();
  }
}

TEST_CASE("a convolution's bias and epilogue are fused on every path", "[convolution][epilogue]") {
  const ComputeClient client = each_device();
  const blas::Epilogue residual{[](const Val<f32>& sum, const Val<f32>& scale, const Val<f32>& skip) {
    return std::pair{max(sum * scale + skip, 0), sum};
  }};
  // Some of the output gets no tap, and only the bias.
  const Operands with(client, {{2, 8, 5, 6}, {8, 16, 3, 1}, {.stride = {1, 2}, .transposed = true}});
  const DeviceTensor bias = random_tensor(client, DType::f32, {16}, 7);
  const std::vector<f64> biases = values_of(client, bias);
  Sums sums = with.wanted.output;
  for (usize i = 0; i < sums.values.size(); ++i) {
    sums.values[i] += biases[i / 77 % 16];
    sums.magnitudes[i] += 2;
  }
  for (const Path path : {Path::direct, Path::gather, Path::wgmma}) {
    if (path == Path::wgmma && !has_wgmma(client)) continue;
    CAPTURE(path);
    ConvolutionOptions options = with.of.options;
    options.path = path;
    options.bias = bias;
    options.tiling.pixels = 128;
    check_sums(client, dnn::convolution(client, with.x, with.weight, options), sums, 24, DType::f32);

    const DeviceTensor out = with.make(with.given.shape(), 8);
    Sums rectified{values_of(client, out), sums.magnitudes};
    for (usize i = 0; i < sums.values.size(); ++i)
      rectified.values[i] = std::max(sums.values[i] / 2 + rectified.values[i], 0.0);
    options.epilogue = residual(0.5, out);
    options.second_output = random_images(client, DType::f32, out.shape(), 9, Order::scattered);
    library::with_checks([&] { dnn::convolution_into(client, with.x, with.weight, out, options); });
    check_sums(client, out, rectified, 24, DType::f32);
    check_sums(client, *options.second_output, sums, 24, DType::f32);
  }
}

TEST_CASE("a convolution's gradients match finite differences", "[convolution][differences]") {
  const ComputeClient client = each_device();
  for (const bool transposed : {false, true}) {
    const ConvolutionOptions options{
        .stride = {2, 1}, .padding = {1}, .dilation = {1, 2}, .groups = 2, .transposed = transposed};
    const Operands with(client, {{1, 4, 4, 3}, {4, 2, 3, 2}, options, DType::f64, Order::channels_first});
    const std::vector<f64> slopes = values_of(client, with.given);
    const auto loss = [&](const DeviceTensor& x, const DeviceTensor& weight) {
      const std::vector<f64> output = values_of(client, dnn::convolution(client, x, weight, options));
      return std::inner_product(output.begin(), output.end(), slopes.begin(), 0.0);
    };
    const auto check = [&](const DeviceTensor& gradient, const DeviceTensor& at, const auto& loss_at) {
      const std::vector<f64> found = values_of(client, gradient);
      for (usize i = 0; i < found.size(); ++i) {
        std::vector<f64> moved = values_of(client, at);
        moved[i] += 0.125;
        CHECK(found[i] ==
              Approx((loss_at(DeviceTensor(client.upload(moved), at.shape())) - loss_at(at)) * 8).margin(1e-12));
      }
    };
    check(dnn::convolution_backward_data(client, with.given, with.weight, with.x.shape(), options), with.x,
          [&](const DeviceTensor& x) { return loss(x, with.weight); });
    check(dnn::convolution_backward_weight(client, with.given, with.x, with.weight.shape(), options), with.weight,
          [&](const DeviceTensor& weight) { return loss(with.x, weight); });
  }
}

TEST_CASE("a convolution takes empty and single elements", "[convolution][empty]") {
  const ComputeClient client = each_device();
  for (const Path path : {Path::automatic, Path::gather}) {
    check_cases(client, path,
                {{{0, 8, 5}, {8, 8, 3}}, {{2, 0, 5}, {8, 0, 3}}, {{2, 8, 5}, {0, 8, 3}}, {{1, 1, 1}, {1, 1, 1}}});
  }
}

TEST_CASE("a convolution refuses what does not fit, and says why", "[convolution][refusals]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = client.empty_tensor({2, 6, 5, 5}, DType::f32);
  const DeviceTensor weight = client.empty_tensor({4, 6, 3, 3}, DType::f32);
  const DeviceTensor out = client.empty_tensor({2, 4, 3, 3}, DType::f32);
  const auto refused = [&](const ConvolutionOptions& options, const std::string& why) {
    CHECK_FAILS(dnn::convolution(client, x, weight, options), ArgumentError, "convolution: ", why);
  };
  refused({.groups = 2}, "x has 6 channels, but the weight takes 12 in its 2 groups");
  refused({.groups = 3}, "4, cannot be cut into 3 groups");
  refused({.groups = 0}, "0 groups");
  refused({.transposed = true}, "x has 6 channels, but the weight takes 4");
  refused({.padding = {0, 1}, .dilation = {1, 4}}, "axis 1, the window of 9 is larger than the padded input of 7");
  refused({.stride = {0}}, "the stride [0]");
  refused({.dilation = {1, 1, 1}}, "the dilation [1, 1, 1]");
  refused({.padding = {1 << 29}}, "below 2^30");
  refused({.output_padding = {1}}, "only a transposed");
  refused({.bias = x}, "the bias is f32[2, 6, 5, 5], but there are 4 filters");
  refused({.epilogue = blas::epilogues::bias()(weight.select(1, 0).select(1, 0).select(1, 0))}, "does not broadcast");
  refused({.second_output = out}, "needs an epilogue that gives a pair");
  refused({.path = Path::wgmma}, "cannot take this call");
  refused({.path = Path::gather, .tiling = {.filters = 48}}, "filters is 48");
  CHECK_FAILS(dnn::convolution_shape({1, 4, 2}, {4, 1, 2}, {.padding = {2}, .transposed = true}), ArgumentError,
              "leaves nothing");
  CHECK_FAILS(dnn::convolution_shape({1, 4, 2}, {4, 1, 2}, {.stride = {2}, .transposed = true, .output_padding = {2}}),
              ArgumentError, "output_padding 2");
  CHECK_FAILS(dnn::convolution_shape({1, 4, 0}, {4, 4, 1}, {.padding = {1}}), ArgumentError, "is empty");
  CHECK_FAILS(dnn::convolution(client, x, weight.select(3, 0)), ArgumentError, "[4, 6, 3]", "spatial");
  CHECK_FAILS(dnn::convolution(client, x, client.empty_tensor(weight.shape(), DType::f16)), ArgumentError,
              "f16[4, 6, 3, 3]");
  CHECK_FAILS(dnn::convolution_into(client, x, weight, weight), ArgumentError, "[2, 4, 3, 3]");
  CHECK_FAILS(dnn::convolution_into(client, x, weight, weight.slice(0, 0, 2).slice(1, 0, 4)), ArgumentError,
              "overlaps the weight");
  CHECK_FAILS(dnn::convolution_backward_data(client, out, weight, {2, 6, 6, 5}), ArgumentError,
              "convolution_backward_data", "the output was [2, 4, 4, 3]");
  CHECK_FAILS(dnn::convolution_backward_weight(client, out, x, weight.shape(), {.epilogue = blas::epilogues::relu()()}),
              ArgumentError, "convolution_backward_weight", "epilogue");
}

}  // namespace
}  // namespace ruda::test
