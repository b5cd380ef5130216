#include <ruda/tensor/nn/attention.hpp>

#include <ruda/rudnn/attention.hpp>
#include <ruda/rudnn/rotary.hpp>

#include "nn/operands.hpp"
#include "ops/types.hpp"

namespace ruda::nn {
namespace {

/// Where a call of attention keeps its tensors. Those of the score function's arguments come last.
enum Slot : u8 { queries, keys, values, bias, mask, query_starts, key_starts, output, log_sums, arguments };

std::vector<Tensor> tensors_of(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  const RaggedBatch ragged = options.ragged.value_or(RaggedBatch{});
  if (options.ragged && !(ragged.query_starts.is_defined() && ragged.key_starts.is_defined())) refuse_undefined();
  std::vector<Tensor> all{q, k, v, options.bias, options.mask, ragged.query_starts, ragged.key_starts, {}, {}};
  for (Tensor::Operand argument : options.score ? options.score->arguments : std::vector<Tensor::Operand>()) {
    all.push_back(Access::tensor(argument));
    if (!Access::number(argument) && !all.back().is_defined()) refuse_undefined();
    require_constant("attention", "an argument of the score function", all.back());
  }
  return all;
}

/// With no tensors, so that a step can keep it. A zero holds the place of each among the arguments.
dnn::AttentionOptions settings_of(const AttentionOptions& options) {
  dnn::AttentionOptions settings{.scale = options.scale,
                                 .causal = options.causal,
                                 .window_before = options.window_before,
                                 .window_after = options.window_after,
                                 .aligns_ends = options.aligns_ends,
                                 .dropout = options.dropout,
                                 .deterministic = options.deterministic};
  if (!options.score) return settings;
  settings.score = dnn::ScoreCall{options.score->function, {}};
  for (const Tensor::Operand& argument : options.score->arguments) {
    const Tensor::Number number = Access::number(argument).value_or(0);
    const DType dtype = kind_of(Access::dtype(number)) <= Kind::integer ? DType::i64 : DType::f64;
    std::visit([&](auto value) { settings.score->arguments.emplace_back(value); },
               real_number(value_as("attention", number, dtype)));
  }
  return settings;
}

dnn::AttentionOptions with_tensors(dnn::AttentionOptions options, const std::vector<Tensor>& all) {
  options.bias = if_defined(all[bias]);
  options.mask = if_defined(all[mask]);
  if (all[query_starts].is_defined())
    options.ragged = dnn::RaggedBatch{all[query_starts].device_tensor(), all[key_starts].device_tensor()};
  for (usize i = arguments; i < all.size(); ++i) {
    if (all[i].is_defined()) options.score.value().arguments[i - arguments] = all[i].device_tensor();
  }
  return options;
}

GradientFunction gradients_of(const std::vector<Tensor>& all, const dnn::AttentionOptions& settings) {
  return [settings, blanks = empty_gradients({all[queries], all[keys], all[values]}),
          for_bias = Blank(all[bias])](const Backward& backward) {
    const ComputeClient& client = backward.gradient().client();
    const auto saved = [&](Slot slot) { return backward.saved[slot].device_tensor(); };
    const DeviceTensor given = backward.gradient().device_tensor();
    std::vector gradients = blanks();
    gradients.push_back(for_bias.make(client, backward.needs[bias]));
    const auto gradient = [&](Slot slot) { return gradients[slot].device_tensor(); };
    dnn::attention_backward_into(client, given, saved(queries), saved(keys), saved(values),
                                 {saved(output), saved(log_sums)},
                                 {gradient(queries), gradient(keys), gradient(values), if_defined(gradients[bias])},
                                 with_tensors(settings, backward.saved));
    return gradients;
  };
}

/// Checks a call with a cache, whose other tensors are `inputs`.
dnn::KeyValueCache cache_for(std::string_view op, const KeyValueCache& cache, std::vector<Tensor> inputs) {
  inputs.insert(inputs.end(), {cache.keys, cache.values, cache.lengths, cache.pages});
  client_for(op, cache.keys, inputs);
  for (const Tensor& input : inputs) require_constant(op, "an operand", input);
  return {cache.keys.device_tensor(), cache.values.device_tensor(), cache.lengths.device_tensor(),
          if_defined(cache.pages)};
}

/// `tensors` are the frequencies, the positions and the lengths.
dnn::RotaryOptions with_tensors(dnn::RotaryOptions options, const std::vector<Tensor>& tensors) {
  options.frequencies = if_defined(tensors[0]);
  options.positions = if_defined(tensors[1]);
  options.lengths = if_defined(tensors[2]);
  return options;
}

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  if ((q.rank() == 2 || q.rank() == 3) && k.rank() == q.rank() && v.rank() == q.rank())
    return attention(q.unsqueeze(0), k.unsqueeze(0), v.unsqueeze(0), options)[0];
  std::vector all = tensors_of(q, k, v, options);
  const ComputeClient client = client_for("attention", q, all);
  const std::array operands{q.device_tensor(), k.device_tensor(), v.device_tensor()};
  dnn::AttentionOptions settings = settings_of(options);
  const auto attend = [&](const prng::State& place) {
    settings.random = place;
    const dnn::AttentionResult result =
        dnn::attention(client, operands[0], operands[1], operands[2], with_tensors(settings, all));
    all[output] = {client, result.output};
    all[log_sums] = {client, result.log_sums};
    return prng::State{place.seed, place.offset + 1};
  };
  options.dropout != 0 ? options.generator.draw(client, attend) : attend({});
  if (!needs_gradient({q, k, v, options.bias})) return all[output];
  return with_gradient("attention", all[output], {q, k, v, options.bias}, all, gradients_of(all, settings));
}

void append_to_cache(const Tensor& k, const Tensor& v, const KeyValueCache& cache) {
  const dnn::KeyValueCache stored = cache_for("append_to_cache", cache, {k, v});
  dnn::append_to_cache(k.client(), k.device_tensor(), v.device_tensor(), stored);
}

Tensor decode_attention(const Tensor& q, const KeyValueCache& cache, const DecodeOptions& options) {
  const dnn::KeyValueCache stored = cache_for("decode_attention", cache, {q});
  return {q.client(), dnn::decode_attention(q.client(), q.device_tensor(), stored, options)};
}

Tensor decode_attention(const Tensor& q, const Tensor& k, const Tensor& v, const KeyValueCache& cache,
                        const DecodeOptions& options) {
  const dnn::KeyValueCache stored = cache_for("decode_attention", cache, {q, k, v});
  return {q.client(),
          dnn::decode_attention(q.client(), q.device_tensor(), k.device_tensor(), v.device_tensor(), stored, options)};
}

Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options) {
  constexpr const char* op = "rotary_embedding";
  const std::vector tensors{options.frequencies, options.positions, options.lengths};
  const ComputeClient client = client_for(op, x, tensors);
  require_constant(op, "the frequencies", options.frequencies);
  const dnn::RotaryOptions settings{
      .size = options.size, .interleaved = options.interleaved, .base = options.base, .offset = options.offset};
  const Tensor result(client, dnn::rotary_embedding(client, x.device_tensor(), with_tensors(settings, tensors)));
  return with_gradient(op, result, {x}, tensors, [settings](const Backward& backward) {
    const Tensor& g = backward.gradient();
    return std::vector{Tensor(g.client(), dnn::rotary_embedding_backward(g.client(), g.device_tensor(),
                                                                         with_tensors(settings, backward.saved)))};
  });
}

}  // namespace ruda::nn
