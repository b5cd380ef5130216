// GPT-2 continues a prompt. One graph of a step, with its cache and its random choice, serves every token.

#include <chrono>

#include "../support/flags.hpp"
#include "../support/sample.hpp"
#include "files.hpp"

using namespace ruda;

constexpr const char* usage =
    "sample_gpt2_generate FOLDER PROMPT [--tokens N] [--temperature T] [--top-k K] [--top-p P] [--seed N] [--bf16] "
    "[--show-tokens]";

struct Sampling {
  /// 0 always takes the likeliest token.
  f64 temperature = 0;

  /// Only so many of the likeliest can be drawn, and of those the fewest whose share reaches `top_p`.
  usize top_k = 0;
  f64 top_p = 1;
};

/// `[batch, 1]` from `[batch, vocabulary]`.
Tensor choose(const Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return argmax(logits, -1, /*keep_axes=*/true);
  const auto [best, tokens] = top_k(logits.to(DType::f32), std::min(sampling.top_k, logits.shape()[1]));
  const Tensor shares = softmax(best / sampling.temperature, -1);
  const Tensor before = cumsum(shares, -1, {.exclusive = true});
  const Tensor kept = sampling.top_p < 1 ? where(before < sampling.top_p, shares, 0) : shares;
  return prim::gather(tokens, 1, default_generator().categorical(kept));
}

void generate(const ComputeClient& client, const sample::Flags& flags) {
  const std::filesystem::path folder = flags.operands[0];
  const gpt2::Config config = gpt2::read_config(folder);
  const usize count = flags.number<usize>("--tokens", 40, 1);
  const Sampling sampling{flags.number("--temperature", flags.has("--top-k") || flags.has("--top-p") ? 1.0 : 0.0),
                          flags.number<usize>("--top-k", config.vocabulary, 1), flags.number("--top-p", 1.0, 1e-30)};

  const gpt2::Tokeniser tokeniser = gpt2::read_tokeniser(folder);
  const std::vector prompt = tokeniser.encode(flags.operands[1]);
  if (prompt.empty()) flags.refuse("the prompt is empty");
  if (prompt.size() > config.positions || count - 1 > config.positions - prompt.size()) {
    flags.refuse("the prompt's " + std::to_string(prompt.size()) + " tokens and " + std::to_string(count) +
                 " more do not fit the model's " + std::to_string(config.positions) + " positions");
  }
  const gpt2::Model model({client, flags.has("--bf16") ? DType::bf16 : DType::f32}, config);
  gpt2::load_weights(folder, model);
  default_generator().seed(flags.number<u64>("--seed", 0));

  const auto show = [&](i32 token) {
    std::cout << (flags.has("--show-tokens") ? std::to_string(token) + ' ' : tokeniser.text_of(token)) << std::flush;
  };
  for (const i32 token : prompt) show(token);
  const gpt2::Cache cache = model.make_cache(1, prompt.size() + count - 1);
  const Tensor last = choose(model.decode(Tensor::from(client, prompt, {1, prompt.size()}), cache), sampling);
  const Graph step = client.capture([&] { last.copy_from(choose(model.decode(last, cache), sampling)); });

  i32 token = last.item<i32>();
  show(token);
  const auto start = std::chrono::steady_clock::now();
  usize made = 1;
  for (; made < count && token != tokeniser.end_of_text(); ++made) {
    step.replay();
    token = last.item<i32>();
    show(token);
  }
  const std::chrono::duration<f64> time = std::chrono::steady_clock::now() - start;
  std::cout << '\n';
  if (made > 1) std::cerr << made << " tokens, " << static_cast<f64>(made - 1) / time.count() << " each second\n";
}

int main(int argc, char** argv) {
  return sample::run([&](const ComputeClient& client) { generate(client, sample::Flags(argc, argv, 2, usage)); });
}
