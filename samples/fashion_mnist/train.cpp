// A small convolutional net learns to tell clothes apart. A graph replays each step, and the saved net is tested again.

#include <ruda/dataset/loader.hpp>
#include <ruda/dataset/readers.hpp>
#include <ruda/nn/layers.hpp>
#include <ruda/optim/optim.hpp>
#include <ruda/store/store.hpp>

#include "../support/flags.hpp"
#include "../support/progress.hpp"
#include "../support/sample.hpp"

using namespace ruda;

constexpr const char* usage =
    "sample_fashion_mnist [--data FOLDER] [--epochs N] [--batch N] [--images N] [--save FILE]";

/// Halves the height and the width.
struct Stage {
  Stage(const nn::Factory& factory, usize channels, usize filters)
      : convolution(factory, channels, filters, {3, 3}, {.padding = {1}}, /*has_bias=*/false), norm(factory, filters) {}

  Tensor operator()(const Tensor& x) const { return nn::relu(nn::max_pool(norm(convolution(x)), {.window = {2}})); }

  BOOST_HANA_DEFINE_STRUCT(Stage, (nn::Convolution, convolution), (nn::BatchNorm, norm));
};

/// From `u8[batch, side, side]` to the logits of ten classes.
auto make_net(const nn::Factory& factory, usize side) {
  return nn::Sequential{[](const Tensor& pixels) {
    return pixels.unsqueeze(1) / 255;
  }, Stage(factory, 1, 32), Stage(factory, 32, 64), [](const Tensor& x) {
    return x.flatten(1);
  }, nn::Linear(factory, 64 * (side / 4) * (side / 4), 128), nn::relu, nn::Dropout(0.25), nn::Linear(factory, 128, 10)};
}

dataset::Dataset read_part(const sample::Flags& flags, const std::string& part) {
  const std::filesystem::path folder = flags.text("--data", "/usr/share/datasets/fashion-mnist");
  const dataset::Dataset all = dataset::from_arrays({dataset::read_idx(folder / (part + "-images-idx3-ubyte.gz")),
                                                     dataset::read_idx(folder / (part + "-labels-idx1-ubyte.gz"))});
  return all.slice(0, std::min(all.size(), flags.number<usize>("--images", all.size(), 1)));
}

f64 accuracy(const ComputeClient& client, auto net, const dataset::Dataset& data) {
  nn::set_training(net, false);
  const NoGrad no_history;
  const Tensor right = Tensor::zeros(client, {}, DType::i64);
  dataset::Loader loader(client, data, {.batch_size = 500});
  while (const std::optional batch = loader.next()) right += sum(argmax(net((*batch)[0]), 1) == (*batch)[1]);
  return 100 * right.item<f64>() / static_cast<f64>(data.size());
}

void train(const ComputeClient& client, const sample::Flags& flags) {
  const dataset::Dataset lessons = read_part(flags, "train");
  const dataset::Dataset exam = read_part(flags, "t10k");
  const usize batch_size = flags.number<usize>("--batch", 128, 1);
  dataset::Loader loader(client, lessons, {.batch_size = batch_size, .shuffle_seed = 1, .drops_last = true});
  const usize steps = flags.number<usize>("--epochs", 5, 1) * loader.batches_per_epoch();
  const usize side = lessons[0][0].shape()[0];

  const auto net = make_net(client, side);
  optim::Optimiser optimiser(nn::parameters(net), optim::AdamW{.rate = 2e-3},
                             {.schedule = optim::warm_up(steps / 20, optim::cosine_decay(steps - steps / 20))});

  // A replay reads and writes the same tensors, and finds its own rate and its own dropout mask.
  const Tensor images = Tensor::empty(client, {batch_size, side, side}, DType::u8);
  const Tensor labels = Tensor::empty(client, {batch_size}, DType::i64);
  Tensor loss;
  const Graph descend = client.capture([&] {
    loss = nn::cross_entropy(net(images), labels);
    loss.backward();
    optimiser.step();
    optimiser.clear_gradients();
  });

  sample::Progress progress(0, steps, batch_size, "images");
  for (usize step = 1; step <= steps; ++step) {
    const dataset::Batch batch = loader.next_of_any_epoch();
    images.copy_from(batch[0]);
    labels.copy_from(batch[1]);
    descend.replay();
    if (step % 100 == 0 || step == steps) progress.show(step, loss.item<f64>());
  }
  const f64 trained = accuracy(client, net, exam);
  std::cout << "test accuracy " << trained << "%\n";

  const std::string file = flags.text("--save", "fashion_mnist.safetensors");
  store::save(file, nn::state(net));
  const auto reloaded = make_net(client, side);
  store::load(file, nn::state(reloaded));
  if (accuracy(client, reloaded, exam) != trained) throw std::runtime_error("the reloaded net has another accuracy");
  std::cout << "the net in " << file << " has the same\n";
}

int main(int argc, char** argv) {
  return sample::run([&](const ComputeClient& client) { train(client, sample::Flags(argc, argv, 0, usage)); });
}
