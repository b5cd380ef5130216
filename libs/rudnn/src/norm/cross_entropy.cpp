#include <ruda/rudnn/cross_entropy.hpp>

#include <ruda/ruprim/reduce.hpp>

#include "common/argument_list.hpp"
#include "common/arithmetic.hpp"
#include "norm/formulas.hpp"
#include "rows/operands.hpp"

namespace ruda::dnn {
namespace {

using namespace rows;
using Optional = std::optional<DeviceTensor>;

/// What each row's label comes to. Each has the logits' shape, with one element along the axis of the classes.
struct Targets {
  DeviceTensor labels;
  DeviceTensor weights;
  DeviceTensor logits;
};

class CrossEntropy {
 public:
  CrossEntropy(std::string_view op, const ComputeClient& client, const DeviceTensor& logits, const DeviceTensor& labels,
               const CrossEntropyOptions& options)
      : client_(client),
        logits_(logits),
        labels_(labels),
        options_(options),
        checked_(client, op, "logits", logits, options.tiling),
        arithmetic_(arithmetic_of(logits.dtype())),
        axis_(require_axis(op, logits, options.axis.value_or(logits.rank() == 1 ? 0 : 1))),
        axes_(AxisSet().set(axis_)) {
    checked_.integers("labels", labels, without(logits.shape(), axes_)).input("weights", options.weights, {classes()});
    if (!(options.smoothing >= 0 && options.smoothing <= 1))
      refuse(op, format("smoothing is {}, but must be from 0 to 1", options.smoothing));
    if (classes() >> 31 != 0) refuse(op, format("there are {} classes, but must be fewer than 2^31", classes()));
  }

  DeviceTensor empty_loss() const { return client_.empty_tensor(loss_shape(), arithmetic_); }

  void run(const Optional& loss, const Optional& gradient, const Optional& loss_gradient = {}) {
    checked_.input("the loss's gradient", loss_gradient, loss_shape())
        .output("the loss", loss, loss_shape())
        .output("the gradient", gradient);
    const Shape& shape = logits_.shape();
    const Shape rows = collapsed(shape, axes_);
    const Shape single = collapsed(shape, ~AxisSet());
    const Targets targets = look_up(rows);
    Optional total_weight;
    if (options_.reduction == LossReduction::mean) total_weight = prim::sum(client_, targets.weights);
    const Optional losses = loss && is_reduced() ? client_.empty_tensor(rows, arithmetic_) : reshaped(loss, rows);

    Pass pass(client_, formulas::cross_entropy, arithmetic_, shape, axes_);
    pass.add(Role::input, "logit", logits_)
        .add_position("class")
        .add(Role::row_input, "label", targets.labels)
        .add(Role::row_input, "label weight", targets.weights)
        .add(Role::row_input, "label logit", targets.logits)
        .add(Role::row_input, "total weight", reshaped(total_weight, single))
        .add(Role::row_input, "loss gradient", reshaped(loss_gradient, is_reduced() ? single : rows))
        .add_number("scale", options_.gradient_scale)
        .add(Role::row_output, "loss", losses)
        .add(Role::output, "gradient", gradient);
    if (options_.smoothing != 0) {
      pass.add_number("smoothing", options_.smoothing)
          .add_number("class share", options_.smoothing / static_cast<f64>(classes()))
          .add(Role::parameter, "class weight", reshaped(options_.weights, collapsed(shape, ~axes_)));
    }
    pass.run(options_.tiling);
    if (loss && losses && is_reduced()) reduce(*losses, total_weight, *loss);
  }

 private:
  usize classes() const { return logits_.shape()[axis_]; }
  bool is_reduced() const { return options_.reduction != LossReduction::none; }
  Shape loss_shape() const { return is_reduced() ? Shape{} : labels_.shape(); }

  /// It reads each label's logit before any gradient replaces it, and spares the search for it among all.
  Targets look_up(const Shape& rows) const {
    static library::Kernels<std::tuple<DType, DType, std::optional<DType>, usize, usize>> kernels;
    const std::tuple key(logits_.dtype(), labels_.dtype(),
                         options_.weights ? std::optional(options_.weights->dtype()) : std::nullopt, rows.rank(),
                         axis_);
    const usize count = rows.element_count();
    const auto vector = [&](DType dtype) { return client_.empty_tensor({count}, dtype); };
    const Targets flat{vector(DType::i32), vector(arithmetic_), vector(arithmetic_)};
    ArgumentList arguments;
    arguments.add(logits_, labels_.reshape(rows));
    if (options_.weights) arguments.add(*options_.weights);
    arguments.add(options_.ignored_label, flat.labels, flat.weights, flat.logits);
    library::launch(client_, kernels.get(key, [&] { return std::apply(formulas::trace_labels, key); }),
                    Grid::cover(count), arguments);
    return {flat.labels.reshape(rows), flat.weights.reshape(rows), flat.logits.reshape(rows)};
  }

  void reduce(const DeviceTensor& losses, const Optional& total_weight, const DeviceTensor& loss) const {
    static const TracedFunction divide("divide", [](Val<f64> sum, Val<f64> weight) { return sum / weight; });
    prim::reduce_into(client_, prim::Reduction::sum, {losses}, {}, {loss},
                      total_weight ? prim::Fusion{.after = divide, .after_inputs = {*total_weight}} : prim::Fusion{});
  }

  const ComputeClient& client_;
  const DeviceTensor& logits_;
  const DeviceTensor& labels_;
  const CrossEntropyOptions& options_;
  CheckedOperands checked_;
  DType arithmetic_;
  usize axis_;
  AxisSet axes_;
};

}  // namespace

DeviceTensor cross_entropy(const ComputeClient& client, const DeviceTensor& logits, const DeviceTensor& labels,
                           const CrossEntropyOptions& options) {
  CrossEntropy op("cross_entropy", client, logits, labels, options);
  DeviceTensor loss = op.empty_loss();
  op.run(loss, {});
  return loss;
}

CrossEntropyResult cross_entropy_with_gradient(const ComputeClient& client, const DeviceTensor& logits,
                                               const DeviceTensor& labels, const CrossEntropyOptions& options) {
  CrossEntropy op("cross_entropy_with_gradient", client, logits, labels, options);
  CrossEntropyResult result{op.empty_loss(), empty_in_order_of(client, logits)};
  op.run(result.loss, result.gradient);
  return result;
}

void cross_entropy_with_gradient_into(const ComputeClient& client, const DeviceTensor& logits,
                                      const DeviceTensor& labels, const CrossEntropyResult& result,
                                      const CrossEntropyOptions& options) {
  CrossEntropy("cross_entropy_with_gradient", client, logits, labels, options).run(result.loss, result.gradient);
}

DeviceTensor cross_entropy_backward(const ComputeClient& client, const DeviceTensor& loss_gradient,
                                    const DeviceTensor& logits, const DeviceTensor& labels,
                                    const CrossEntropyOptions& options) {
  DeviceTensor gradient = empty_in_order_of(client, logits);
  cross_entropy_backward_into(client, loss_gradient, logits, labels, gradient, options);
  return gradient;
}

void cross_entropy_backward_into(const ComputeClient& client, const DeviceTensor& loss_gradient,
                                 const DeviceTensor& logits, const DeviceTensor& labels, const DeviceTensor& gradient,
                                 const CrossEntropyOptions& options) {
  CrossEntropy("cross_entropy_backward", client, logits, labels, options).run({}, gradient, loss_gradient);
}

}  // namespace ruda::dnn
