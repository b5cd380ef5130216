#include <ruda/ir/error.hpp>
#include <ruda/rurand/distributions.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;

TEST_CASE("a generator continues ruRAND's stream, and its state can be restored", "[tensor][generator]") {
  const ComputeClient client = each_device();
  const Generator random(7);
  const DeviceTensor first = client.empty_tensor({3, 5}, DType::f32);
  const DeviceTensor second = client.empty_tensor({9}, DType::f64);
  const prng::State end = prng::normal(client, prng::uniform(client, {.seed = 7}, first, -2, 3), second, 1, 4);
  CHECK(random.uniform(client, {3, 5}, -2, 3).to_vector<f32>() == client.read<f32>(first));
  const Generator::State between = random.state();
  for (int i = 0; i < 2; ++i) {
    random.set_state(between);
    CHECK(values_of(Generator(random).normal(client, {9}, 1, 4, DType::f64)) == client.read<f64>(second));
    CHECK(random.state() == Generator::State{7, end.offset});
  }

  CHECK_FAILS(random.uniform(client, {3}, 2, 1), ArgumentError, "uniform", "above");
  CHECK_FAILS(random.normal(client, {3}, 0, 1, DType::i32), ArgumentError, "normal", "i32[3]");
  CHECK_FAILS(random.integers(client, {3}, 0, 300, DType::u8), ArgumentError, "integers", "299");
  CHECK_FAILS(random.categorical(Tensor::ones(client, {})), ArgumentError, "categorical", "no axis");
  CHECK(random.state().offset == end.offset);

  default_generator().seed(7);
  CHECK(default_generator().uniform(client, {3, 5}, -2, 3).to_vector<f32>() == client.read<f32>(first));
}

TEST_CASE("a generator draws flags, integers, choices and orders", "[tensor][generator]") {
  const ComputeClient client = each_device();
  const Generator random(1);
  const auto average = [](const Tensor& x) {
    const Values values = values_of(x);
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<f64>(values.size());
  };
  CHECK(average(random.bernoulli(client, {4000}, 0.25)) == Approx(0.25).margin(0.03));
  CHECK(values_of(random.bernoulli(Tensor::from(client, Values{0, 1, 1, 0}))) == Values{0, 1, 1, 0});
  const Values whole = values_of(random.integers(client, {200}, -2, 2));
  CHECK(std::set(whole.begin(), whole.end()) == std::set<f64>{-2, -1, 0, 1});

  const Tensor weights = Tensor::from(client, Values{0, 0, 5, 1, 3, 0}, {2, 3});
  const Tensor choices = random.categorical(weights, 2000);
  REQUIRE(choices.shape() == Shape{2, 2000});
  CHECK(average(choices[0]) == 2);
  CHECK(average(choices[1]) == Approx(0.75).margin(0.04));

  Values order = values_of(random.permutation(client, 50));
  CHECK_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  CHECK(order == values_of(Tensor::arange(client, 50)));
}

TEST_CASE("replays of graphs draw what the same calls would", "[tensor][generator]") {
  const ComputeClient client = each_device();
  const Generator random(3);
  const Generator plain(3);
  const auto step = [&](const Generator& from) {
    const Tensor first = from.uniform(client, {7});
    return first + from.normal(client, {7});
  };
  Tensor result;
  const Graph graph = client.capture([&] { result = step(random); });
  CHECK(random.state() == plain.state());
  for (int i = 0; i < 3; ++i) {
    graph.replay();
    CHECK(values_of(result) == values_of(step(plain)));
    CHECK(values_of(step(random)) == values_of(step(plain)));
  }

  Tensor between;
  const Graph outer = client.capture([&] {
    graph.replay();
    between = step(random);
    graph.replay();
  });
  random.seed(9);
  plain.seed(9);
  for (int i = 0; i < 2; ++i) {
    outer.replay();
    step(plain);
    CHECK(values_of(between) == values_of(step(plain)));
    CHECK(values_of(result) == values_of(step(plain)));
  }
  CHECK(random.state() == plain.state());
}

TEST_CASE("a checkpoint draws the same numbers when it runs again, also in a graph", "[tensor][generator]") {
  const ComputeClient client = each_device();
  const Generator random(5);
  const Tensor x = Tensor::ones(client, {7}).evaluate().set_requires_grad();
  const auto noisy = [&](Inputs in) { return in[0] * random.uniform(client, {7}); };
  Tensor y;
  const auto step = [&] {
    x.clear_grad();
    y = checkpoint([&](Inputs in) { return noisy({checkpoint(noisy, in)}); }, {x});
    sum(y).backward();
  };
  step();
  check_near(values_of(x.grad()), values_of(y), 1e-6);
  CHECK(random.state().offset == 4);

  const Graph graph = client.capture(step);
  std::set<Values> seen;
  for (int i = 0; i < 3; ++i) {
    graph.replay();
    check_near(values_of(x.grad()), *seen.insert(values_of(y)).first, 1e-6);
  }
  CHECK(seen.size() == 3);
  CHECK(random.state().offset == 16);

  Tensor noise;
  const Graph draws = client.capture([&] { noise = random.uniform(client, {7}); });
  x.clear_grad();
  y = checkpoint([&](Inputs in) { return draws.replay(), in[0] * noise; }, {x});
  sum(y).backward();
  CHECK(values_of(x.grad()) == values_of(y));
}

TEST_CASE("the softmaxes agree with plain ops, and have gradients", "[tensor][nn]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {3, 5}, 1);
  for (const int axis : {0, -1}) {
    const Tensor wanted = x - logsumexp(x, axis, true);
    check_near(values_of(log_softmax(x, axis)), values_of(wanted), 1e-12);
    check_near(values_of(softmax(x, axis)), values_of(exp(wanted)), 1e-12);
    check_gradients([&](Inputs in) { return softmax(in[0], axis) + log_softmax(in[0] * 2, axis); }, {x});
  }
  CHECK(softmax(Tensor::zeros(client, {2}, DType::i64)).to_vector<f32>() == std::vector{0.5F, 0.5F});
  CHECK(softmax(x[0][0], 0).item<f64>() == 1);
  CHECK_FAILS(softmax(x, 2), ArgumentError, "softmax", "f64[3, 5]", "axis 2");
}

}  // namespace
}  // namespace ruda::test
