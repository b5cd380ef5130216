#include "peers/convolution.hpp"

#include <random>

#include <ruda/rudnn/convolution.hpp>

#include "harness/bench.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

using peers::Unknown;

/// The batch, channels, filters, side, taps, stride and groups, and whether the channels come first and are `f32`.
using Layer = std::array<usize, 9>;
constexpr std::array layer_settings{"batch",  "channels", "filters",        "side", "taps",
                                    "stride", "groups",   "channels_first", "f32"};
constexpr std::array pass_names{"", "_data_gradient", "_weight_gradient"};

/// From ResNets, MobileNets, ConvNeXt and a diffusion model's U-Net.
constexpr std::array<Layer, 16> usual_layers{{{128, 3, 64, 224, 7, 2, 1},
                                              {128, 128, 128, 28, 3, 1, 1},
                                              {128, 512, 512, 7, 3, 1, 1},
                                              {128, 128, 128, 56, 3, 2, 1},
                                              {128, 256, 64, 56, 1, 1, 1},
                                              {128, 256, 1024, 14, 1, 1, 1},
                                              {128, 512, 1024, 28, 1, 2, 1},
                                              {1, 256, 256, 14, 3, 1, 1},
                                              {2, 320, 320, 64, 3, 1, 1},
                                              {128, 256, 256, 28, 3, 1, 32},
                                              {128, 144, 144, 56, 3, 1, 144},
                                              {128, 192, 192, 28, 7, 1, 192},
                                              {128, 144, 144, 56, 3, 1, 144, 1},
                                              {128, 128, 128, 28, 3, 1, 1, 1},
                                              {32, 128, 128, 28, 3, 1, 1, 0, 1},
                                              {32, 32, 32, 112, 3, 1, 1}}};

void* address_of(const DeviceTensor& tensor) {
  return reinterpret_cast<void*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

/// Copies of the output, `x` and the weight whose known ones fill the cache, and what the first copy's unknown must be.
struct Data {
  Data(const ComputeClient& client, const Layer& sizes, Unknown wanted) : layer(sizes), unknown(wanted) {
    const auto [batch, channels, filters, side, taps, stride, groups, channels_first, is_f32] = layer;
    type = is_f32 != 0 ? Element::f32 : Element::bf16;
    options = {.stride = {stride}, .padding = {taps / 2}, .groups = groups};
    const Shape x{batch, channels, side, side};
    const Shape weight{filters, channels / groups, taps, taps};
    const DType dtype = is_f32 != 0 ? DType::f32 : DType::bf16;
    for (usize bytes = 0; bytes < beyond_cache_bytes && copies.size() < 64;) {
      std::vector<DeviceTensor>& copy = copies.emplace_back();
      for (const Shape& shape : {dnn::convolution_shape(x, weight, options), x, weight}) {
        if (copy.size() != static_cast<usize>(unknown)) bytes += shape.element_count() * size_of(dtype);
        copy.push_back(
            channels_first != 0
                ? client.empty_tensor(shape, dtype)
                : client.empty_tensor({shape[0], shape[2], shape[3], shape[1]}, dtype).permute({0, 3, 1, 2}));
        client.sync();
        fill_random(type, address_of(copy.back()), shape.element_count(), u64{std::random_device{}()} << 32);
      }
    }
    reference = client.empty<f64>(result().element_count());
    client.sync();
    const auto size = [&](usize i) { return static_cast<int>(layer.at(i)); };
    peers::convolution_reference({size(0), size(1), size(2), size(3), size(4), size(5), size(6), size(7) != 0, type},
                                 unknown, address_of(copies[0][0]), address_of(copies[0][1]), address_of(copies[0][2]),
                                 pointer(*reference), reference->size());
  }

  const DeviceTensor& result() const { return copies[0][static_cast<usize>(unknown)]; }

  void call(const ComputeClient& client, const std::vector<DeviceTensor>& copy) const {
    if (unknown == Unknown::output) return dnn::convolution_into(client, copy[1], copy[2], copy[0], options);
    if (unknown == Unknown::x) return dnn::convolution_backward_data_into(client, copy[0], copy[2], copy[1], options);
    dnn::convolution_backward_weight_into(client, copy[0], copy[1], copy[2], options);
  }

  Layer layer;
  Unknown unknown;
  Element type;
  dnn::ConvolutionOptions options;
  std::vector<std::vector<DeviceTensor>> copies;
  std::optional<Buffer<f64>> reference;
};

Result measure(Bench& bench, const Layer& layer, Unknown unknown, Rounds rounds) {
  const ComputeClient& client = bench.client;
  if (const auto* kept = std::any_cast<Data>(&bench.kept);
      kept == nullptr || kept->layer != layer || kept->unknown != unknown)
    bench.kept.emplace<Data>(client, layer, unknown);
  auto& data = std::any_cast<Data&>(bench.kept);
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  data.options.path = static_cast<dnn::ConvolutionPath>(bench["path"]);
  data.options.tiling = {setting("pixels"), setting("height"),  setting("width"), setting("tile_filters"),
                         setting("stages"), setting("cluster"), setting("splits")};

  data.call(client, data.copies[0]);
  const Graph graph = client.capture([&] {
    for (const std::vector<DeviceTensor>& copy : data.copies) data.call(client, copy);
  });
  client.fill_bytes(data.result().storage(), 0xff);  // NaNs
  graph.replay();
  client.sync();
  const double error =
      relative_error(data.type, address_of(data.result()), pointer(*data.reference), data.reference->size());
  require_within("our", error, data.type == Element::f32 ? 1e-5 : 5e-3);

  const Round ours = [&] {
    graph.replay();
    return client.time_milliseconds([&] { repeat(calls_per_round, [&] { graph.replay(); }); }) / calls_per_round;
  };
  std::vector<usize> arguments(layer.begin(), layer.end());
  arguments.insert(arguments.end(), {static_cast<usize>(unknown), data.copies.size()});
  const Result all = alternate(client, ours, torch_peer("convolution.cudnn", arguments), rounds);
  const auto copies = static_cast<double>(data.copies.size());
  return {all.ms / copies, all.peer_ms / copies, error};
}

Settings tuning() {
  return {{"path", 0},         {"pixels", 0}, {"height", 0},  {"width", 0},
          {"tile_filters", 0}, {"stages", 0}, {"cluster", 0}, {"splits", 0}};
}

Row layer_row(usize channels, usize side, Unknown unknown) {
  Settings defaults = tuning();
  const Layer usual{128, channels, channels, side, 3, 1, 1};
  for (usize i = 0; i < usual.size(); ++i) defaults[layer_settings.at(i)] = usual.at(i);
  const auto run = [=](Bench& bench) {
    Layer layer{};
    for (usize i = 0; i < layer.size(); ++i) layer.at(i) = bench[layer_settings.at(i)];
    return measure(bench, layer, unknown, {});
  };
  const bool is_forward = unknown == Unknown::output;
  return {detail::format("dnn.conv_{}{}", channels, pass_names.at(static_cast<usize>(unknown))),
          "cuDNN",
          is_forward ? 0.75 : 0.6,
          is_forward ? 1.05 : 1,
          defaults,
          run,
          true};
}

Row sweep_row(Unknown unknown) {
  Settings defaults = tuning();
  defaults["case"] = 0;
  const auto run = [=](Bench& bench) {
    const Layer& layer = usual_layers.at(bench["case"]);
    const auto [batch, channels, filters, side, taps, stride, groups, channels_first, is_f32] = layer;
    bench.label =
        detail::format("{0}x{1}x{3}x{3} to {2}, {4}x{4}/{5}, {6} groups{7}{8}", batch, channels, filters, side, taps,
                       stride, groups, channels_first != 0 ? ", channels first" : "", is_f32 != 0 ? ", f32" : "");
    return measure(bench, layer, unknown, {.warm_up = 1, .timed = 5});
  };
  return {std::string("sweep.conv") + pass_names.at(static_cast<usize>(unknown)),
          "cuDNN",
          0.6,
          1,
          defaults,
          run,
          true,
          usual_layers.size()};
}

std::array<Register, 3> rows_for(Unknown unknown) {
  return {Register(layer_row(64, 56, unknown)), Register(layer_row(256, 14, unknown)), Register(sweep_row(unknown))};
}

[[maybe_unused]] const std::array registered{rows_for(Unknown::output), rows_for(Unknown::x),
                                             rows_for(Unknown::weight)};

}  // namespace
}  // namespace bench
