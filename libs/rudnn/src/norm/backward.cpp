#include "common/arithmetic.hpp"
#include "norm/formulas.hpp"
#include "norm/geometry.hpp"

namespace ruda::dnn {
namespace {

using namespace rows;
using namespace norm;

constexpr std::string_view op = "norm_backward";

/// The count of axes or of groups, which the shape of the statistics shows.
usize count_of(const NormState& state) {
  const Shape& statistics = state.inverse_deviation.shape();
  if (is_over_last_axes(state.norm)) return state.input.rank() - std::min(statistics.rank(), state.input.rank());
  return statistics.rank() == 2 ? statistics[1] : 1;
}

class Backward {
 public:
  Backward(const ComputeClient& client, const DeviceTensor& output_gradient, const NormState& state,
           NormGradients gradients, const NormBackwardOptions& options)
      : client_(client),
        output_gradient_(output_gradient),
        state_(state),
        gradients_(std::move(gradients)),
        options_(options),
        geometry_(op, state.norm, state.input, count_of(state)),
        arithmetic_(arithmetic_of(state.input.dtype())) {
    if (gradients_.residual && library::is_same_view(*gradients_.residual, gradients_.x)) gradients_.residual.reset();
    if (state.mean.has_value() == (state.norm == Norm::rms))
      refuse(op, "the state must have a mean, unless it is that of an RMS norm");
    CheckedOperands(client, op, "the state's input", state.input, options.tiling)
        .input("the output's gradient", output_gradient)
        .input("the input's gradient", options.input_gradient)
        .input("the mean", state.mean, geometry_.statistics_shape)
        .input("the inverse deviation", state.inverse_deviation, geometry_.statistics_shape)
        .input("the weight", state.weight, geometry_.parameter_shape)
        .output("the gradient of x", gradients_.x)
        .output("the gradient of the residual", gradients_.residual)
        .output("the gradient of the weight", gradients_.weight, geometry_.parameter_shape)
        .output("the gradient of the bias", gradients_.bias, geometry_.parameter_shape);
  }

  void run() const {
    switch (state_.norm) {
      case Norm::layer:
      case Norm::rms:
        return in_one_pass(Role::parameter, "weight", Role::column_sum, weight_gradient(), bias_gradient());
      case Norm::batch:
        return in_one_pass(Role::row_input, "row weight", Role::row_output, weight_gradient(), bias_gradient());
      case Norm::frozen_batch: return with_frozen_statistics();
      case Norm::group: return by_channels();
    }
  }

 private:
  Optional weight() const { return geometry_.parameter(state_.weight); }
  Optional weight_gradient() const { return geometry_.parameter(gradients_.weight); }
  Optional bias_gradient() const { return geometry_.parameter(gradients_.bias); }
  bool wants_parameters() const { return gradients_.weight || gradients_.bias; }
  f64 share() const { return 1 / static_cast<f64>(geometry_.length()); }

  Pass reading(const Formula& formula, AxisSet axes) const {
    Pass pass(client_, formula, arithmetic_, geometry_.shape, axes);
    pass.add(Role::input, "x", geometry_.whole(state_.input))
        .add(Role::input, "output gradient", geometry_.whole(output_gradient_))
        .add(Role::row_input, "mean", geometry_.per_row(state_.mean))
        .add(Role::row_input, "inverse deviation", geometry_.per_row(state_.inverse_deviation))
        .add_number("share", share());
    return pass;
  }

  Pass writing(const Formula& formula) const {
    Pass pass = reading(formula, geometry_.axes);
    pass.add(Role::input, "input gradient", geometry_.whole(options_.input_gradient))
        .add(Role::output, "gradient", geometry_.whole(gradients_.x))
        .add(Role::output, "residual gradient", geometry_.whole(gradients_.residual));
    return pass;
  }

  void in_one_pass(Role weight_role, Name weight_name, Role sums, const Optional& of_weight,
                   const Optional& of_bias) const {
    writing(formulas::norm_backward)
        .add(weight_role, weight_name, weight())
        .add(sums, "weight gradient", of_weight)
        .add(sums, "bias gradient", of_bias)
        .run(options_.tiling);
  }

  /// The parameters' gradients alone, along axes where both they and the statistics repeat.
  void sum_parameters(const Optional& of_weight, const Optional& of_bias) const {
    reading(formulas::norm_backward, geometry_.axes & geometry_.spread)
        .add(Role::row_output, "weight gradient", of_weight)
        .add(Role::row_output, "bias gradient", of_bias)
        .run(options_.tiling);
  }

  void with_frozen_statistics() const {
    if (wants_parameters()) sum_parameters(weight_gradient(), bias_gradient());
    writing(formulas::norm_input_gradient).add(Role::parameter, "weight", weight()).run();
  }

  /// The sums over each channel of each sample give both the parameters' gradients and the means of each group.
  void by_channels() const {
    const Shape parts = collapsed(geometry_.shape, geometry_.axes & geometry_.spread);
    const DeviceTensor weight_parts = client_.empty_tensor(parts, arithmetic_);
    const DeviceTensor bias_parts = client_.empty_tensor(parts, arithmetic_);
    const auto totals = [&](AxisSet axes, const Optional& of_weight, const Optional& of_bias) {
      Pass pass(client_, formulas::norm_totals, arithmetic_, parts, axes);
      pass.add(Role::input, "weight parts", weight_parts)
          .add(Role::input, "bias parts", bias_parts)
          .add(Role::row_output, "weight total", of_weight)
          .add(Role::row_output, "bias total", of_bias);
      return pass;
    };
    if (geometry_.shape[2] == 1) {
      in_one_pass(Role::row_input, "row weight", Role::row_output, weight_parts, bias_parts);
    } else {
      const DeviceTensor products = client_.empty_tensor(collapsed(parts, geometry_.axes), arithmetic_);
      const DeviceTensor gradients = client_.empty_tensor(products.shape(), arithmetic_);
      sum_parameters(weight_parts, bias_parts);
      totals(geometry_.axes, products, gradients)
          .add(Role::parameter, "weight", weight())
          .add_number("share", share())
          .run();
      writing(formulas::norm_input_gradient)
          .add(Role::parameter, "weight", weight())
          .add(Role::row_input, "mean product", products)
          .add(Role::row_input, "mean gradient", gradients)
          .run();
    }
    if (wants_parameters()) totals(geometry_.spread, weight_gradient(), bias_gradient()).run();
  }

  const ComputeClient& client_;
  const DeviceTensor& output_gradient_;
  const NormState& state_;
  NormGradients gradients_;
  const NormBackwardOptions& options_;
  Geometry geometry_;
  DType arithmetic_;
};

}  // namespace

void norm_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const NormState& state,
                        const NormGradients& gradients, const NormBackwardOptions& options) {
  Backward(client, output_gradient, state, gradients, options).run();
}

NormGradients norm_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const NormState& state,
                            const NormBackwardOptions& options) {
  const auto like = [&](const Optional& parameter) {
    return parameter ? Optional(client.empty_tensor(parameter->shape(), parameter->dtype())) : std::nullopt;
  };
  NormGradients gradients{empty_in_order_of(client, state.input, state.input.shape(), output_gradient.dtype()),
                          like(state.weight), like(state.bias)};
  if (const auto dtype = state.residual_dtype)
    gradients.residual = *dtype == gradients.x.dtype()
                             ? gradients.x
                             : empty_in_order_of(client, state.input, state.input.shape(), *dtype);
  norm_backward_into(client, output_gradient, state, gradients, options);
  return gradients;
}

}  // namespace ruda::dnn
