// ruRAND against cuRAND's Philox generator.
#include <cmath>
#include <numeric>

#include <ruda/runtime/interop.hpp>
#include <ruda/rurand/distributions.hpp>

#include "harness/bench.hpp"
#include "peers/curand.hpp"

namespace bench {
namespace {

constexpr u64 seed = 0x1234'5678'9abc;

/// The peer lays its numbers out in an order of its own, so only their mean square is checked.
void check_spread(const std::vector<f32>& x, double expected) {
  const auto count = static_cast<double>(x.size());
  const double found = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / count;
  require_within("the peer's", std::abs(found / expected - 1), 8 / std::sqrt(count));
}

Result fill(Bench& bench, bool is_normal) {
  const ComputeClient& client = bench.client;
  const usize n = bench["n"];
  if (n == 0 || n % 4 != 0) throw std::runtime_error("n must be a multiple of 4");
  // Small outputs take turns, so that they do not stay in L2.
  const usize copies = std::clamp<usize>(beyond_cache_bytes / (n * sizeof(f32)), 1, 64);
  const usize calls = std::max<usize>(calls_per_round, copies);
  const Buffer<f32> outputs = client.empty<f32>(n * copies);
  const auto output = [&](usize call) { return outputs.slice(call % copies * n, (call % copies + 1) * n); };

  const auto ours = [&](usize call) {
    const DeviceTensor out(output(call), {n});
    is_normal ? prng::normal(client, {seed}, out) : prng::uniform(client, {seed}, out);
  };
  const Expected expected{output(0), client.empty<f64>(n)};
  client.sync();
  peers::philox_reference(is_normal, seed, pointer(expected.reference), n);
  bench.check_ours(expected, [&] { ours(0); });

  const auto generate = peers::philox_generator(is_normal, seed);
  client.fill_bytes(outputs.raw(), 0xff);
  client.sync();
  generate(pointer(output(0)), n);
  sync_device();
  check_spread(client.read(outputs.slice(n - std::min<usize>(n, 1 << 16), n)), is_normal ? 1 : 1.0 / 3);

  const Graph graph = client.capture([&] {
    for (usize call = 0; call < calls; ++call) ours(call);
  });
  const Call peer_graph = capture_peer([&] {
    for (usize call = 0; call < calls; ++call) generate(pointer(output(call)), n);
  });
  const auto round_of = [&](cudaStream_t stream, const Call& replay) -> Round {
    return [=] {
      replay();
      return stream_milliseconds(stream, replay) / static_cast<double>(calls);
    };
  };
  return bench.compare(round_of(cuda_stream(client), [&] { graph.replay(); }), round_of(peer_stream(), peer_graph),
                       n * sizeof(f32));
}

Register row(const char* id, bool is_normal, int bits) {
  const auto measure = [=](Bench& bench) { return fill(bench, is_normal); };
  return Register({id, "cuRAND", bits == 28 ? 1 : 0.7, bits == 28 ? 1.5 : 1, {{"n", usize{1} << bits}}, measure, true});
}

[[maybe_unused]] const std::array random_rows{row("rand.uniform", false, 28),      row("rand.normal", true, 28),
                                              row("rand.uniform_2^22", false, 22), row("rand.normal_2^22", true, 22),
                                              row("rand.uniform_2^16", false, 16), row("rand.normal_2^16", true, 16)};

}  // namespace
}  // namespace bench
