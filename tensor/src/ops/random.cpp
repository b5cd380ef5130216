#include <ruda/tensor/random.hpp>

#include <map>

#include <ruda/dsl/any_arithmetic.hpp>
#include <ruda/runtime/detail/deferral.hpp>
#include <ruda/ruprim/map.hpp>
#include <ruda/rurand/distributions.hpp>

#include "autodiff/saved.hpp"

namespace ruda {

using namespace tensors;

namespace {

using Use = std::function<prng::State(const prng::State&)>;

/// Writes a place as the base of others.
void store(const ComputeClient& client, const prng::State& place, const DeviceTensor& base) {
  static const TracedFunction add("random_base", std::vector(4, DType::u64), [](std::span<const AnyVal> x) {
    return std::vector{select(x[0] == 0, x[1], x[2]) + x[3]};
  });
  prim::map_into(client, add,
                 {prim::Position{}, place.seed, place.offset, place.base ? prim::Input(*place.base) : u64{0}}, {base});
}

template <class Fill>
Tensor drawn(const Generator& generator, std::string_view op, const ComputeClient& given, const Shape& shape,
             DType dtype, Fill fill) {
  require_size(op, shape, dtype);
  const ComputeClient& client = submitter(given);
  const DeviceTensor out = client.empty_tensor(shape, dtype);
  generator.draw(client, [&](const prng::State& place) { return fill(client, place, out); });
  return {given, out};
}

}  // namespace

/// A graph's draws count from a base of its own on the device. Each replay starts with one draw of as many blocks as
/// they take together, which only writes its place there. So replays give what the same calls would, and the state
/// stays on the host.
class Generator::Stream : public std::enable_shared_from_this<Stream> {
 public:
  prng::State draw(const ComputeClient& client, const Use& use) {
    prng::State place = repeatable([&] { return draw_next(client, use); });
    if (is_recomputing()) use(place);
    return place;
  }

  std::recursive_mutex mutex;
  State state;

 private:
  /// Nothing changes if `use` throws.
  prng::State draw_next(const ComputeClient& client, const Use& use) {
    const std::scoped_lock lock(mutex);
    const void* capture = detail::capture_of(client);
    if (capture == nullptr) {
      prng::State place{state.seed, state.offset};
      state.offset = use(place).offset;
      return place;
    }
    prng::State& next = *next_in(client, capture);
    prng::State place = next;
    next.offset = use(place).offset;
    return place;
  }

  /// The graph owns it.
  std::shared_ptr<prng::State> next_in(const ComputeClient& client, const void* capture) {
    std::erase_if(graphs_, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<prng::State> known = graphs_[capture].lock()) return known;
    auto next = std::make_shared<prng::State>(prng::State{.base = client.empty_tensor({2}, DType::u64)});
    graphs_[capture] = next;
    detail::before_each_replay(client, [stream = shared_from_this(), client, next] {
      stream->draw(client, [&](const prng::State& place) {
        store(client, place, next->base.value());
        return prng::State{.offset = place.offset + next->offset};
      });
    });
    return next;
  }

  std::map<const void*, std::weak_ptr<prng::State>> graphs_;
};

Generator::Generator(u64 seed) : stream_(std::make_shared<Stream>()) { stream_->state.seed = seed; }

Generator::State Generator::state() const {
  const std::scoped_lock lock(stream_->mutex);
  return stream_->state;
}

void Generator::set_state(const State& state) const {
  const std::scoped_lock lock(stream_->mutex);
  stream_->state = state;
}

prng::State Generator::draw(const ComputeClient& client, const Use& use) const {
  if (!use) refuse("draw", "the function is null");
  return stream_->draw(submitter(client), use);
}

Tensor Generator::uniform(const ComputeClient& client, const Shape& shape, f64 low, f64 high, DType dtype) const {
  return drawn(*this, "uniform", client, shape, dtype,
               [&](const auto&... to) { return prng::uniform(to..., low, high); });
}

Tensor Generator::integers(const ComputeClient& client, const Shape& shape, Integer low, Integer high,
                           DType dtype) const {
  return drawn(*this, "integers", client, shape, dtype,
               [&](const auto&... to) { return prng::integers(to..., low, high); });
}

Tensor Generator::normal(const ComputeClient& client, const Shape& shape, f64 mean, f64 deviation, DType dtype) const {
  return drawn(*this, "normal", client, shape, dtype,
               [&](const auto&... to) { return prng::normal(to..., mean, deviation); });
}

Tensor Generator::bernoulli(const ComputeClient& client, const Shape& shape, f64 probability, DType dtype) const {
  return drawn(*this, "bernoulli", client, shape, dtype,
               [&](const auto&... to) { return prng::bernoulli(to..., probability); });
}

Tensor Generator::bernoulli(const Tensor& probabilities, DType dtype) const {
  const DeviceTensor given = probabilities.device_tensor();
  return drawn(*this, "bernoulli", probabilities.client(), given.shape(), dtype,
               [&](const auto&... to) { return prng::bernoulli(to..., given); });
}

Tensor Generator::categorical(const Tensor& weights, usize count, const prng::CategoricalOptions& options) const {
  if (weights.rank() == 0) refuse("categorical", format("the weights, {}, have no axis", describe(weights)));
  Shape shape(std::span(weights.shape().begin(), weights.rank() - 1));
  shape.push_back(count);
  const DeviceTensor given = weights.device_tensor();
  return drawn(*this, "categorical", weights.client(), shape, DType::i64,
               [&](const auto&... to) { return prng::categorical(to..., given, options); });
}

Tensor Generator::permutation(const ComputeClient& client, usize count, DType dtype) const {
  return drawn(*this, "permutation", client, {count}, dtype, prng::permutation);
}

const Generator& default_generator() {
  static const auto& generator = *new Generator(0);  // Global objects may draw while they end.
  return generator;
}

}  // namespace ruda
