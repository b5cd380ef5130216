#pragma once

#include <functional>

#include <ruda/rurand/choices.hpp>
#include <ruda/tensor/tensor.hpp>

namespace ruda {

/// A stream of random numbers by ruRAND, which is the same on every device. It is a handle: copies are the same
/// generator, and any thread may use it. A draw gives its first numbers again when a `checkpoint` is recomputed, and
/// the next ones of the stream at each replay of a graph. Results have no history.
class Generator {
  using Integer = detail::WideInteger;

 public:
  /// All that decides the numbers to come. It is on the host, so neither reading nor setting it waits.
  struct State {
    u64 seed = 0;
    u64 offset = 0;

    friend bool operator==(const State&, const State&) = default;
  };

  explicit Generator(u64 seed);

  // Moving copies, so that no generator is ever empty.
  Generator(const Generator&) = default;
  Generator& operator=(const Generator&) = default;
  ~Generator() = default;

  State state() const;
  void set_state(const State& state) const;
  void seed(u64 seed) const { set_state({seed, 0}); }

  /// From `low` up to but never at `high`.
  Tensor uniform(const ComputeClient& client, const Shape& shape, f64 low = 0, f64 high = 1,
                 DType dtype = DType::f32) const;
  Tensor integers(const ComputeClient& client, const Shape& shape, Integer low, Integer high,
                  DType dtype = DType::i64) const;

  Tensor normal(const ComputeClient& client, const Shape& shape, f64 mean = 0, f64 deviation = 1,
                DType dtype = DType::f32) const;

  /// 1 with the probability, and else 0. An element outside [0, 1] makes the next wait throw `AssertionError`.
  Tensor bernoulli(const ComputeClient& client, const Shape& shape, f64 probability,
                   DType dtype = DType::boolean) const;
  Tensor bernoulli(const Tensor& probabilities, DType dtype = DType::boolean) const;

  /// For each row of `weights`, a row of `count` independent `i64` indices into it, each as likely as its share. A
  /// weight that is negative or not finite, or a row of zeros, makes the next wait throw `AssertionError`.
  Tensor categorical(const Tensor& weights, usize count = 1, const prng::CategoricalOptions& options = {}) const;

  /// The integers below `count`, in any order.
  Tensor permutation(const ComputeClient& client, usize count, DType dtype = DType::i64) const;

  /// For a random op of your own. `use` submits it to the client, drawing from the place that it is given, and returns
  /// the place after its last block. The result is the first place, from which a gradient can draw the same again.
  prng::State draw(const ComputeClient& client, const std::function<prng::State(const prng::State&)>& use) const;

 private:
  class Stream;

  std::shared_ptr<Stream> stream_;
};

/// What ops draw from unless they are given another. Its seed starts as 0.
const Generator& default_generator();

}  // namespace ruda
