#pragma once

#include <ruda/rudnn/decoding.hpp>
#include <ruda/tensor/random.hpp>

// Attention, decoding over a cache, and rotary embeddings. Tensors are `[batch, heads, length, head size]` with any
// strides. Attention and decoding take `f16`, `bf16` or `f32`, and head sizes up to 256. Their keys and values may have
// fewer heads than the queries, and a query that sees no key gives zeros.
namespace ruda::nn {

/// A score function with its arguments, for `AttentionOptions::score`.
struct ScoreCall {
  TracedFunction function;
  std::vector<Tensor::Operand> arguments;
};

/// A lambda that changes or masks each score, traced once, when this is constructed. Its parameters are the scaled
/// score, the batch, the head, and the positions of the query and of the key. Each further one gets a number, or the
/// matching element of a tensor that broadcasts to the scores and needs no gradient. It gives the new score, or as a
/// `bool` whether the key is seen.
class ScoreFunction {
 public:
  template <class F>
  ScoreFunction(F function, ruda::detail::Where where = ruda::detail::Where::current())
      : function_("score function", std::move(function), where) {}

  template <class... Arguments>
  ScoreCall operator()(const Arguments&... arguments) const {
    return {function_, {Tensor::Operand(arguments)...}};
  }

 private:
  TracedFunction function_;
};

/// Cuts the lengths of a batch of one into sequences. Each has one more `i32` than there are sequences, which rise from
/// 0 to the length.
struct RaggedBatch {
  Tensor query_starts;
  Tensor key_starts;
};

struct AttentionOptions {
  /// By default one over the root of the head size of `q`.
  std::optional<f64> scale{};

  /// A query sees no later key, and at most so many keys before and after its own position.
  bool causal = false;
  std::optional<usize> window_before{};
  std::optional<usize> window_after{};

  /// The last query has the position of the last key, as with cached keys. Else the first has that of the first.
  bool aligns_ends = false;

  /// These apply in this order. The tensors broadcast to `[batch, heads, queries, keys]`. The bias gets a gradient, and
  /// the mask is of `bool`, true where a key is seen.
  std::optional<ScoreCall> score{};
  Tensor bias{};
  Tensor mask{};

  std::optional<RaggedBatch> ragged{};

  /// The probability that a weight is dropped.
  f64 dropout = 0;
  Generator generator = default_generator();

  /// Makes the gradients the same bits on every run, as the result always is.
  bool deterministic = false;
};

/// `softmax(q * k^T * scale) * v`, without storing the scores. All three may leave out the batch, or that and the
/// heads. The result's axes lie in memory as those of `q` do. Where the three are the parts of one tensor, its gradient
/// is written in place.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

/// As `dnn::KeyValueCache`.
struct KeyValueCache {
  /// `[batch, heads, capacity, head size]`, or with `pages`, `[pages, heads, page size, head size]`.
  Tensor keys;
  Tensor values;

  /// `i32[batch]`: each sequence's positions, the new ones included. So raise it before a step. No op changes it.
  Tensor lengths;

  /// `i32[batch, most pages]`: each sequence's pages in order.
  Tensor pages{};
};

using dnn::DecodeOptions;

// These three have no gradients, and so refuse tensors that require one, unless under `NoGrad`.

/// Writes `k` and `v` to the last positions of each sequence.
void append_to_cache(const Tensor& k, const Tensor& v, const KeyValueCache& cache);

/// Attention of a few new queries over a cache. The second first appends a key and a value for each query.
Tensor decode_attention(const Tensor& q, const KeyValueCache& cache, const DecodeOptions& options = {});
Tensor decode_attention(const Tensor& q, const Tensor& k, const Tensor& v, const KeyValueCache& cache,
                        const DecodeOptions& options = {});

struct RotaryOptions {
  /// Only the first so many elements of a row turn. It is even, and by default the head size.
  std::optional<usize> size{};

  /// Pair `i` is the elements `2 * i` and `2 * i + 1`, as in GPT-J. Else it is `i` and `i + size / 2`, as in GPT-NeoX.
  bool interleaved = false;

  /// Frequency `i` is `base ^ (-2 * i / size)`, unless a vector of `size / 2` floats gives them. It gets no gradient.
  f64 base = 10000;
  Tensor frequencies{};

  /// Positions count from 0, unless one of these integers says otherwise: each position, broadcast to
  /// `[batch, length]`, or as `[batch]` where each sequence ends, such as `KeyValueCache::lengths`.
  Tensor positions{};
  Tensor lengths{};

  /// Is added to every position.
  i64 offset = 0;
};

/// Turns pair `i` of each row by its position times frequency `i`.
Tensor rotary_embedding(const Tensor& x, const RotaryOptions& options = {});

}  // namespace ruda::nn
