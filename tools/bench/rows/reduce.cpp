#include <ruda/ruprim/reduce.hpp>

#include "peers/cub_reduce.hpp"
#include "rows/contest.hpp"
#include "rows/duel.hpp"

namespace bench {
namespace {

Result reduce(Bench& bench) {
  const int count = size_setting(bench, "n");
  const Duel duel(bench, count, 1);
  const prim::Reducer sum(prim::Reduction::sum, {.dtype = DType::u32});
  const Use ours = [&](usize copy) { prim::reduce_into(bench.client, sum, {duel.x(copy)}, {}, {duel.ours(copy)}); };
  const PeerUse peer = [&](void* scratch, usize& bytes, usize copy) {
    peers::sum(scratch, bytes, pointer(duel.x(copy)), pointer(duel.peers(copy)), count);
  };
  return duel.compare(ours, peer, [] { return true; }, count * sizeof(u32));
}

const AtThreeSizes registered("prim.reduce", 0.97, 1.02, {{"n", usize{1} << 28}}, reduce);

}  // namespace
}  // namespace bench
