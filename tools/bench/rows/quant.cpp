// Products with quantised weights, against cuBLAS with the same weights in bf16.

#include <cmath>
#include <iostream>

#include <ruda/quant/quant.hpp>
#include <ruda/runtime/interop.hpp>
#include <ruda/ruprim/copy.hpp>

#include "rows/contest.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

using quant::Code;
using quant::Tiling;

constexpr std::array<std::pair<const char*, u32 Tiling::*>, 8> tiling_fields{{{"rows", &Tiling::rows},
                                                                              {"columns", &Tiling::columns},
                                                                              {"depth", &Tiling::depth},
                                                                              {"stages", &Tiling::stages},
                                                                              {"across", &Tiling::across},
                                                                              {"along", &Tiling::along},
                                                                              {"splits", &Tiling::splits},
                                                                              {"prefetch", &Tiling::prefetch}}};

void* address(const DeviceTensor& tensor) {
  return reinterpret_cast<void*>(tensor.address());  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
T narrow_setting(const Bench& bench, const char* name) {
  if (!std::in_range<T>(bench[name])) detail::fail<std::runtime_error>("{} cannot be {}", name, bench[name]);
  return static_cast<T>(bench[name]);
}

/// As many copies of the weights as push each other out of L2.
std::vector<DeviceTensor> copies_of(usize bytes, const std::function<DeviceTensor()>& make) {
  std::vector<DeviceTensor> copies;
  while (copies.size() * bytes < beyond_cache_bytes && copies.size() < 256) copies.push_back(make());
  return copies;
}

/// What submits a round's calls, and their number.
std::pair<Call, double> in_turns(const std::vector<DeviceTensor>& copies, usize least,
                                 const std::function<void(const DeviceTensor&)>& multiply) {
  const usize calls = (least + copies.size() - 1) / copies.size() * copies.size();
  return {[&copies, calls, multiply] {
    for (usize i = 0; i < calls; ++i) multiply(copies[i % copies.size()]);
  }, static_cast<double>(calls)};
}

Result product(Bench& bench) {
  const ComputeClient& client = bench.client;
  peers::Product sizes{size_setting(bench, "m"), size_setting(bench, "n"), size_setting(bench, "k")};
  const quant::Scheme scheme{.code = static_cast<Code>(narrow_setting<u8>(bench, "code")),
                             .block = {bench["block"] == 0 ? quant::whole : bench["block"]},
                             .scale = DType::bf16,
                             .has_zero_points = bench["zero_points"] != 0};
  quant::MatmulOptions options{.path = static_cast<quant::Path>(narrow_setting<u8>(bench, "path"))};
  for (const auto& [name, field] : tiling_fields) options.tiling.*field = narrow_setting<u32>(bench, name);

  const auto random = [&](const Shape& shape) { return DeviceTensor(bench.random(shape.element_count()), shape); };
  const DeviceTensor a = prim::convert(client, random({sizes.m, sizes.k}), DType::bf16);
  const DeviceTensor plain = random({sizes.n, sizes.k});
  const usize code_bytes = plain.element_count() * bits_of(scheme.code) / 8;
  const std::vector ours = copies_of(code_bytes, [&] { return quant::quantise(client, plain, scheme).transpose(); });
  const std::vector theirs =
      copies_of(2 * plain.element_count(), [&] { return quant::dequantise(client, ours[0], DType::bf16); });
  const DeviceTensor out = client.empty_tensor({sizes.m, sizes.n}, DType::bf16);

  const Buffer<f64> reference = client.empty<f64>(out.element_count());
  const DeviceTensor wide_a = prim::convert(client, a, DType::f32);
  quant::dequantise_into(client, ours[0], plain.transpose());
  client.sync();
  peers::reference_product({sizes.m, sizes.n, sizes.k, 1, Element::f32}, {address(wide_a), address(plain)}, {},
                           pointer(reference));

  double error = 0;
  const auto checked_round = [&](const char* side, cudaStream_t stream, const Call& replay, double calls) -> Round {
    client.fill_bytes(out.storage(), 0xff);  // NaNs
    sync_device();
    replay();
    sync_device();
    error = relative_error(Element::bf16, address(out), pointer(reference), reference.size(), std::sqrt(sizes.k) / 3);
    require_within(side, error, 0x1p-7);
    return [=] {
      replay();
      return stream_milliseconds(stream, replay) / calls;
    };
  };
  const usize least_calls = sizes.m <= 256 ? 24 : 4;
  std::vector<Round> peer_rounds;
  const std::vector<peers::ProductForm> forms = peers::cublas_forms(sizes, {}, address(out));
  for (const peers::ProductForm& form : forms) {
    const auto [submit, calls] =
        in_turns(theirs, least_calls, [&](const DeviceTensor& b) { form({address(a), address(b)}); });
    try {
      form({address(a), address(theirs[0])});
      peer_rounds.push_back(checked_round("the peer's", peer_stream(), capture_peer(submit), calls));
    } catch (const std::runtime_error& failure) {  // The heuristics may offer what then cannot run.
      std::cerr << "leaving out one of the peer's forms: " << failure.what() << '\n';
      cudaGetLastError();
    }
  }
  const auto [submit, calls] =
      in_turns(ours, least_calls, [&](const DeviceTensor& b) { quant::matmul_into(client, a, b, out, options); });
  const Round our_round =
      checked_round("our", cuda_stream(client), [graph = client.capture(submit)] { graph.replay(); }, calls);

  Result result = alternate(client, our_round, fastest(peer_rounds));
  result.rel_error = error;
  result.bytes = code_bytes + quant::parts_of(ours[0]).scales.element_count() * (scheme.has_zero_points ? 3 : 2) +
                 2 * (a.element_count() + out.element_count());
  return result;
}

Register product_row(const char* id, double must, double goal, usize m, Code code, usize block = 128,
                     bool has_zero_points = false) {
  Settings settings{{"m", m},         {"n", 8192},
                    {"k", 8192},      {"code", static_cast<usize>(code)},
                    {"block", block}, {"zero_points", has_zero_points ? 1 : 0},
                    {"path", 0}};
  for (const auto& [name, field] : tiling_fields) settings.emplace(name, 0);
  return Register({id, "cuBLAS", must, goal, settings, product, true});
}

[[maybe_unused]] const std::array product_rows{
    product_row("quant.i4_1", 2.5, 3.3, 1, Code::i4),
    product_row("quant.i4_1_zeros", 2.3, 3.2, 1, Code::i4, 128, true),
    product_row("quant.i4_4", 2.3, 3.2, 4, Code::i4),
    product_row("quant.i4_16", 2.0, 3.0, 16, Code::i4),
    product_row("quant.i4_64", 1.0, 1.5, 64, Code::i4),
    product_row("quant.i4_256", 0.7, 1.0, 256, Code::i4),
    product_row("quant.i4_4096", 0.85, 0.95, 4096, Code::i4),
    product_row("quant.i2_1", 2.5, 5.0, 1, Code::i2),
    product_row("quant.i8_1", 1.5, 1.9, 1, Code::i8, 0),
    product_row("quant.i8_16", 1.4, 1.8, 16, Code::i8, 0),
    product_row("quant.e4m3_1", 1.5, 1.9, 1, Code::e4m3),
    product_row("quant.e2m1_1", 2.0, 3.0, 1, Code::e2m1, 32),
};

}  // namespace
}  // namespace bench
