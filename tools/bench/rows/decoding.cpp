// Decoding against a copy that moves as many bytes as the cache has.

#include <numeric>
#include <random>

#include <ruda/rudnn/decoding.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/rurand/distributions.hpp>

#include "harness/bench.hpp"

namespace bench {
namespace {

DeviceTensor random_tensor(const ComputeClient& client, const Shape& shape, DType dtype, f64 reach = 1) {
  DeviceTensor tensor = client.empty_tensor(shape, dtype);
  prng::uniform(client, {.seed = std::random_device{}()}, tensor, -reach, reach);
  return tensor;
}

std::vector<f64> on_host(const ComputeClient& client, const DeviceTensor& tensor) {
  return client.read<f64>(prim::convert(client, tensor, DType::f64));
}

dnn::KeyValueCache random_cache(const Bench& bench, DType dtype) {
  const ComputeClient& client = bench.client;
  const usize batch = bench["batch"];
  const usize capacity = bench["length"] + bench["spare"];
  const usize page = bench["page"] != 0 ? bench["page"] : capacity;
  std::vector<i32> pages(batch * ((capacity + page - 1) / page));
  const Shape shape{pages.size(), bench["key_heads"], page, bench["size"]};
  dnn::KeyValueCache cache{random_tensor(client, shape, dtype), random_tensor(client, shape, dtype),
                           prim::full(client, {batch}, bench["length"], DType::i32)};
  if (bench["others"] != 0) prim::fill(client, cache.lengths.slice(0, 0, batch - 1), bench["others"]);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, std::mt19937(1));
  if (bench["page"] != 0) cache.pages = client.upload(pages, {batch, pages.size() / batch});
  return cache;
}

/// Of the last query of the last head and sequence.
double error_of(const Bench& bench, const DeviceTensor& q, const dnn::KeyValueCache& cache, const DeviceTensor& out) {
  const ComputeClient& client = bench.client;
  const auto last = [](const DeviceTensor& x, int axis = 0) { return x.select(axis, x.shape()[axis] - 1); };
  const std::vector<f64> query = on_host(client, last(last(last(q))));
  const std::vector<f64> keys = on_host(client, cache.pages ? last(cache.keys, 1) : last(last(cache.keys)));
  const std::vector<f64> values = on_host(client, cache.pages ? last(cache.values, 1) : last(last(cache.values)));
  const std::vector<i32> pages = cache.pages ? client.read<i32>(last(*cache.pages)) : std::vector{0};
  const usize page = cache.keys.shape()[2];
  const usize size = query.size();
  std::vector<f64> sums(size);
  f64 total = 0;
  for (usize key = 0; key < bench["length"]; ++key) {
    const usize start = (pages[key / page] * page + key % page) * size;
    const f64 weight = std::exp(std::inner_product(query.begin(), query.end(), &keys[start], 0.0) / std::sqrt(size));
    total += weight;
    for (usize i = 0; i < size; ++i) sums[i] += weight * values[start + i];
  }
  const std::vector<f64> got = on_host(client, last(last(last(out))));
  f64 difference = 0;
  f64 magnitude = 0;
  for (usize i = 0; i < size; ++i) {
    difference = std::max(difference, std::isnan(got[i]) ? INFINITY : std::abs(got[i] - sums[i] / total));
    magnitude = std::max(magnitude, std::abs(sums[i] / total));
  }
  return difference / magnitude;
}

Result decode(Bench& bench) {
  const ComputeClient& client = bench.client;
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  const DType dtype = bench["f32"] != 0 ? DType::f32 : DType::bf16;
  const dnn::DecodeOptions options{
      .tiling = {setting("planes"), setting("block"), setting("splits"), setting("merging")}};
  const usize positions = bench["length"] + (bench["batch"] - 1) * bench[bench["others"] != 0 ? "others" : "length"];
  const usize bytes = 2 * positions * bench["key_heads"] * bench["size"] * size_of(dtype);
  std::vector<dnn::KeyValueCache> caches;
  while (caches.size() * bytes < beyond_cache_bytes && caches.size() < 256)
    caches.push_back(random_cache(bench, dtype));
  const DeviceTensor q =
      random_tensor(client, {bench["batch"], bench["heads"], bench["queries"], bench["size"]}, dtype, 6);
  const DeviceTensor k =
      random_tensor(client, {bench["batch"], bench["key_heads"], bench["queries"], bench["size"]}, dtype);
  const auto call = [&](const dnn::KeyValueCache& cache) {
    return bench["appends"] != 0 ? dnn::decode_attention(client, q, k, k, cache, options)
                                 : dnn::decode_attention(client, q, cache, options);
  };
  const double error = error_of(bench, q, caches[0], call(caches[0]));
  require_within("our", error, 0.02);

  const usize calls = std::max<usize>(caches.size(), calls_per_round);
  const Graph graph = client.capture([&] {
    for (usize i = 0; i < calls; ++i) call(caches[i % caches.size()]);
  });
  const Buffer<u8> from = client.empty_bytes(bytes / 2 * caches.size());
  const Buffer<u8> to = client.empty_bytes(from.size());
  const Call copies = capture_peer([&] {
    for (usize i = 0; i < calls; ++i) {
      const usize offset = i % caches.size() * (bytes / 2);
      require(cudaMemcpyAsync(pointer(to) + offset, pointer(from) + offset, bytes / 2, cudaMemcpyDeviceToDevice,
                              peer_stream()));
    }
  });
  const Round ours = [&] {
    graph.replay();
    return client.time_milliseconds([&] { graph.replay(); }) / static_cast<double>(calls);
  };
  const Round peer = [&] {
    copies();
    return stream_milliseconds(peer_stream(), copies) / static_cast<double>(calls);
  };
  Result result = alternate(client, ours, peer, {.warm_up = 1, .timed = 7});
  result.rel_error = error;
  result.bytes = bytes;
  return result;
}

Row row(const char* id, double must, Settings settings) {
  settings.insert({{"heads", 32}, {"key_heads", 8}, {"size", 128}, {"queries", 1}});
  for (const char* name : {"others", "page", "spare", "appends", "f32", "planes", "block", "splits", "merging"})
    settings.emplace(name, 0);
  return {id, "cudaMemcpy", must, 1, settings, decode, true};
}

const std::array registered{
    Register(row("dnn.decode_long", 0.7, {{"batch", 1}, {"length", 131072}})),
    Register(row("dnn.decode_batch", 0.7, {{"batch", 32}, {"length", 4096}})),
    Register(row("dnn.decode_paged", 0.7, {{"batch", 16}, {"length", 8192}, {"page", 16}, {"queries", 4}})),
    Register(row("dnn.decode_uneven", 0.7, {{"batch", 32}, {"length", 32768}, {"others", 2048}, {"page", 16}})),
    Register(row("dnn.decode_gpt2", 0.3,
                 {{"batch", 1},
                  {"length", 512},
                  {"spare", 512},
                  {"heads", 12},
                  {"key_heads", 12},
                  {"size", 64},
                  {"appends", 1}})),
};

}  // namespace
}  // namespace bench
