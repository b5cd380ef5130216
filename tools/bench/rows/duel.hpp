#pragma once

#include "harness/bench.hpp"

// For rows against CUB whose results are exact, so that each side is the other's reference.
namespace bench {

using Use = std::function<void(usize copy)>;

/// As in CUB, it only sets `bytes` if `scratch` is null.
using PeerUse = std::function<void(void* scratch, usize& bytes, usize copy)>;

/// Copies of a random input that take turns, and each side's outputs.
class Duel {
 public:
  Duel(Bench& bench, usize words) : Duel(bench, words, words) {}
  Duel(Bench& bench, usize words, usize output_words);

  usize copies() const { return copies_; }
  Buffer<u32> x(usize copy) const { return part(x_, copy); }
  Buffer<u32> ours(usize copy) const { return part(ours_, copy); }
  Buffer<u32> peers(usize copy) const { return part(peers_, copy); }

  /// Replays each side from a graph. `agrees` compares whatever else the last calls gave, before the outputs are.
  Result compare(const Use& our_use, const PeerUse& peer_use, const std::function<bool()>& agrees, usize bytes) const;

 private:
  Buffer<u32> part(const Buffer<u32>& all, usize copy) const {
    return all.slice(all.size() / copies_ * copy, all.size() / copies_ * (copy + 1));
  }

  Bench& bench_;
  usize copies_;
  Buffer<u32> x_;
  Buffer<u32> ours_;
  Buffer<u32> peers_;
};

/// Adds a row against CUB, and the same with the setting `n` at 2^16 and 2^22. Define one at namespace scope.
struct AtThreeSizes {
  AtThreeSizes(const std::string& id, double must, double goal, Settings settings,
               const std::function<Result(Bench&)>& measure);
};

}  // namespace bench
