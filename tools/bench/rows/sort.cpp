// Sorts against CUB. Both are stable, so each side is the other's reference.
#include <random>

#include <ruda/ruprim/sort.hpp>

#include "peers/cub_sort.hpp"
#include "rows/duel.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

prim::SortOptions options_of(const Bench& bench) {
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  return {.tiling = {setting("units"), setting("items"), setting("min_groups"), setting("window")}};
}

int count_of(const Bench& bench) {
  if (bench["n"] > INT_MAX) throw std::runtime_error("the peer counts in 31 bits");
  return static_cast<int>(bench["n"]);
}

Result sort(Bench& bench, bool has_values) {
  const int count = count_of(bench);
  const usize n = bench["n"];
  const usize words = has_values ? 2 * n : n;
  const Duel duel(bench, words);
  const Use ours = [&, options = options_of(bench)](usize copy) {
    const Buffer<u32> from = duel.x(copy);
    const Buffer<u32> to = duel.ours(copy);
    if (!has_values) return prim::sort_into(bench.client, from, to, options);
    prim::sort_pairs_into(bench.client, from.slice(0, n), from.slice(n, words), to.slice(0, n), to.slice(n, words),
                          options);
  };
  const PeerUse peers = [&](void* scratch, usize& bytes, usize copy) {
    (has_values ? peers::sort_pairs : peers::sort_keys)(scratch, bytes, pointer(duel.x(copy)),
                                                        pointer(duel.peers(copy)), count);
  };
  // One read of the keys for their counts, and a read and a write of everything for each byte of a key.
  return duel.compare(ours, peers, [] { return true; }, (n + 8 * words) * sizeof(u32));
}

Result sort_by_less(Bench& bench) {
  const int count = count_of(bench);
  const Duel duel(bench, bench["n"]);
  const prim::SortOptions options{.less = [](Val<u32> a, Val<u32> b) { return a < b; }};
  const Use ours = [&](usize copy) { prim::sort_into(bench.client, duel.x(copy), duel.ours(copy), options); };
  const PeerUse peers = [&](void* scratch, usize& bytes, usize copy) {
    peers::merge_sort(scratch, bytes, pointer(duel.x(copy)), pointer(duel.peers(copy)), count);
  };
  return duel.compare(ours, peers, [] { return true; }, 0);
}

/// The segments' lengths are spread evenly up to twice the setting `mean`.
Result sort_segments(Bench& bench) {
  const ComputeClient& client = bench.client;
  const int count = count_of(bench);
  std::mt19937_64 random(1);
  std::vector<int> ends{0};
  while (ends.back() < count)
    ends.push_back(static_cast<int>(std::min<usize>(ends.back() + random() % (2 * bench["mean"] + 2), count)));
  const Buffer<int> offsets = client.upload(ends);
  const prim::SortOptions options{.segments = DeviceTensor(offsets, {offsets.size()})};
  const Duel duel(bench, bench["n"]);
  usize bytes = 0;
  const auto peer_use = [&](void* scratch, usize copy) {
    peers::sort_segments(scratch, bytes, pointer(duel.x(copy)), pointer(duel.peers(copy)), count, pointer(offsets),
                         static_cast<int>(ends.size() - 1));
  };
  peer_use(nullptr, 0);
  const Buffer<u8> scratch = client.empty_bytes(bytes + 1);
  const usize used_before = client.memory_usage().used_bytes;
  const Graph graph = client.capture([&] {
    for (usize copy = 0; copy < duel.copies(); ++copy) prim::sort_into(client, duel.x(copy), duel.ours(copy), options);
  });
  bench.label = detail::format("scratch {} KiB, the peer's {}",
                               (client.memory_usage().used_bytes - used_before) / duel.copies() >> 10, bytes >> 10);
  const auto copies = static_cast<double>(duel.copies());
  const Round ours = [&] { return client.time_milliseconds([&] { graph.replay(); }) / copies; };
  const Round peers = [&] {
    return stream_milliseconds(peer_stream(), [&] {
      for (usize copy = 0; copy < duel.copies(); ++copy) peer_use(pointer(scratch), copy);
    }) / copies;
  };
  const Result result = alternate(client, ours, peers, {.warm_up = 1, .timed = 5});
  if (client.read(duel.ours(0)) != client.read(duel.peers(0)))
    throw std::runtime_error("our result differs from the peer's");
  return result;
}

const Settings defaults{{"n", 1 << 28}, {"units", 0}, {"items", 0}, {"min_groups", 0}, {"window", 0}};
const AtThreeSizes key_rows("prim.sort_keys", 0.9, 1.25, defaults, [](Bench& bench) { return sort(bench, false); });
const AtThreeSizes pair_rows("prim.sort_pairs", 0.9, 1.2, defaults, [](Bench& bench) { return sort(bench, true); });
const AtThreeSizes less_rows("prim.sort_less", 0.7, 1, {{"n", 1 << 26}}, sort_by_less);
const AtThreeSizes segment_rows("prim.sort_segments", 0.7, 1, {{"n", 1 << 26}, {"mean", 256}}, sort_segments);

}  // namespace
}  // namespace bench
