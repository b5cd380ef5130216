// Whole steps of samples/gpt2/model.hpp, which uses only the public modules and tensor ops.

#include <unistd.h>

#include <cstdio>

#include <nlohmann/json.hpp>
#include <ruda/optim/optim.hpp>
#include <ruda/tensor/ops.hpp>

#include "../../../samples/gpt2/model.hpp"
#include "harness/bench.hpp"
#include "support/format.hpp"

namespace bench {
namespace {

constexpr usize padded_vocabulary = 50304;
constexpr f64 gibibyte = 1 << 30;

gpt2::Model new_model(const ComputeClient& client, const gpt2::Config& config) {
  gpt2::Model model({client, DType::bf16}, config);
  model.initialise(Generator(1));
  return model;
}

/// The reference: the same weights in `f32`.
gpt2::Model widened(const gpt2::Model& model) {
  gpt2::Model wide(model.wte.weight.client(), model.config);
  const NamedTensors from = nn::state(model);
  const NamedTensors to = nn::state(wide);
  const NoGrad no_history;
  for (usize i = 0; i < from.size(); ++i) to[i].tensor.copy_from(from[i].tensor);
  return wide;
}

Tensor random_tokens(const ComputeClient& client, const Shape& shape) {
  return Generator(2).integers(client, shape, 0, gpt2::Config().vocabulary).evaluate();
}

/// The length of the difference over that of the reference.
f64 distance(const Tensor& got, const Tensor& reference) {
  const Tensor difference = got.to(DType::f32) - reference;
  return sqrt(sum(difference * difference) / sum(reference * reference)).item<f64>();
}

struct Training {
  explicit Training(const Bench& bench)
      : model(new_model(bench.client, {.vocabulary = padded_vocabulary})),
        optimiser(nn::parameters(model), optim::AdamW{.rate = 1e-4, .beta2 = 0.95, .weight_decay = 0.1}),
        tokens(random_tokens(bench.client, {bench["batch"], bench["length"]})),
        labels(roll(tokens, -1, 1).evaluate()) {}

  Tensor backward(const gpt2::Model& through) const {
    Tensor loss = nn::cross_entropy(through(tokens), labels, {.axis = -1});
    loss.backward();
    return loss;
  }

  Tensor step() {
    Tensor loss = backward(model);
    optimiser.step();
    optimiser.clear_gradients();
    return loss;
  }

  /// The worst of the gradients of a new model.
  f64 gradient_error() const {
    const gpt2::Model narrow = new_model(tokens.client(), model.config);
    const gpt2::Model wide = widened(narrow);
    backward(narrow);
    backward(wide);
    const NamedTensors got = nn::parameters(narrow);
    const NamedTensors wanted = nn::parameters(wide);
    f64 worst = 0;
    for (usize i = 0; i < got.size(); ++i) {
      const f64 error = distance(got[i].tensor.grad(), wanted[i].tensor.grad());
      worst = std::isfinite(error) ? std::max(worst, error) : INFINITY;
    }
    return worst;
  }

  gpt2::Model model;
  optim::Optimiser optimiser;
  Tensor tokens;
  Tensor labels;
};

Result train(Bench& bench) {
  Training training(bench);
  const f64 first_loss = training.step().item<f64>();
  const Round ours = [&] {
    training.step();
    return bench.client.time_milliseconds([&] { repeat(calls_per_round, [&] { training.step(); }); }) / calls_per_round;
  };
  Result result =
      alternate(bench.client, ours, torch_peer("models.train", {bench["batch"], bench["length"]}), {.timed = 7});
  const MemoryUsage memory = bench.client.memory_usage();
  bench.label = detail::format("peak {:.2f} GiB, of {:.2f} reserved", f64(memory.peak_used_bytes) / gibibyte,
                               f64(memory.reserved_bytes) / gibibyte);
  // The reference would raise the peak, so it comes last.
  require_within("our last loss's", training.step().item<f64>() / first_loss, 0.95);
  result.rel_error = training.gradient_error();
  require_within("our", result.rel_error, 0.05);
  return result;
}

/// Runs this program again, for one job, and gives its answer.
nlohmann::json answer_of_child(const nlohmann::json& job) {
  const std::string command = detail::format("/proc/{}/exe measure '[{}]'", getpid(), job.dump());
  // NOLINTNEXTLINE(bugprone-command-processor): the command holds only names of this file, and numbers.
  const std::unique_ptr<FILE, int (*)(FILE*)> child(popen(command.c_str(), "r"), pclose);
  if (!child) throw std::runtime_error("cannot start another process");
  nlohmann::json answer = nlohmann::json::parse(child.get());
  if (answer.contains("error")) throw std::runtime_error(answer["error"].get<std::string>());
  return answer;
}

Result first_step(Bench& bench) {
  if (bench["is_child"] != 0) {
    Training training(bench);
    const Tensor loss = training.step();
    return {.rel_error = std::abs(loss.item<f64>() / std::log(padded_vocabulary) - 1)};  // A new model can only guess.
  }
  const Settings settings{{"is_child", 1}, {"batch", bench["batch"]}, {"length", bench["length"]}};
  Result result;
  result.ms = host_milliseconds(1, [&] {
    result.rel_error = answer_of_child(nlohmann::json::array({"model.gpt2_first_step", settings})).at("rel_error");
  });
  require_within("our", result.rel_error, 0.03);
  result.peer_ms = torch_peer("models.first_step", {bench["batch"], bench["length"]})();
  return result;
}

Result decode(Bench& bench) {
  const usize batch = bench["batch"];
  const usize cached = bench["length"];
  const gpt2::Model model = new_model(bench.client, {});
  const Tensor tokens = random_tokens(bench.client, {batch, cached + 1});
  const gpt2::Cache cache = model.make_cache(batch, model.config.positions);
  model.decode(tokens.slice(1, 0, cached), cache).evaluate();

  Tensor logits;
  Tensor next;
  const Graph token = bench.client.capture([&] {
    cache.lengths.fill(cached);
    logits = model.decode(tokens.slice(1, cached, cached + 1), cache).evaluate();
    next = argmax(logits, -1);
  });
  const Round ours = [&] {
    token.replay();
    return bench.client.time_milliseconds([&] { repeat(calls_per_round, [&] { token.replay(); }); }) / calls_per_round;
  };
  Result result = alternate(bench.client, ours, torch_peer("models.decode", {batch, cached}));
  const NoGrad no_history;
  result.rel_error = distance(logits, widened(model)(tokens).select(1, -1));
  require_within("our", result.rel_error, 0.03);
  return result;
}

const Register train_row{{"model.gpt2_train", "torch.compile", 0.9, 1.25, {{"batch", 16}, {"length", 1024}}, train}};
const Register first_step_row{
    {"model.gpt2_first_step", "torch.compile", 2, 10, {{"batch", 16}, {"length", 1024}, {"is_child", 0}}, first_step}};
const Register decode_row{{"model.gpt2_decode", "PyTorch graph", 1, 1.8, {{"batch", 1}, {"length", 512}}, decode}};

}  // namespace
}  // namespace bench
