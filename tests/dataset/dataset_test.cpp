#include <ruda/dataset/loader.hpp>
#include <ruda/store/checkpoint.hpp>

#include "support/paths.hpp"
#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using namespace dataset;
using Indices = std::vector<i64>;

Indices up_to(usize count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

/// Sample `i` is `i` and {i, -i}.
Dataset numbered(usize count) {
  return from_arrays({HostArray::from(up_to(count))}).map([](Sample sample) {
    const auto value = static_cast<f32>(sample[0].to_vector<i64>()[0]);
    sample.push_back(HostArray::from(std::vector{value, -value}));
    return sample;
  });
}

Indices indices_in(const Dataset& data) {
  Indices indices;
  for (usize i = 0; i < data.size(); ++i) indices.push_back(data[i][0].to_vector<i64>()[0]);
  return indices;
}

Indices rest_of_epoch(Loader& loader) {
  // Nothing is read until the end, so that batches whose memory was reused too early would show.
  std::vector<Batch> batches;
  while (std::optional<Batch> batch = loader.next()) batches.push_back(*batch);
  Indices all;
  for (const Batch& batch : batches) {
    Values pairs;
    for (const i64 index : batch[0].to_vector<i64>()) {
      all.push_back(index);
      pairs.insert(pairs.end(), {static_cast<f64>(index), static_cast<f64>(-index)});
    }
    CHECK(batch[1].shape() == Shape{batch[0].shape()[0], 2});
    CHECK(values_of(batch[1]) == pairs);
  }
  return all;
}

TEST_CASE("datasets are mapped, shuffled and split", "[dataset]") {
  for (const usize size : {0, 1, 2, 63, 64, 65, 1000}) {
    Indices order = indices_in(numbered(size).shuffled(size));
    CHECK(order == indices_in(numbered(size).shuffled(size)));
    if (size > 2) CHECK(order != indices_in(numbered(size).shuffled(size + 1)));
    std::ranges::sort(order);
    CHECK(order == up_to(size));
  }
  std::map<Indices, int> counts;
  const Dataset four = numbered(4);
  for (u64 seed = 0; seed < 2400; ++seed) ++counts[indices_in(four.shuffled(seed))];
  CHECK(counts.size() == 24);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 100) < 40);

  const auto [first, rest] = numbered(10).split(0.7);
  CHECK(indices_in(first) == up_to(7));
  CHECK(indices_in(rest) == Indices{7, 8, 9});
  CHECK_FAILS(first[7], ArgumentError, "no sample 7");
  CHECK_FAILS(first.split(80), ArgumentError, "80");
  CHECK_FAILS(from_arrays({HostArray::from(up_to(2)), HostArray::from(up_to(3))}), ArgumentError, "i64[2]", "i64[3]");
  CHECK_FAILS(HostArray::from(up_to(5), {2, 3}), ArgumentError, "i64[2, 3]", "48");
  CHECK_FAILS(first[0][0].to_vector<f32>(), ArgumentError, "i64[]", "f32");
}

TEST_CASE("windows pair each token with the next", "[dataset]") {
  const HostArray tokens = HostArray::from(std::vector<u16>{1, 2, 3, 4, 5, 6, 60000});
  CHECK(windows(tokens, 3).size() == 2);
  CHECK(windows(tokens, 4).size() == 1);
  CHECK(windows(tokens, 3, 1).size() == 4);
  CHECK(windows(tokens, 3)[1][0].to_vector<i64>() == Indices{4, 5, 6});
  CHECK(windows(tokens, 3)[1][1].to_vector<i64>() == Indices{5, 6, 60000});
  CHECK(windows(HostArray::from(std::vector<i16>{1, -100}), 1)[0][1].to_vector<i64>() == Indices{-100});
  CHECK_FAILS(windows(tokens, 7), ArgumentError, "7 tokens");
}

TEST_CASE("a loader's batches depend only on its seed and position", "[dataset][threads]") {
  const ComputeClient client = each_device();
  const Dataset data = numbered(103);
  Loader plain(client, data, {.batch_size = 10});
  CHECK(plain.batches_per_epoch() == 11);
  CHECK(rest_of_epoch(plain) == up_to(103));
  CHECK(plain.position() == Loader::Position{1, 0});

  Loader one(client, data, {.batch_size = 10, .shuffle_seed = 5, .drops_last = true, .threads = 1, .prefetch = 1});
  Loader many(client, data, {.batch_size = 10, .shuffle_seed = 5, .drops_last = true, .threads = 5, .prefetch = 23});
  const std::array epochs{rest_of_epoch(one), rest_of_epoch(one)};
  CHECK(std::set(epochs[0].begin(), epochs[0].end()).size() == 100);
  CHECK(epochs[0] != epochs[1]);
  for (const usize batch : {0, 10, 3, 9}) {
    many.seek({0, batch});
    CHECK(rest_of_epoch(many) == Indices(epochs[0].begin() + 10 * batch, epochs[0].end()));
    CHECK(rest_of_epoch(many) == epochs[1]);
  }
  CHECK_FAILS(many.seek({0, 11}), ArgumentError, "10 batches");

  for (const usize rank : {0, 1}) {
    Loader part(client, data, {.batch_size = 5, .shuffle_seed = 5, .rank = rank, .ranks = 2});
    Indices wanted;
    for (usize i = 0; i < 100; ++i) {
      if (i / 5 % 2 == rank) wanted.push_back(epochs[0][i]);
    }
    CHECK(rest_of_epoch(part) == wanted);
  }
}

TEST_CASE("a loader passes errors on, and goes on", "[dataset][threads]") {
  const ComputeClient client = each_device();
  const Dataset data(6, [](usize index) {
    if (index == 1) throw std::runtime_error("unreadable");
    return Sample{HostArray::from(up_to(index == 3 ? 2 : 1))};
  });
  Loader loader(client, data, {.batch_size = 2});
  CHECK_FAILS(loader.next(), std::runtime_error, "unreadable");
  CHECK_FAILS(loader.next(), ArgumentError, "sample 3", "i64[2]", "sample 2", "i64[1]");
  CHECK(loader.next()->at(0).shape() == Shape{2, 1});
  CHECK_FAILS(Loader(client, data, {.batch_size = 7, .drops_last = true}), ArgumentError, "6 samples", "7");
  CHECK_FAILS(Loader(client, data, {.batch_size = 0}), ArgumentError, "batch_size");
}

/// A linear model with noisy inputs, trained with momentum.
struct Run {
  explicit Run(const ComputeClient& client, u64 seed, usize batch_size = 4)
      : random(seed),
        weights(random.normal(client, {2}).set_requires_grad()),
        velocity(Tensor::zeros(client, {2})),
        loader(client, numbered(18), {.batch_size = batch_size, .shuffle_seed = 1}) {}

  store::Training parts() { return {{{"w", weights}}, {{"w", velocity}}, &random, &loader}; }

  Values losses(usize steps) {
    Values all;
    while (all.size() < steps) {
      const Batch batch = loader.next_of_any_epoch();
      const Tensor error = sum((batch[1] + random.normal(weights.client(), {2})) * weights, 1) - batch[0];
      const Tensor loss = mean(error * error);
      loss.backward();
      const NoGrad no_history;
      velocity.copy_from(0.9 * velocity + weights.grad());
      weights -= 1e-4 * velocity;
      weights.clear_grad();
      all.push_back(loss.item<f64>());
    }
    return all;
  }

  Generator random;
  Tensor weights;
  Tensor velocity;
  Loader loader;
};

TEST_CASE("resuming from a checkpoint gives the same losses as never stopping", "[dataset][store]") {
  const ComputeClient client = each_device();
  const TempFolder folder;
  const auto file = folder / "run.safetensors";
  const Values wanted = Run(client, 1).losses(14);
  for (const usize stop : {5, 7}) {
    Run before(client, 1);
    before.losses(stop);
    store::save_checkpoint(file, before.parts(), stop, {{"note", "kept"}});
    Run after(client, 2);
    CHECK(store::load_checkpoint(file, after.parts()) == stop);
    CHECK(after.losses(14 - stop) == Values(wanted.begin() + stop, wanted.end()));
  }

  Run other(client, 3, 6);
  const Values weights = values_of(other.weights);
  const Generator::State state = other.random.state();
  store::Training parts = other.parts();
  CHECK_FAILS(store::load_checkpoint(file, parts), FileError, "run.safetensors", "batches of 4", "batches of 6");
  parts.loader = nullptr;
  parts.optimiser.push_back({"v", other.velocity.clone()});
  CHECK_FAILS(store::load_checkpoint(file, parts), FileError, "optimiser/v");
  store::save(folder / "plain", parts.model);
  CHECK_FAILS(store::load_checkpoint(folder / "plain", parts), FileError, "not a checkpoint");
  store::save(folder / "later", parts.model, {{"ruda.checkpoint", "2"}});
  CHECK_FAILS(store::load_checkpoint(folder / "later", parts), FileError, "version 2");
  store::save_checkpoint(folder / "model", {.model = parts.model});
  CHECK_FAILS(store::load_checkpoint(folder / "model", other.parts()), FileError, "no loader");
  CHECK(values_of(other.weights) == weights);
  CHECK(other.random.state() == state);

  store::load_checkpoint(file, {.model = parts.model, .generator = nullptr});
  CHECK(values_of(other.weights) == values_of(store::Archive(file).read(client, "model/w")));
}

}  // namespace
}  // namespace ruda::test
