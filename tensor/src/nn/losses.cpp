#include <ruda/nn/losses.hpp>

#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/nn/activation.hpp>
#include <ruda/tensor/reductions.hpp>

#include "ops/types.hpp"

namespace ruda::nn {

using namespace tensors;

namespace {

Tensor as_computed(std::string_view op, const Tensor& x) {
  require_arithmetic(op, x);
  if (kind_of(x.dtype()) != Kind::real) refuse(op, format("{} is not of floats", describe(x)));
  return x.to(widened(x.dtype()));
}

/// Both in the type that the loss is computed in.
std::pair<Tensor, Tensor> operands(std::string_view op, const Tensor& x, const Tensor& target) {
  require_together(op, x, target);
  if (x.shape() != target.shape())
    refuse(op, format("{} and its target, {}, differ in shape", describe(x), describe(target)));
  const DType dtype = target.dtype() == DType::f64 ? DType::f64 : widened(x.dtype());
  return {as_computed(op, x).to(dtype), target.to(dtype)};
}

Tensor error_of(std::string_view op, const Tensor& x, const Tensor& target) {
  auto [got, wanted] = operands(op, x, target);
  return std::move(got) - std::move(wanted);
}

Tensor reduce(Tensor losses, LossReduction reduction) {
  if (reduction == LossReduction::none) return losses;
  return reduction == LossReduction::sum ? sum(std::move(losses)) : mean(std::move(losses));
}

Tensor huber(std::string_view op, const Tensor& error, f64 delta) {
  if (!(delta > 0)) refuse(op, format("its threshold is {}, which is not positive", delta));
  return where(abs(error) < delta, error * error / 2, delta * (abs(error) - delta / 2));
}

Tensor bounded_log(Tensor x) { return maximum(log(std::move(x)), -100); }

}  // namespace

Tensor mse_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  const Tensor error = error_of("mse_loss", x, target);
  return reduce(error * error, reduction);
}

Tensor l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  return reduce(abs(error_of("l1_loss", x, target)), reduction);
}

Tensor huber_loss(const Tensor& x, const Tensor& target, f64 delta, LossReduction reduction) {
  return reduce(huber("huber_loss", error_of("huber_loss", x, target), delta), reduction);
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, f64 beta, LossReduction reduction) {
  const Tensor error = error_of("smooth_l1_loss", x, target);
  return reduce(beta == 0 ? abs(error) : huber("smooth_l1_loss", error, beta) / beta, reduction);
}

Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, LossReduction reduction) {
  constexpr std::string_view op = "binary_cross_entropy";
  const auto [p, y] = operands(op, x, target);
  const Tensor losses = (y.detach() - 1) * maximum(log1p(-p.detach()), -100) - y.detach() * bounded_log(p.detach());
  // The derived gradient would be NaN at 0 and 1.
  const auto gradient = [](const Backward& backward) {
    const Tensor& got = backward.saved[0];
    return std::vector{backward.gradient() * (got - backward.saved[1]) / maximum(got * (1 - got), 1e-12),
                       backward.gradient() * (bounded_log(1 - got) - bounded_log(got))};
  };
  return reduce(with_gradient(std::string(op), losses, {p, y}, {p, y}, gradient), reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const Tensor& positive_weights,
                                        LossReduction reduction) {
  constexpr std::string_view op = "binary_cross_entropy_with_logits";
  const auto [logits, y] = operands(op, x, target);
  const Tensor positive = positive_weights.is_defined() ? positive_weights * y : y;
  if (positive.shape() != x.shape())
    refuse(op, format("cannot broadcast the weights, {}, to {}", describe(positive_weights), describe(x)));
  return reduce((y - 1) * log_sigmoid(-logits) - positive * log_sigmoid(logits), reduction);
}

Tensor kl_divergence(const Tensor& x, const Tensor& target, LossReduction reduction) {
  const auto [got, wanted] = operands("kl_divergence", x, target);
  return reduce(wanted * where(wanted == 0, 0, log(where(wanted == 0, 1, wanted)) - got), reduction);
}

Tensor nll_loss(const Tensor& x, const Tensor& labels, const NllOptions& options) {
  constexpr std::string_view op = "nll_loss";
  const Tensor scores = as_computed(op, x);
  if (x.rank() < 2 || x.shape()[1] == 0 || !is_integer(labels.dtype()) || labels.shape() != x.select(1, 0).shape())
    refuse(op,
           format("{} are not the integer labels of {}, whose axis 1 has the classes", describe(labels), describe(x)));
  const usize classes = x.shape()[1];
  const Tensor given = labels.to(DType::i64);
  const Tensor is_ignored = given == options.ignored_label;
  // An index would count from the end if it were negative, so such a label moves out of range.
  const Tensor places = where(is_ignored, 0, where(given < 0, given - classes, given));
  Tensor weights = (!is_ignored).to(scores.dtype());
  if (options.weights.is_defined()) {
    if (options.weights.shape() != Shape{classes})
      refuse(op, format("the weights are {}, but there are {} classes", describe(options.weights), classes));
    weights = weights * index_select(options.weights, 0, places);
  }
  const Tensor losses = where(is_ignored, 0, -prim::gather(scores, 1, places.unsqueeze(1)).squeeze(1)) * weights;
  return options.reduction == LossReduction::mean ? sum(losses) / sum(weights) : reduce(losses, options.reduction);
}

}  // namespace ruda::nn
