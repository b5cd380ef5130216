#pragma once

#include <ruda/rublas/matmul.hpp>
#include <ruda/rurand/state.hpp>

// `softmax(q * k^T * scale) * v`, without ever storing the scores. Tensors are `[batch, heads, length, head size]` of
// `f16`, `bf16` or `f32`, with any strides and head sizes up to 256. `k` and `v` may have fewer heads than `q`, each of
// which then serves several neighbours. A query that sees no key gives zeros.
namespace ruda::dnn {

/// A score function with its arguments, for `AttentionOptions::score`.
struct ScoreCall {
  TracedFunction function;
  std::vector<blas::EpilogueArgument> arguments;
};

/// A lambda that changes or masks each score, fused into the kernels. It is traced once, when this is constructed. Its
/// parameters are the scaled score, the batch, the head, and the positions of the query and of the key. Each further
/// one gets a number, or the matching element of a tensor that broadcasts to `[batch, heads, queries, keys]`. It gives
/// the new score, or as a `bool` whether the key is seen. The backward pass differentiates it with respect to the
/// score.
class ScoreFunction {
 public:
  template <class F>
  ScoreFunction(F function, ruda::detail::Where where = ruda::detail::Where::current())
      : function_("score function", std::move(function), where) {}

  /// New values or tensors of the same kinds need no new kernel.
  template <class... Arguments>
  ScoreCall operator()(const Arguments&... arguments) const {
    return {function_, {arguments...}};
  }

 private:
  TracedFunction function_;
};

/// Cuts the lengths of a batch of one into sequences. Each has one more `i32` than there are sequences, which rise from
/// 0 to the length. If they do not, the client's next wait throws `AssertionError`.
struct RaggedBatch {
  DeviceTensor query_starts;
  DeviceTensor key_starts;
};

/// How the kernels cut up the work, for tuning. A zero leaves the choice to the library.
struct AttentionTiling {
  u32 teams = 0;  ///< Each has 64 rows.
  u32 block = 0;  ///< The keys, or queries, of one step.
  u32 stages = 0;
  u32 turns = 0;  ///< 1 if the teams go at their own pace, and 2 if they take turns on the tensor cores.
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

  /// These apply in this order. The tensors broadcast to `[batch, heads, queries, keys]`, and `mask` is of `bool`, true
  /// where a key is seen.
  std::optional<ScoreCall> score{};
  std::optional<DeviceTensor> bias{};
  std::optional<DeviceTensor> mask{};

  std::optional<RaggedBatch> ragged{};

  /// The probability that a weight is dropped. A call takes one offset of `random`.
  f64 dropout = 0;
  prng::State random = prng::State();

  /// Makes the gradient of a broadcast bias the same bits on every run, as all else always is. It takes an `f32` for
  /// each score.
  bool deterministic = false;

  /// `wgmma`, `mma_sync`, or `registers`, which computes in `f32` throughout.
  blas::Path path = blas::Path::automatic;
  AttentionTiling tiling{};
};

struct AttentionResult {
  DeviceTensor output;

  /// `[batch, heads, queries]` of `f32`: the logarithm of each query's sum of exponentials.
  DeviceTensor log_sums;
};

struct AttentionGradients {
  DeviceTensor q;
  DeviceTensor k;
  DeviceTensor v;
  std::optional<DeviceTensor> bias{};
};

/// The output's axes lie in memory in the order of those of `q`.
AttentionResult attention(const ComputeClient& client, const DeviceTensor& q, const DeviceTensor& k,
                          const DeviceTensor& v, const AttentionOptions& options = {});

/// The gradients of `q`, `k`, `v` and any bias, given that of the output. `result` and `options` are those of the
/// forward call.
AttentionGradients attention_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                      const DeviceTensor& q, const DeviceTensor& k, const DeviceTensor& v,
                                      const AttentionResult& result, const AttentionOptions& options = {});

/// The same into given tensors, such as the parts of one. Without `gradients.bias`, that one is not computed.
void attention_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& q,
                             const DeviceTensor& k, const DeviceTensor& v, const AttentionResult& result,
                             const AttentionGradients& gradients, const AttentionOptions& options = {});

}  // namespace ruda::dnn
