#pragma once

#include <ruda/nn/layers.hpp>

// Sequences are `[batch, time, size]`, as with PyTorch's `batch_first`.
namespace ruda::nn {

struct MultiheadOptions {
  /// Of the attention weights, in training. A call's `AttentionOptions` leave theirs at 0.
  f64 dropout = 0;
  bool has_bias = true;
};

struct MultiheadAttention {
  MultiheadAttention() = default;
  MultiheadAttention(const Factory& factory, usize size, usize head_count, const MultiheadOptions& options = {});

  /// Self-attention. A mask is true where a key is seen, as in `attention`.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;

  Tensor operator()(const Tensor& queries, const Tensor& keys, const Tensor& values,
                    const AttentionOptions& options = {}) const;

  /// Room for `capacity` positions of each sequence. `lengths` is `i32[batch]`, and all layers can share it.
  KeyValueCache make_cache(const Tensor& lengths, usize capacity) const;

  /// Causal self-attention of new positions, whose keys and values join the cache. Its lengths already include them.
  /// This has no dropout, and no gradient.
  Tensor decode(const Tensor& x, const KeyValueCache& cache, const DecodeOptions& options = {}) const;

  BOOST_HANA_DEFINE_STRUCT(MultiheadAttention, (Tensor, in_proj_weight), (Tensor, in_proj_bias), (Linear, out_proj),
                           (Mode, mode));
  usize heads = 1;
  f64 dropout = 0;
};

struct TransformerOptions {
  usize feed_forward = 2048;
  f64 dropout = 0.1;
  ActivationOptions activation = Activation::relu;
  f64 epsilon = 1e-5;

  /// Each norm comes before its branch, as in GPT-2. Else it comes after the branch's sum with its input.
  bool norm_first = false;
  bool has_bias = true;
};

/// The sum of two tensors, which is left to the kernel of the next norm. Between blocks it saves a pass over memory.
struct Residual {
  Tensor branch;

  /// It may be undefined, or of a wider type, which blocks with `norm_first` keep for their sums.
  Tensor stream{};

  Tensor sum() const { return stream.is_defined() ? stream + branch : branch; }
};

/// Self-attention and a feed-forward network: PyTorch's `TransformerEncoderLayer`.
struct TransformerBlock {
  TransformerBlock() = default;
  TransformerBlock(const Factory& factory, usize size, usize heads, const TransformerOptions& given = {});

  Tensor operator()(const Tensor& x, const AttentionOptions& attention = {}) const;
  Residual operator()(const Residual& x, const AttentionOptions& attention = {}) const;

  /// As `MultiheadAttention::decode`, with a cache from `self_attn`.
  Tensor decode(const Tensor& x, const KeyValueCache& cache, const DecodeOptions& attention = {}) const;
  Residual decode(const Residual& x, const KeyValueCache& cache, const DecodeOptions& attention = {}) const;

  BOOST_HANA_DEFINE_STRUCT(TransformerBlock, (MultiheadAttention, self_attn), (Linear, linear1), (Dropout, dropout),
                           (Linear, linear2), (LayerNorm, norm1), (LayerNorm, norm2));
  TransformerOptions options;
};

}  // namespace ruda::nn
