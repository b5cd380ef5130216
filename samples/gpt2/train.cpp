// GPT-2 learns from a text file, with AdamW, a schedule, clipping and accumulation. It can stop and resume.

#include <ruda/optim/optim.hpp>
#include <ruda/store/checkpoint.hpp>

#include "../support/flags.hpp"
#include "../support/progress.hpp"
#include "../support/sample.hpp"
#include "files.hpp"

using namespace ruda;

constexpr const char* usage =
    "sample_gpt2_train FOLDER TEXT_FILE [--steps N] [--batch N] [--length N] [--accumulate N] [--rate R] [--bf16] "
    "[--from-scratch] [--in-order] [--seed N] [--checkpoint FILE] [--checkpoint-every N] [--save FOLDER]";

/// Only the matrices decay. The rate rises for a tenth of the steps, and then falls to a tenth.
optim::Optimiser make_optimiser(const gpt2::Model& model, f64 rate, usize steps) {
  optim::Group matrices;
  optim::Group vectors{.parameters = {}, .weight_decay = 0};
  for (const NamedTensor& parameter : nn::parameters(model))
    (parameter.tensor.rank() == 2 ? matrices : vectors).parameters.push_back(parameter);
  return {
      {matrices, vectors},
      optim::AdamW{.rate = rate, .beta2 = 0.95, .weight_decay = 0.1},
      {.schedule = optim::warm_up(steps / 10, optim::cosine_decay(steps - steps / 10, 0.1)), .max_gradient_norm = 1}};
}

void train(const ComputeClient& client, const sample::Flags& flags) {
  const std::filesystem::path folder = flags.operands[0];
  const gpt2::Config config = gpt2::read_config(folder);
  const usize steps = flags.number<usize>("--steps", 100, 1);
  const usize batch_size = flags.number<usize>("--batch", 4, 1);
  const usize length = flags.number<usize>("--length", std::min<usize>(256, config.positions), 1);
  const usize passes = flags.number<usize>("--accumulate", 1, 1);
  const usize checkpoint_period = flags.number<usize>("--checkpoint-every", 100, 1);
  const u64 seed = flags.number<u64>("--seed", 0);
  if (length > config.positions) flags.refuse("the model has only " + std::to_string(config.positions) + " positions");

  const std::vector tokens = gpt2::read_tokeniser(folder).encode(gpt2::read_text(flags.operands[1]));
  std::cout << flags.operands[1] << " has " << tokens.size() << " tokens\n";
  if (tokens.empty() || (tokens.size() - 1) / length < batch_size) flags.refuse("that is too few for one batch");
  dataset::Loader loader(client, dataset::windows(HostArray::from(tokens), length),
                         {.batch_size = batch_size,
                          .shuffle_seed = flags.has("--in-order") ? std::nullopt : std::optional(seed),
                          .drops_last = true});

  const gpt2::Model model({client, flags.has("--bf16") ? DType::bf16 : DType::f32}, config);
  flags.has("--from-scratch") ? model.initialise(Generator(seed)) : gpt2::load_weights(folder, model);
  optim::Optimiser optimiser = make_optimiser(model, flags.number("--rate", 1e-4), steps);

  const store::Training training{.model = nn::state(model), .optimiser = optimiser.state(), .loader = &loader};
  const std::filesystem::path checkpoint = flags.text("--checkpoint");
  usize step = std::filesystem::exists(checkpoint) ? store::load_checkpoint(checkpoint, training) : 0;

  sample::Progress progress(step, steps, passes * batch_size * length, "tokens");
  while (step < steps) {
    const Tensor total = Tensor::zeros(client, {});
    for (usize pass = 0; pass < passes; ++pass) {
      const dataset::Batch batch = loader.next_of_any_epoch();
      const Tensor loss =
          nn::cross_entropy(model(batch[0]), batch[1], {.axis = -1, .scale = 1 / static_cast<f64>(passes)});
      loss.backward();
      total += loss.detach();
    }
    optimiser.step();
    optimiser.clear_gradients();
    progress.show(++step, total.item<f64>());
    if (!checkpoint.empty() && step % checkpoint_period == 0) store::save_checkpoint(checkpoint, training, step);
  }
  if (flags.has("--save")) gpt2::save(flags.text("--save"), model, folder);
}

int main(int argc, char** argv) {
  return sample::run([&](const ComputeClient& client) { train(client, sample::Flags(argc, argv, 2, usage)); });
}
