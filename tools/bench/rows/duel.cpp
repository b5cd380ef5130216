#include "rows/duel.hpp"

#include <ruda/runtime/interop.hpp>
#include <ruda/rurand/distributions.hpp>

#include "support/format.hpp"

namespace bench {
namespace {

const Kernel count_differences{"count_differences",
                               [](const Array<u32>& a, const Array<u32>& b, Array<Atomic<u64>>& count) {
  if_(ABSOLUTE_POS < a.len() && a[ABSOLUTE_POS] != b[ABSOLUTE_POS], [&] { count[0].fetch_add(1); });
}};

}  // namespace

Duel::Duel(Bench& bench, usize words, usize output_words)
    : bench_(bench),
      copies_(std::clamp<usize>(beyond_cache_bytes / std::max<usize>(4 * words, 1), 1, 64)),
      x_(bench.client.empty<u32>(words * copies_)),
      ours_(bench.client.empty<u32>(output_words * copies_)),
      peers_(bench.client.empty<u32>(ours_.size())) {
  prng::bits(bench.client, {.seed = 5}, DeviceTensor(x_, {x_.size()}));
  for (const Buffer<u32>& out : {ours_, peers_}) bench.client.fill_bytes(out.raw(), 0xff);
  bench.client.sync();
}

Result Duel::compare(const Use& our_use, const PeerUse& peer_use, const std::function<bool()>& agrees,
                     usize bytes) const {
  const ComputeClient& client = bench_.client;
  usize scratch_bytes = 0;
  peer_use(nullptr, scratch_bytes, 0);
  const Buffer<u8> scratch = client.empty_bytes(std::max<usize>(scratch_bytes, 1));
  const usize calls = copies_ == 1 ? calls_per_round : std::max<usize>(copies_, 24) / copies_ * copies_;
  const auto all_of = [&](const Use& use) {
    for (usize call = 0; call < calls; ++call) use(call % copies_);
  };
  const Use peer_call = [&](usize copy) { peer_use(pointer(scratch), scratch_bytes, copy); };
  const usize used_before = client.memory_usage().used_bytes;
  const Graph graph = client.capture([&] { all_of(our_use); });
  bench_.label = detail::format("scratch {} KiB, the peer's {}",
                                (client.memory_usage().used_bytes - used_before) / calls >> 10, scratch_bytes >> 10);
  client.sync();

  // Inputs that are too small to push each other out of L2 are pushed out, and then each is read once.
  const auto round_of = [&](cudaStream_t stream, const Call& replay) -> Round {
    return [=, evicts = x_.size_bytes() < beyond_cache_bytes] {
      evicts ? evict_cache(stream) : replay();
      return stream_milliseconds(stream, replay) / static_cast<double>(calls);
    };
  };
  const Round our_round = round_of(cuda_stream(client), [&] { graph.replay(); });
  const Round peer_round = round_of(peer_stream(), capture_peer([&] { all_of(peer_call); }));
  our_round();
  peer_round();
  const bool rest_agrees = agrees();
  const Buffer<u64> differences = client.zeros<u64>(1);
  count_differences.launch(client, Grid::cover(ours_.size()), ours_, peers_, differences);
  if (!rest_agrees || client.read(differences)[0] != 0) throw std::runtime_error("our result differs from the peer's");
  Result result = alternate(client, our_round, peer_round, {.warm_up = 0, .timed = 5});
  result.bytes = bytes;
  return result;
}

AtThreeSizes::AtThreeSizes(const std::string& id, double must, double goal, Settings settings,
                           const std::function<Result(Bench&)>& measure) {
  const Register large({id, "CUB", must, goal, settings, measure, true});
  for (const int bits : {16, 22}) {
    settings["n"] = usize{1} << bits;
    const Register small({detail::format("{}_2^{}", id, bits), "CUB", 0.7, 1, settings, measure, true});
  }
}

}  // namespace bench
