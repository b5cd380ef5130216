// Scans, selections, histograms and sorted search against CUB, on random words.
#include <random>

#include <ruda/ruprim/ruprim.hpp>

#include "peers/cub_scans.hpp"
#include "rows/duel.hpp"

namespace bench {
namespace {

using Peer = std::function<void(const peers::Words&)>;

int count_of(const Bench& bench) {
  if (bench["n"] > INT_MAX) throw std::runtime_error("the peer counts in 31 bits");
  return static_cast<int>(bench["n"]);
}

PeerUse on_words(const Duel& duel, int count, const Peer& peer) {
  return [&duel, count, peer](void* scratch, usize& bytes, usize copy) {
    peer({scratch, bytes, pointer(duel.x(copy)), pointer(duel.peers(copy)), count});
  };
}

bool nothing_else() { return true; }

prim::ScanTiling tiling_of(const Bench& bench) {
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  return {setting("units"), setting("items"), setting("min_groups")};
}

/// Replaces the first `n` words of each copy by a function of them.
void prepare(const Bench& bench, const Duel& duel, const TracedFunction& function) {
  for (usize copy = 0; copy < duel.copies(); ++copy) {
    const Buffer<u32> words = duel.x(copy).slice(0, bench["n"]);
    prim::map_into(bench.client, function, {words}, {words});
  }
}

/// Runs of 4.6 keys on average.
Val<u32> rarely_one(const Val<u32>& word) { return cast<u32>(word % 8 == 0); }

Result scan(Bench& bench) {
  const Duel duel(bench, bench["n"]);
  const Use ours = [&](usize copy) {
    prim::inclusive_scan_into(bench.client, duel.x(copy), duel.ours(copy), prim::Operator::sum,
                              {.tiling = tiling_of(bench)});
  };
  return duel.compare(ours, on_words(duel, count_of(bench), peers::inclusive_sum), nothing_else, 8 * bench["n"]);
}

Result scan_rows(Bench& bench) {
  const auto columns = static_cast<int>(bench["columns"]);
  const int rows = count_of(bench) / columns;
  const Duel duel(bench, rows * bench["columns"]);
  const Use ours = [&](usize copy) {
    prim::inclusive_scan_into(bench.client, {duel.x(copy), {rows, columns}}, {duel.ours(copy), {rows, columns}},
                              prim::Operator::sum, {.tiling = tiling_of(bench)});
  };
  const Peer peer = [&](const peers::Words& words) { peers::inclusive_sum_of_rows(words, columns); };
  return duel.compare(ours, on_words(duel, rows * columns, peer), nothing_else, 8 * bench["n"]);
}

/// The lengths of the segments are uniform up to twice their `mean`.
Result sum_segments(Bench& bench) {
  const int count = count_of(bench);
  std::mt19937 random(1);
  std::vector<i32> bounds{0};
  while (bounds.back() < count)
    bounds.push_back(static_cast<i32>(std::min(bounds.back() + random() % (2 * bench["mean"] + 1), bench["n"])));
  const Buffer<i32> offsets = bench.client.upload(bounds);
  const int segments = static_cast<int>(bounds.size()) - 1;
  const Duel duel(bench, bench["n"], segments);
  const Use ours = [&](usize copy) {
    prim::segmented_reduce_into(bench.client, duel.x(copy), {offsets, {offsets.size()}}, duel.ours(copy));
  };
  const Peer peer = [&](const peers::Words& words) { peers::sum_segments(words, pointer(offsets), segments); };
  return duel.compare(ours, on_words(duel, count, peer), nothing_else, 4 * bench["n"] + 2 * offsets.size_bytes());
}

/// For the ops that count their results. Each writes `result_bytes` beyond what `bytes` says.
Result compare_counted(Bench& bench, const Duel& duel, const std::function<DeviceTensor(usize copy)>& ours,
                       void (*peer)(const peers::Words&, i64*), usize bytes, usize result_bytes,
                       const Call& arrange = [] {}) {
  const ComputeClient& client = bench.client;
  const Buffer<i64> peer_count = client.empty<i64>(1);
  std::optional<DeviceTensor> our_count;
  const auto agrees = [&] {
    arrange();
    return client.read<i64>(our_count.value()) == client.read(peer_count);
  };
  const Peer counting = [&](const peers::Words& words) { peer(words, pointer(peer_count)); };
  Result result = duel.compare([&](usize copy) { our_count = ours(copy); }, on_words(duel, count_of(bench), counting),
                               agrees, bytes);
  result.bytes += result_bytes * client.read(peer_count)[0];
  return result;
}

Val<bool> is_odd(const Val<u32>& x) { return x % 2 != 0; }

Result select_odd(Bench& bench) {
  const Duel duel(bench, bench["n"]);
  const prim::Selector odd = is_odd;
  const auto ours = [&](usize copy) {
    return prim::select_into(bench.client, duel.x(copy), odd, duel.ours(copy), tiling_of(bench));
  };
  return compare_counted(bench, duel, ours, peers::select_odd, 4 * bench["n"], 4);
}

Result partition_odd(Bench& bench) {
  const ComputeClient& client = bench.client;
  const usize n = bench["n"];
  const Duel duel(bench, n);
  const Buffer<u32> all_rejected = client.empty<u32>(n * duel.copies());
  const auto rejected = [&](usize copy) { return DeviceTensor(all_rejected.slice(copy * n, copy * n + n), {n}); };
  const prim::Selector odd = is_odd;
  const auto ours = [&](usize copy) {
    return prim::partition_into(client, duel.x(copy), odd, duel.ours(copy), rejected(copy));
  };
  const auto arrange = [&] {
    for (usize copy = 0; copy < duel.copies(); ++copy) {
      const auto kept = static_cast<usize>(client.read<i64>(ours(copy))[0]);
      prim::copy(client, rejected(copy).slice(0, 0, n - kept).flip(0), {duel.ours(copy).slice(kept, n), {n - kept}});
    }
  };
  return compare_counted(bench, duel, ours, peers::partition_odd, 8 * n, 0, arrange);
}

Result unique(Bench& bench) {
  const Duel duel(bench, bench["n"]);
  prepare(bench, duel, rarely_one);
  const auto ours = [&](usize copy) {
    return prim::unique_consecutive_into(bench.client, duel.x(copy), duel.ours(copy));
  };
  return compare_counted(bench, duel, ours, peers::unique, 4 * bench["n"], 4);
}

Result encode_runs(Bench& bench) {
  const usize n = bench["n"];
  const Duel duel(bench, n, 2 * n);
  prepare(bench, duel, rarely_one);
  const auto ours = [&](usize copy) {
    const Buffer<u32> out = duel.ours(copy);
    return prim::run_length_encode_into(bench.client, duel.x(copy), out.slice(0, n), {out.slice(n, 2 * n), {n}});
  };
  return compare_counted(bench, duel, ours, peers::encode_runs, 4 * n, 8);
}

Result sum_by_key(Bench& bench) {
  const usize n = bench["n"];
  const Duel duel(bench, 2 * n);
  prepare(bench, duel, rarely_one);
  const auto ours = [&](usize copy) {
    const Buffer<u32> x = duel.x(copy);
    const Buffer<u32> out = duel.ours(copy);
    return prim::reduce_by_key_into(bench.client, x.slice(0, n), x.slice(n, 2 * n), out.slice(0, n),
                                    out.slice(n, 2 * n));
  };
  return compare_counted(bench, duel, ours, peers::sum_by_key, 8 * n, 8);
}

/// Bytes, or floats from 0 to 1.
template <class T>
Result histogram(Bench& bench) {
  constexpr bool of_bytes = std::is_same_v<T, u8>;
  const ComputeClient& client = bench.client;
  const Duel duel(bench, bench["n"] * sizeof(T) / 4, 1);
  if (!of_bytes)
    prepare(bench, duel, [](const Val<u32>& word) { return bit_cast<u32>(cast<f32>(word >> 8) * 0x1p-24); });
  const auto count = static_cast<int>(duel.x(0).as<T>().size());
  const Buffer<u32> peer_counts = client.empty<u32>(256);
  std::optional<DeviceTensor> our_counts;
  const Use ours = [&](usize copy) {
    our_counts = prim::histogram(client, {duel.x(copy).as<T>(), {count}}, 256, 0, of_bytes ? 256 : 1);
  };
  const Peer peer = [&](const peers::Words& words) {
    (of_bytes ? peers::count_bytes : peers::count_floats)(words, pointer(peer_counts));
  };
  const auto agrees = [&] {
    return std::ranges::equal(client.read<i64>(our_counts.value()), client.read(peer_counts));
  };
  return duel.compare(ours, on_words(duel, std::min(count, count_of(bench)), peer), agrees, duel.x(0).size_bytes());
}

/// Among `length` words that are spread evenly.
Result search(Bench& bench) {
  const auto length = static_cast<int>(bench["length"]);
  const Buffer<u32> sorted = bench.client.empty<u32>(length);
  prim::map_into(bench.client, [](const Val<u64>& i, const Val<u64>& count) { return (i << 32) / count; },
                 {prim::Position{}, length}, {sorted});
  const Duel duel(bench, bench["n"]);
  const Use ours = [&](usize copy) {
    prim::search_sorted_into(bench.client, sorted, duel.x(copy), {duel.ours(copy), {bench["n"]}});
  };
  const Peer peer = [&](const peers::Words& words) { peers::lower_bounds(words, pointer(sorted), length); };
  return duel.compare(ours, on_words(duel, count_of(bench), peer), nothing_else, 0);
}

const Settings large{{"n", 1 << 28}};

Settings tiled(Settings settings) {
  settings.insert({{"units", 0}, {"items", 0}, {"min_groups", 0}});
  return settings;
}

const std::array registered{
    AtThreeSizes("prim.scan", 0.95, 1.25, tiled(large), scan),
    AtThreeSizes("prim.select", 0.9, 1.25, tiled(large), select_odd),
    AtThreeSizes("prim.histogram", 0.9, 1.4, {{"n", 1 << 30}}, histogram<u8>),
    AtThreeSizes("prim.scan_rows", 0.7, 1, tiled({{"n", 1 << 28}, {"columns", 1000}}), scan_rows),
    AtThreeSizes("prim.segments", 0.7, 1, {{"n", 1 << 28}, {"mean", 1000}}, sum_segments),
    AtThreeSizes("prim.partition", 0.7, 1, large, partition_odd),
    AtThreeSizes("prim.unique", 0.7, 1, large, unique),
    AtThreeSizes("prim.runs", 0.7, 1, large, encode_runs),
    AtThreeSizes("prim.by_key", 0.7, 1, large, sum_by_key),
    AtThreeSizes("prim.bins_f32", 0.7, 1, large, histogram<f32>),
    AtThreeSizes("prim.search", 0.7, 1, {{"n", 1 << 24}, {"length", 1 << 20}}, search),
};

}  // namespace
}  // namespace bench
