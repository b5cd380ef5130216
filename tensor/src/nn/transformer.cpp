#include <ruda/nn/transformer.hpp>

#include <ruda/nn/init.hpp>

#include "core/state.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

constexpr std::string_view op = "MultiheadAttention";

/// Of the query, the key and the value, so many from `first` on, as `[count, batch, heads, time, head size]`.
Tensor project(const MultiheadAttention& module, const Tensor& x, usize first, usize count) {
  const usize size = module.in_proj_weight.shape()[1];
  if (x.rank() != 3 || x.shape()[2] != size)
    refuse(op, format("the input is {}, but must be [batch, time, {}]", describe(x), size));
  const auto rows = [&](const Tensor& all) {
    return count == 3 || !all.is_defined() ? all : all.slice(0, first * size, (first + count) * size);
  };
  return linear(x, rows(module.in_proj_weight), rows(module.in_proj_bias))
      .reshape({x.shape()[0], x.shape()[1], count, module.heads, size / module.heads})
      .permute({2, 0, 3, 1, 4});
}

Tensor join_heads(const MultiheadAttention& module, const Tensor& y) {
  return module.out_proj(y.transpose(1, 2).flatten(2));
}

AttentionOptions with_dropout(const MultiheadAttention& module, AttentionOptions options) {
  if (options.dropout != 0)
    refuse(op, format("a call's dropout of {} would also apply in evaluation; give it to the module", options.dropout));
  options.dropout = module.mode.is_training ? module.dropout : 0;
  return options;
}

template <class Attend>
Residual pass(const TransformerBlock& block, const Residual& x, const Attend& attend) {
  const auto feed_forward = [&](const Tensor& y) {
    return block.dropout(block.linear2(block.dropout(activate(block.linear1(y), block.options.activation))));
  };
  if (block.options.norm_first) {
    const NormWithSum first = block.norm1.with_sum(x.branch, x.stream);
    const NormWithSum second = block.norm2.with_sum(block.dropout(attend(first.output)), first.sum);
    return {feed_forward(second.output), second.sum};
  }
  const Tensor input = x.sum();
  const Tensor middle = block.norm1.with_sum(block.dropout(attend(input.to(x.branch.dtype()))), input).output;
  return {block.norm2.with_sum(feed_forward(middle), middle).output};
}

}  // namespace

MultiheadAttention::MultiheadAttention(const Factory& factory, usize size, usize head_count,
                                       const MultiheadOptions& options)
    : heads(head_count), dropout(options.dropout) {
  if (heads == 0 || size % heads != 0) refuse(op, format("{} heads do not divide a size of {}", heads, size));
  if (!(dropout >= 0 && dropout <= 1)) refuse(op, format("the dropout, {}, is no probability", dropout));
  in_proj_weight = factory.full({3 * size, size}, 0);
  init::xavier_uniform(in_proj_weight, 1, factory.generator);
  out_proj = Linear(factory, size, size, {.has_bias = false});
  if (!options.has_bias) return;
  in_proj_bias = factory.full({3 * size}, 0);
  out_proj.bias = factory.full({size}, 0);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const AttentionOptions& options) const {
  const Tensor qkv = project(*this, x, 0, 3);
  return join_heads(*this, attention(qkv[0], qkv[1], qkv[2], with_dropout(*this, options)));
}

Tensor MultiheadAttention::operator()(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                      const AttentionOptions& options) const {
  const Tensor q = project(*this, queries, 0, 1)[0];
  const Tensor k = project(*this, keys, 1, 1)[0];
  const Tensor v = project(*this, values, 2, 1)[0];
  return join_heads(*this, attention(q, k, v, with_dropout(*this, options)));
}

KeyValueCache MultiheadAttention::make_cache(const Tensor& lengths, usize capacity) const {
  if (lengths.rank() != 1 || lengths.dtype() != DType::i32)
    refuse(op, format("the lengths of a cache are {}, but must be i32[batch]", describe(lengths)));
  const Shape shape{lengths.shape()[0], heads, capacity, in_proj_weight.shape()[1] / heads};
  const auto room = [&] { return Tensor::zeros(in_proj_weight.client(), shape, in_proj_weight.dtype()).evaluate(); };
  return {room(), room(), lengths};
}

Tensor MultiheadAttention::decode(const Tensor& x, const KeyValueCache& cache, const DecodeOptions& options) const {
  const Tensor qkv = project(*this, x, 0, 3);
  return join_heads(*this, decode_attention(qkv[0], qkv[1], qkv[2], cache, options));
}

TransformerBlock::TransformerBlock(const Factory& factory, usize size, usize heads, const TransformerOptions& given)
    : self_attn(factory, size, heads, {given.dropout, given.has_bias}),
      linear1(factory, size, given.feed_forward, {given.has_bias}),
      dropout(given.dropout),
      linear2(factory, given.feed_forward, size, {given.has_bias}),
      norm1(factory, {size}, {.epsilon = given.epsilon, .has_bias = given.has_bias}),
      norm2(factory, {size}, {.epsilon = given.epsilon, .has_bias = given.has_bias}),
      options(given) {}

Tensor TransformerBlock::operator()(const Tensor& x, const AttentionOptions& attention) const {
  return (*this)(Residual{x}, attention).sum();
}

Residual TransformerBlock::operator()(const Residual& x, const AttentionOptions& attention) const {
  return pass(*this, x, [&](const Tensor& y) { return self_attn(y, attention); });
}

Tensor TransformerBlock::decode(const Tensor& x, const KeyValueCache& cache, const DecodeOptions& attention) const {
  return decode(Residual{x}, cache, attention).sum();
}

Residual TransformerBlock::decode(const Residual& x, const KeyValueCache& cache, const DecodeOptions& attention) const {
  return pass(*this, x, [&](const Tensor& y) { return self_attn.decode(y, cache, attention); });
}

}  // namespace ruda::nn
