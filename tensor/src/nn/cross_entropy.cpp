#include <ruda/tensor/nn/cross_entropy.hpp>

#include <ruda/tensor/reductions.hpp>
#include <ruda/tensor/softmax.hpp>

#include "nn/operands.hpp"
#include "ops/types.hpp"

namespace ruda::nn {
namespace {

constexpr const char* op = "cross_entropy";

Tensor with_probabilities(const Tensor& logits, const Tensor& targets, const CrossEntropyOptions& options) {
  if (!is_float(logits.dtype()) || targets.shape() != logits.shape()) {
    refuse(op, format("targets of floats are probabilities, so logits, {}, must be floats of the shape of {}",
                      describe(logits), describe(targets)));
  }
  const f64 smoothing = options.smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) refuse(op, format("smoothing is {}, but must be from 0 to 1", smoothing));
  const auto axis = static_cast<int>(axis_in(op, logits, options.axis.value_or(logits.rank() == 1 ? 0 : 1)));
  const usize classes = logits.shape()[axis];
  const DType wide = widened(logits.dtype());
  Tensor shares = targets.to(wide) * (1 - smoothing) + smoothing / static_cast<f64>(classes);
  if (const Tensor& weights = options.weights; weights.is_defined()) {
    if (weights.shape() != Shape{classes})
      refuse(op, format("weights is {}, but {} has {} classes", describe(weights), describe(logits), classes));
    shares = (shares.transpose(axis, -1) * weights.to(wide)).transpose(axis, -1);
  }
  const Tensor losses = sum(std::move(shares) * log_softmax(logits.to(wide), axis), axis) * -options.scale;
  if (options.reduction == LossReduction::none) return losses;
  return options.reduction == LossReduction::sum ? sum(losses) : mean(losses);
}

/// Whether they have yet to be computed, and for this op alone.
bool is_scratch(const Tensor& logits) {
  const GraphLock lock;
  return placed_of(logits).node->is_pending() &&
         is_own(logits, Layout::dense(logits.shape(), layout_of(logits).order()));
}

/// A call with labels.
class Loss {
 public:
  Loss(const ComputeClient& client, const Tensor& labels, const CrossEntropyOptions& options)
      : client_(client),
        labels_(labels),
        weights_(options.weights),
        options_{.axis = options.axis,
                 .reduction = options.reduction,
                 .ignored_label = options.ignored_label,
                 .smoothing = options.smoothing,
                 .gradient_scale = options.scale} {}

  /// It reads the logits again in the backward pass, which knows the loss's gradient before it rounds their own.
  Tensor apart(const Tensor& logits) const {
    const DeviceTensor loss =
        dnn::cross_entropy(client_, logits.device_tensor(), labels_.device_tensor(), with(options_, weights_));
    return with_gradient(op, scaled(loss), {logits}, {logits, labels_, weights_},
                         [options = options_](const Backward& backward) {
      const auto& [given, saved, needs] = backward;
      const ComputeClient& client = given[0].client();
      return std::vector{
          Tensor(client, dnn::cross_entropy_backward(client, given[0].device_tensor(), saved[0].device_tensor(),
                                                     saved[1].device_tensor(), with(options, saved[2])))};
    });
  }

  /// One reading of the logits gives both the loss and their gradient, which takes their place if it can.
  Tensor fused(const Tensor& logits) const {
    const bool overwrites = is_scratch(logits);
    const DeviceTensor elements = logits.device_tensor();
    const dnn::CrossEntropyResult result{client_.empty_tensor({}, widened(logits.dtype())),
                                         overwrites ? elements : empty_in_order_of(client_, elements)};
    dnn::cross_entropy_with_gradient_into(client_, elements, labels_.device_tensor(), result, with(options_, weights_));
    return with_gradient(op, scaled(result.loss), {logits}, {Tensor(client_, result.gradient)},
                         [](const Backward& backward) {
      const Tensor& gradient = backward.saved[0];
      if (is_filled_with(backward.gradient(), 1)) return std::vector{gradient};
      return std::vector{gradient * backward.gradient()};
    });
  }

 private:
  static dnn::CrossEntropyOptions with(dnn::CrossEntropyOptions options, const Tensor& weights) {
    options.weights = if_defined(weights);
    return options;
  }

  Tensor scaled(const DeviceTensor& loss) const {
    return options_.gradient_scale == 1 ? Tensor(client_, loss) : Tensor(client_, loss) * options_.gradient_scale;
  }

  ComputeClient client_;
  Tensor labels_;
  Tensor weights_;
  dnn::CrossEntropyOptions options_;
};

}  // namespace

Tensor cross_entropy(Tensor logits, const Tensor& targets, const CrossEntropyOptions& options) {
  const ComputeClient client = client_for(op, logits, {targets, options.weights});
  require_constant(op, "the weights", options.weights);
  if (is_float(targets.dtype())) return with_probabilities(logits, targets, options);
  // A gradient of `f16` would underflow before a later scaling of the loss could reach it.
  const bool fuses =
      needs_gradient({logits}) && options.reduction != LossReduction::none && logits.dtype() != DType::f16;
  const Loss loss(client, targets, options);
  return fuses ? loss.fused(logits) : loss.apart(logits);
}

}  // namespace ruda::nn
