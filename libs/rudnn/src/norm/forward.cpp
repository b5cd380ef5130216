#include <limits>

#include "common/arithmetic.hpp"
#include "norm/formulas.hpp"
#include "norm/geometry.hpp"

namespace ruda::dnn {
namespace {

using namespace rows;
using namespace norm;

/// The narrowest type that holds both.
DType sum_dtype(DType a, DType b) {
  return a == b ? a : (a == DType::f64 || b == DType::f64 ? DType::f64 : DType::f32);
}

f64 epsilon_of(std::string_view op, Norm norm, DType arithmetic, const NormOptions& options) {
  const f64 least =
      arithmetic == DType::f64 ? std::numeric_limits<f64>::epsilon() : std::numeric_limits<f32>::epsilon();
  const f64 epsilon = options.epsilon.value_or(norm == Norm::rms ? least : 1e-5);
  if (!(epsilon >= 0)) refuse(op, format("epsilon is {}, but must not be negative", epsilon));
  return epsilon;
}

void require_operands(std::string_view op, const ComputeClient& client, Norm norm, const Geometry& geometry,
                      const DeviceTensor& x, const DeviceTensor& output, const NormOptions& options) {
  if (options.axes && !is_over_last_axes(norm)) refuse(op, "only a layer or RMS norm takes a count of axes");
  if (options.sum && !options.residual) refuse(op, "there is a tensor for the sum, but no residual");
  CheckedOperands checked(client, op, "x", x, options.tiling);
  checked.input("the residual", options.residual)
      .input("the weight", options.weight, geometry.parameter_shape)
      .input("the bias", options.bias, geometry.parameter_shape);
  if (const auto& running = options.running; running && norm == Norm::frozen_batch) {
    checked.input("the running mean", running->mean, geometry.statistics_shape)
        .input("the running variance", running->variance, geometry.statistics_shape);
  } else if (running) {
    if (norm != Norm::batch) refuse(op, "only a batch norm takes running statistics");
    if (geometry.length() == 1)
      refuse(op, format("{} has one value for each channel, and so no unbiased variance", to_string(x)));
    checked.output("the running mean", running->mean, geometry.statistics_shape)
        .output("the running variance", running->variance, geometry.statistics_shape);
  }
  checked.output("the output", output).output("the sum", options.sum);
}

NormState normalize(std::string_view op, Norm norm, usize count, const ComputeClient& client, const DeviceTensor& x,
                    const DeviceTensor& output, const NormOptions& options) {
  const Geometry geometry(op, norm, x, count);
  require_operands(op, client, norm, geometry, x, output, options);
  Optional sum = options.sum;
  if (options.residual && !sum)
    sum = empty_in_order_of(client, x, x.shape(), sum_dtype(x.dtype(), options.residual->dtype()));
  const DType arithmetic = arithmetic_of(sum.value_or(x).dtype());
  const f64 epsilon = epsilon_of(op, norm, arithmetic, options);
  const auto statistic = [&] { return client.empty_tensor(geometry.statistics_shape, arithmetic); };
  NormState state{norm,        sum.value_or(x), norm == Norm::rms ? Optional() : statistic(),
                  statistic(), options.weight,  options.bias};
  if (options.residual) state.residual_dtype = options.residual->dtype();

  const bool is_frozen = norm == Norm::frozen_batch;
  const Formula& formula =
      is_frozen ? formulas::frozen_norm : (state.mean ? formulas::standardize : formulas::rms_norm);
  const Role statistics = is_frozen ? Role::row_input : Role::row_output;
  Pass pass(client, formula, arithmetic, geometry.shape, geometry.axes);
  pass.add(Role::input, "x", geometry.whole(x))
      .add(Role::input, "residual", geometry.whole(options.residual))
      .add(Role::parameter, "weight", geometry.parameter(options.weight))
      .add(Role::parameter, "bias", geometry.parameter(options.bias))
      .add_number("epsilon", epsilon)
      .add_number("share", 1 / static_cast<f64>(geometry.length()))
      .add(statistics, "mean", geometry.per_row(state.mean))
      .add(statistics, "inverse deviation", geometry.per_row(state.inverse_deviation))
      .add(Role::output, "output", geometry.whole(output))
      .add(Role::output, "sum", geometry.whole(sum));
  if (const auto& running = options.running; running && is_frozen) {
    Pass(client, formulas::frozen_statistics, arithmetic, geometry.statistics_shape, {})
        .add(Role::input, "running mean", running->mean)
        .add(Role::input, "running variance", running->variance)
        .add_number("epsilon", epsilon)
        .add(Role::output, "mean", state.mean)
        .add(Role::output, "inverse deviation", state.inverse_deviation)
        .run();
  } else if (running && geometry.length() != 0) {
    pass.add_number("momentum", running->momentum);
    for (const Role role : {Role::row_input, Role::row_output}) {
      pass.add(role, "running mean", geometry.per_row(running->mean))
          .add(role, "running variance", geometry.per_row(running->variance));
    }
  }
  pass.run(options.tiling);
  return state;
}

template <class Into>
NormResult with_new_output(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options,
                           const Into& into) {
  const DeviceTensor output = empty_in_order_of(client, x);
  return {output, into(client, x, output, options)};
}

}  // namespace

NormState layer_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                          const NormOptions& options) {
  return normalize("layer_norm", Norm::layer, options.axes.value_or(1), client, x, output, options);
}

NormState rms_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                        const NormOptions& options) {
  return normalize("rms_norm", Norm::rms, options.axes.value_or(1), client, x, output, options);
}

NormState batch_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                          const NormOptions& options) {
  const Norm norm = options.running && options.running->frozen ? Norm::frozen_batch : Norm::batch;
  return normalize("batch_norm", norm, 0, client, x, output, options);
}

NormState group_norm_into(const ComputeClient& client, const DeviceTensor& x, usize groups, const DeviceTensor& output,
                          const NormOptions& options) {
  return normalize("group_norm", Norm::group, groups, client, x, output, options);
}

NormState instance_norm_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& output,
                             const NormOptions& options) {
  return normalize("instance_norm", Norm::group, x.rank() < 2 ? 0 : x.shape()[1], client, x, output, options);
}

NormResult layer_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options) {
  return with_new_output(client, x, options, layer_norm_into);
}

NormResult rms_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options) {
  return with_new_output(client, x, options, rms_norm_into);
}

NormResult batch_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options) {
  return with_new_output(client, x, options, batch_norm_into);
}

NormResult group_norm(const ComputeClient& client, const DeviceTensor& x, usize groups, const NormOptions& options) {
  const DeviceTensor output = empty_in_order_of(client, x);
  return {output, group_norm_into(client, x, groups, output, options)};
}

NormResult instance_norm(const ComputeClient& client, const DeviceTensor& x, const NormOptions& options) {
  return with_new_output(client, x, options, instance_norm_into);
}

}  // namespace ruda::dnn
