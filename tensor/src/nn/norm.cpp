#include <ruda/tensor/nn/norm.hpp>

#include <ruda/rudnn/norm.hpp>

#include "nn/operands.hpp"

namespace ruda::nn {
namespace {

struct Norm {
  const char* name;
  std::function<dnn::NormState(const ComputeClient&, const DeviceTensor&, const DeviceTensor&, const dnn::NormOptions&)>
      into;
  bool gives_sum = false;
};

/// The inputs are `x`, the weight, the bias and the residual. The results are the output and perhaps the sum.
GradientFunction gradients_of(dnn::Norm norm, const std::vector<Tensor>& inputs) {
  return [norm, blanks = std::vector<Blank>(inputs.begin(), inputs.end())](const Backward& backward) {
    const auto& [given, saved, needs] = backward;
    const ComputeClient& client = given[0].client();
    const dnn::NormState state{norm, saved[0].device_tensor(), if_defined(saved[1]), saved[2].device_tensor(),
                               if_defined(saved[3])};
    dnn::NormBackwardOptions options;
    if (given.size() > 1 && !is_filled_with(given[1], 0)) options.input_gradient = given[1].device_tensor();
    std::vector gradients{blanks[0].make(client), blanks[1].make(client, needs[1]), blanks[2].make(client, needs[2])};
    gradients.push_back(blanks[3].dtype() == blanks[0].dtype() ? gradients[0] : blanks[3].make(client, needs[3]));
    dnn::norm_backward_into(
        client, given[0].device_tensor(), state,
        {gradients[0].device_tensor(), if_defined(gradients[1]), if_defined(gradients[2]), if_defined(gradients[3])},
        options);
    return gradients;
  };
}

std::optional<dnn::RunningStatistics> statistics_for(std::string_view op, const Tensor& x, const NormOptions& options) {
  if (!options.running) return {};
  const auto& [mean, variance, momentum, frozen] = *options.running;
  client_for(op, x, {mean, variance});
  require_constant(op, "the running mean", mean);
  require_constant(op, "the running variance", variance);
  // They have seen this batch already.
  if (!frozen && is_recomputing()) return {};
  return dnn::RunningStatistics{mean.device_tensor(), variance.device_tensor(), momentum, frozen};
}

NormWithSum normalize(const Norm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const NormOptions& options, std::optional<usize> usual_axes = {}) {
  const std::vector inputs{x, weight, bias, options.residual};
  const ComputeClient client = client_for(norm.name, x, inputs);
  const DeviceTensor elements = x.device_tensor();
  const DeviceTensor output = empty_in_order_of(client, elements, x.shape(), options.output.value_or(x.dtype()));
  const dnn::NormState state = norm.into(client, elements, output,
                                         {.weight = if_defined(weight),
                                          .bias = if_defined(bias),
                                          .residual = if_defined(options.residual),
                                          .epsilon = options.epsilon,
                                          .axes = options.axes ? options.axes : usual_axes,
                                          .running = statistics_for(norm.name, x, options)});
  const Tensor sum = options.residual.is_defined() ? Tensor(client, state.input) : x;
  std::vector results{Tensor(client, output)};
  if (norm.gives_sum && options.residual.is_defined()) results.push_back(sum);
  if (needs_gradient({x, weight, bias, options.residual})) {
    const std::vector saved{sum, tensor_or_none(client, state.mean), Tensor(client, state.inverse_deviation), weight};
    results = with_gradients(norm.name, results, inputs, saved, gradients_of(state.norm, inputs));
  }
  return {results[0], results.size() > 1 ? results[1] : x};
}

NormWithSum over_last_axes(const Norm& norm, const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const NormOptions& options) {
  return normalize(norm, x, weight, bias, options, weight.is_defined() ? std::max<usize>(weight.rank(), 1) : 1);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormOptions& options) {
  return over_last_axes({"layer_norm", dnn::layer_norm_into}, x, weight, bias, options).output;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const NormOptions& options) {
  return over_last_axes({"rms_norm", dnn::rms_norm_into}, x, weight, {}, options).output;
}

NormWithSum layer_norm_with_sum(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormOptions& options) {
  return over_last_axes({"layer_norm", dnn::layer_norm_into, true}, x, weight, bias, options);
}

NormWithSum rms_norm_with_sum(const Tensor& x, const Tensor& weight, const NormOptions& options) {
  return over_last_axes({"rms_norm", dnn::rms_norm_into, true}, x, weight, {}, options);
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormOptions& options) {
  return normalize({"batch_norm", dnn::batch_norm_into}, x, weight, bias, options).output;
}

Tensor group_norm(const Tensor& x, usize groups, const Tensor& weight, const Tensor& bias, const NormOptions& options) {
  const auto into = [groups](const ComputeClient& client, const DeviceTensor& input, const auto&... rest) {
    return dnn::group_norm_into(client, input, groups, rest...);
  };
  return normalize({"group_norm", into}, x, weight, bias, options).output;
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const NormOptions& options) {
  return normalize({"instance_norm", dnn::instance_norm_into}, x, weight, bias, options).output;
}

}  // namespace ruda::nn
