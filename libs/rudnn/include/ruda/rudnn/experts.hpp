#pragma once

#include <optional>

#include <ruda/runtime/client.hpp>

// The steps around the experts of a mixture. Each token has `k` slots, and none is ever dropped. Nothing waits for the
// device, and every run gives the same bits. An expert or a row that is out of range touches nothing outside a tensor,
// and makes the client's next wait throw `AssertionError`.
namespace ruda::dnn {

/// How logits become scores.
enum class ExpertScoring : u8 { softmax, sigmoid };

struct RoutingOptions {
  /// Experts for each token.
  usize k = 1;
  ExpertScoring scoring = ExpertScoring::softmax;

  /// Divides a token's weights by their sum.
  bool normalises = true;

  /// Floats, `[experts]`, that are added to the scores for the choice, but not to the weights.
  std::optional<DeviceTensor> bias{};
};

/// Both are `[tokens, k]`, best first. The lowest expert wins a tie.
struct Routing {
  DeviceTensor experts;  ///< `i32`.
  DeviceTensor weights;  ///< `f32`, or `f64` for such logits.
};

/// Chooses by `logits`, `[tokens, experts]`, among at most 1024 experts.
Routing route(const ComputeClient& client, const DeviceTensor& logits, const RoutingOptions& options);

/// The gradient of the logits.
DeviceTensor route_backward(const ComputeClient& client, const DeviceTensor& weights_gradient,
                            const DeviceTensor& logits, const Routing& routing, const RoutingOptions& options);

/// Gives each slot a row, in the order of the experts and then of the tokens. All are `i32`.
struct ExpertGroups {
  DeviceTensor counts;  ///< `[experts]`: the rows of each, as `blas::grouped_matmul` takes them.
  DeviceTensor rows;    ///< `[tokens, k]`: the row of each slot.
  DeviceTensor slots;   ///< `[tokens * k]`: the slot of each row, as `token * k + j`.
};

/// `experts` is `[tokens, k]` of any integers below `count`, from `route` or from a router of your own.
ExpertGroups group_by_expert(const ComputeClient& client, const DeviceTensor& experts, usize count);

/// Copies each token of `x`, `[tokens, size]`, to its rows of a new `[tokens * k, size]`.
DeviceTensor dispatch(const ComputeClient& client, const DeviceTensor& x, const ExpertGroups& groups);

/// The gradient of `x`.
DeviceTensor dispatch_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const ExpertGroups& groups);

/// Sums each token's rows of `x`, `[tokens * k, size]`, times its `weights`, `[tokens, k]` of any floats.
DeviceTensor combine(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weights,
                     const ExpertGroups& groups);

struct CombineGradients {
  DeviceTensor x;
  DeviceTensor weights;
};

CombineGradients combine_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                  const DeviceTensor& x, const DeviceTensor& weights, const ExpertGroups& groups);

}  // namespace ruda::dnn
