// Several processes train one model, each on its part of every batch: mpirun -n 2 sample_data_parallel
// The result is that of one process with the whole batch, which the first rank goes on to check.

#include <ruda/dataset/loader.hpp>
#include <ruda/distributed/mpi.hpp>
#include <ruda/nn/nn.hpp>
#include <ruda/optim/optim.hpp>

#include "support/sample.hpp"

using namespace ruda;

constexpr usize inputs = 6;
constexpr usize batch_of_each = 8;
constexpr usize steps = 30;

/// The target is the product of the first two inputs.
dataset::Dataset make_data(usize count) {
  const std::vector<f32> x = sample::random_values(count * inputs, 48271);
  std::vector<f32> y(count);
  for (usize i = 0; i < count; ++i) y[i] = x[i * inputs] * x[i * inputs + 1];
  return dataset::from_arrays({HostArray::from(x, {count, inputs}), HostArray::from(y, {count, 1})});
}

/// Gives the loss of each step, and then the last layer's weights.
std::vector<f64> train(const distributed::World& world, const dataset::Dataset& data, usize batch_size) {
  // Each rank starts from weights of its own, until it gets those of the first.
  const nn::Factory factory(world.client(), DType::f32, Generator(world.rank()));
  const nn::Sequential model{nn::Linear(factory, inputs, 32), nn::relu, nn::Linear(factory, 32, 1)};
  world.broadcast(nn::state(model));

  optim::Optimiser optimiser(nn::parameters(model), optim::Sgd{.rate = 0.05, .momentum = 0.9});
  dataset::Loader loader(world.client(), data,
                         {.batch_size = batch_size, .shuffle_seed = 1, .rank = world.rank(), .ranks = world.ranks()});
  std::vector<f64> record;
  for (usize step = 0; step < steps; ++step) {
    const dataset::Batch batch = loader.next_of_any_epoch();
    const Tensor loss = nn::mse_loss(model(batch[0]), batch[1]);
    loss.backward();
    world.average_gradients(nn::parameters(model));
    optimiser.step();
    optimiser.clear_gradients();
    record.push_back(world.mean(loss).item<f64>());
  }
  for (const f64 weight : std::get<2>(model.layers).weight.to_vector<f64>()) record.push_back(weight);
  return record;
}

int main() try {
  const distributed::World world = distributed::mpi_world();
  const usize whole_batch = batch_of_each * world.ranks();
  const dataset::Dataset data = make_data(10 * whole_batch);
  const std::vector<f64> together = train(world, data, batch_of_each);
  if (world.rank() != 0) return 0;

  std::cout << world.ranks() << " ranks on " << world.client().device().name << " took the loss from " << together[0]
            << " to " << together[steps - 1] << '\n';
  const std::vector<f64> alone = train(distributed::World(world.client()), data, whole_batch);
  sample::expect_near("the record of losses and weights", {together.begin(), together.end()}, alone, 1e-5);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
