#pragma once

#include <cmath>

#include <ruda/nn/init.hpp>
#include <ruda/nn/transformer.hpp>

// GPT-2: a stack of transformer blocks between a table of tokens and the same table again.
namespace gpt2 {

using namespace ruda;

/// By default the model of 124 million parameters.
struct Config {
  usize vocabulary = 50257;
  usize positions = 1024;
  usize size = 768;
  usize layers = 12;
  usize heads = 12;
  f64 epsilon = 1e-5;
};

/// What generation remembers of the positions so far.
struct Cache {
  Tensor lengths;
  std::vector<nn::KeyValueCache> layers;
};

struct Model {
  Model(const nn::Factory& factory, const Config& given)
      : wte(factory, given.vocabulary, given.size),
        wpe(factory, given.positions, given.size),
        ln_f(factory, {given.size}, {.epsilon = given.epsilon}),
        config(given) {
    const nn::TransformerOptions options{.feed_forward = 4 * config.size,
                                         .dropout = 0,
                                         .activation = nn::Activation::gelu_tanh,
                                         .epsilon = config.epsilon,
                                         .norm_first = true};
    for (usize layer = 0; layer < config.layers; ++layer) h.emplace_back(factory, config.size, config.heads, options);
  }

  /// GPT-2's own first values. What adds to the stream starts smaller, the deeper the model is.
  void initialise(const Generator& generator) const {
    for (const auto& [name, parameter] : nn::parameters(*this)) {
      const bool joins_stream = name.ends_with("out_proj.weight") || name.ends_with("linear2.weight");
      const f64 deviation = joins_stream ? 0.02 / std::sqrt(2 * static_cast<f64>(config.layers)) : 0.02;
      if (parameter.rank() == 2) nn::init::normal(parameter, 0, deviation, generator);
      if (name.ends_with("bias")) nn::init::constant(parameter, 0);
    }
  }

  /// `[batch, time, vocabulary]` from `[batch, time]`.
  Tensor operator()(const Tensor& tokens) const {
    nn::Residual x{wte(tokens) + wpe.weight.slice(0, 0, tokens.shape()[1])};
    for (const nn::TransformerBlock& block : h) x = block(x, {.causal = true});
    return linear(ln_f.with_sum(x.branch, x.stream).output, wte.weight);
  }

  Cache make_cache(usize batch, usize capacity) const {
    Cache cache{Tensor::zeros(wte.weight.client(), {batch}, DType::i32).evaluate(), {}};
    for (const nn::TransformerBlock& block : h)
      cache.layers.push_back(block.self_attn.make_cache(cache.lengths, capacity));
    return cache;
  }

  /// Adds `[batch, time]` tokens to the cache, and gives the logits of the next one, `[batch, vocabulary]`.
  Tensor decode(const Tensor& tokens, const Cache& cache) const {
    const NoGrad no_history;
    const auto count = static_cast<i64>(tokens.shape()[1]);
    cache.lengths += count;
    nn::Residual x{wte(tokens), wpe(cache.lengths.unsqueeze(1) + Tensor::arange(tokens.client(), -count, 0))};
    for (usize layer = 0; layer < h.size(); ++layer) x = h[layer].decode(x, cache.layers[layer]);
    return linear(ln_f.with_sum(x.branch.select(1, -1), x.stream.select(1, -1)).output, wte.weight);
  }

  BOOST_HANA_DEFINE_STRUCT(Model, (nn::Embedding, wte), (nn::Embedding, wpe), (std::vector<nn::TransformerBlock>, h),
                           (nn::LayerNorm, ln_f));
  Config config;
};

}  // namespace gpt2
