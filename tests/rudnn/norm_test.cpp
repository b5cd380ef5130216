#include <ruda/rudnn/norm.hpp>

#include "rudnn/rows_reference.hpp"

namespace ruda::test::rows {
namespace {

using dnn::Norm;
using dnn::NormOptions;
using dnn::RowPlace;
using Optional = std::optional<DeviceTensor>;

/// A call of one of the norms.
struct Case {
  Norm norm;
  DeviceTensor x;
  NormOptions options{};
  usize groups = 0;
  Optional input_gradient{};

  bool is_over_last_axes() const { return norm == Norm::layer || norm == Norm::rms; }

  Shape parameter_shape() const {
    const Shape& shape = x.shape();
    return is_over_last_axes() ? Shape(std::vector(shape.end() - options.axes.value_or(1), shape.end()))
                               : Shape{shape[1]};
  }

  Case& with_parameters(const ComputeClient& client, DType dtype = DType::f32) {
    const Shape shape = parameter_shape();
    options.weight = tensor_of(client, dtype, shape, random_numbers(shape.element_count(), 2, 2));
    if (norm != Norm::rms) options.bias = tensor_of(client, dtype, shape, random_numbers(shape.element_count(), 3));
    return *this;
  }

  dnn::NormResult forward(const ComputeClient& client) const {
    if (norm == Norm::group)
      return groups == x.shape()[1] ? dnn::instance_norm(client, x, options)
                                    : dnn::group_norm(client, x, groups, options);
    return (norm == Norm::layer ? dnn::layer_norm : (norm == Norm::rms ? dnn::rms_norm : dnn::batch_norm))(client, x,
                                                                                                           options);
  }
};

/// From the definition, on the numbers that were normalised.
struct Reference {
  Reference(const ComputeClient& client, const Case& call, const Numbers& x, const Numbers& given)
      : output(x.size()), gradient(call.input_gradient ? values_of(client, *call.input_gradient) : Numbers(x.size())) {
    const usize parameters = call.parameter_shape().element_count();
    const usize repeats = call.is_over_last_axes() ? 1 : x.size() / call.x.shape()[0] / parameters;
    const auto parameter_of = [&](usize i) { return i / repeats % parameters; };
    const usize run = call.norm == Norm::group ? repeats * parameters / call.groups : parameters;
    std::map<usize, std::vector<usize>> sets;
    for (usize i = 0; i < x.size(); ++i)
      sets[call.is_over_last_axes() || call.norm == Norm::group ? i / run : parameter_of(i)].push_back(i);

    const NormOptions& options = call.options;
    const Numbers weight = options.weight ? values_of(client, *options.weight) : Numbers(parameters, 1);
    const Numbers bias = options.bias ? values_of(client, *options.bias) : Numbers(parameters);
    const f64 epsilon = options.epsilon.value_or(call.norm == Norm::rms ? 0x1p-23 : 1e-5);
    const bool is_frozen = call.norm == Norm::frozen_batch;
    weight_gradient = bias_gradient = Numbers(parameters);
    for (const auto& entry : sets) {
      const auto average = [&](const auto& term) {
        long double sum = 0;
        for (const usize i : entry.second) sum += term(i);
        return static_cast<f64>(sum / entry.second.size());
      };
      f64 center = call.norm == Norm::rms ? 0 : average([&](usize i) { return x[i]; });
      f64 spread = average([&](usize i) { return (x[i] - center) * (x[i] - center); });
      if (is_frozen && options.running) {
        center = values_of(client, options.running->mean)[entry.first];
        spread = values_of(client, options.running->variance)[entry.first];
      }
      const f64 inverse = 1 / std::sqrt(spread + epsilon);
      mean.push_back(center);
      variance.push_back(spread);
      inverse_deviation.push_back(inverse);
      const auto normalized = [&](usize i) { return (x[i] - center) * inverse; };
      const auto weighted = [&](usize i) { return given[i] * weight[parameter_of(i)]; };
      const f64 through_mean = call.norm == Norm::rms || is_frozen ? 0 : average(weighted);
      const f64 through_variance = is_frozen ? 0 : average([&](usize i) { return weighted(i) * normalized(i); });
      for (const usize i : entry.second) {
        output[i] = normalized(i) * weight[parameter_of(i)] + bias[parameter_of(i)];
        gradient[i] += inverse * (weighted(i) - through_mean - normalized(i) * through_variance);
        weight_gradient[parameter_of(i)] += given[i] * normalized(i);
        bias_gradient[parameter_of(i)] += given[i];
      }
    }
  }

  Numbers output;
  Numbers gradient;
  Numbers mean;
  Numbers variance;
  Numbers inverse_deviation;
  Numbers weight_gradient;
  Numbers bias_gradient;
};

DeviceTensor data(const ComputeClient& client, DType dtype, const Shape& shape, unsigned seed = 1) {
  return tensor_of(client, dtype, shape, random_numbers(shape.element_count(), seed, 2, 0.5));
}

void check_norm(const ComputeClient& client, const Case& call, f64 slack = 64) {
  INFO("norm " << static_cast<int>(call.norm) << " of " << to_string(call.x) << " with strides "
               << to_string(call.x.strides()));
  const Shape& shape = call.x.shape();
  Numbers sum = values_of(client, call.x);
  if (call.options.residual)
    std::ranges::transform(sum, values_of(client, *call.options.residual), sum.begin(), std::plus());
  run_checked(client, [&] {
    const auto [output, state] = call.forward(client);
    const DeviceTensor given(data(client, output.dtype(), shape, 4).storage(), output.dtype(), shape, output.strides());
    const Reference wanted(client, call, values_of(client, state.input), values_of(client, given));
    check_close(client, "input", state.input, sum, 0, 1);
    check_close(client, "output", output, wanted.output, {}, slack);
    if (state.mean) check_close(client, "mean", *state.mean, wanted.mean, 1, 8);
    check_close(client, "inverse deviation", state.inverse_deviation, wanted.inverse_deviation, 0, slack);

    const dnn::NormGradients gradients =
        dnn::norm_backward(client, given, state, {call.input_gradient, call.options.tiling});
    REQUIRE(gradients.weight.has_value() == call.options.weight.has_value());
    REQUIRE(gradients.bias.has_value() == call.options.bias.has_value());
    REQUIRE(gradients.residual.has_value() == call.options.residual.has_value());
    const f64 scale = std::ranges::max(wanted.inverse_deviation);
    check_close(client, "gradient", gradients.x, wanted.gradient, 4 * scale, slack);
    if (gradients.residual)
      check_close(client, "residual's gradient", *gradients.residual, wanted.gradient, 4 * scale, slack);
    if (gradients.weight)
      check_close(client, "weight's gradient", *gradients.weight, wanted.weight_gradient, {}, 4 * slack);
    if (gradients.bias) check_close(client, "bias's gradient", *gradients.bias, wanted.bias_gradient);
  });
}

TEST_CASE("layer and RMS norms take rows of any length and type", "[dnn][norm]") {
  const ComputeClient client = each_device();
  const auto check = [&](Norm norm, DType dtype, const Shape& shape, const NormOptions& options = {},
                         DType parameters = DType::f32) {
    check_norm(client, Case{norm, data(client, dtype, shape), options}.with_parameters(client, parameters));
  };
  check(Norm::layer, DType::f32, {70, 1});
  check(Norm::layer, DType::f16, {2, 9, 5, 8}, {.epsilon = 0.5, .axes = 2}, DType::f16);
  check(Norm::rms, DType::bf16, {21, 77}, {}, DType::bf16);
  check(Norm::layer, DType::f32, {11, 300}, {.tiling = {.units = 64, .rows = 2}});
  check(Norm::rms, DType::f32, {9, 600}, {.tiling = {.units = 64, .cluster = 2}});
  check_norm(client, {Norm::layer, data(client, DType::f64, {3, 70}), {.tiling = {RowPlace::shared, 64}}});
  check(Norm::layer, DType::f16, {9, 301}, {.tiling = {RowPlace::shared}});
  const DeviceTensor unaligned = data(client, DType::bf16, {35}).slice(0, 1, 35);
  check_norm(client, {Norm::rms, data(client, DType::bf16, {6, 34}), {.weight = unaligned}});
  if (!client.device().is_gpu()) return;
  std::mt19937 engine(5);
  for (int i = 0; i < 8; ++i) {
    const auto length = static_cast<usize>(std::exp2(std::uniform_real_distribution<f64>(1, 13)(engine)));
    check(i % 4 < 2 ? Norm::layer : Norm::rms, i % 3 == 0 ? DType::f32 : DType::bf16,
          {1 + engine() % (1 + 5000 / length), length * (i % 2 == 0 ? 8 : 1)});
  }
  check(Norm::layer, DType::bf16, {9000, 24});
  check(Norm::layer, DType::bf16, {300, 512}, {.tiling = {.units = 32, .cluster = 2}});
}

TEST_CASE("norms add a residual first, and its later gradient afterwards", "[dnn][norm]") {
  const ComputeClient client = each_device();
  const auto check = [&](Norm norm, const Shape& shape, DType residual) {
    const Case call{norm,
                    data(client, DType::bf16, shape),
                    {.residual = data(client, residual, shape, 5)},
                    2,
                    data(client, residual, shape, 6)};
    check_norm(client, Case(call).with_parameters(client));
  };
  check(Norm::layer, {53, 768}, DType::bf16);
  check(Norm::rms, {5, 24}, DType::f32);
  check(Norm::group, {2, 4, 7}, DType::bf16);
}

TEST_CASE("norms work in place", "[dnn][norm]") {
  const ComputeClient client = each_device();
  for (const RowPlace place : {RowPlace::automatic, RowPlace::memory}) {
    const auto fresh = [&](unsigned seed) { return data(client, DType::f32, {19, 24}, seed); };
    Case call =
        Case{Norm::layer, fresh(1), {.residual = fresh(2), .tiling = {place}}, 0, fresh(3)}.with_parameters(client);
    const DeviceTensor given = fresh(4);
    Numbers sum = values_of(client, call.x);
    std::ranges::transform(sum, values_of(client, fresh(2)), sum.begin(), std::plus());
    const Reference wanted(client, call, sum, values_of(client, given));
    call.options.sum = call.options.residual;
    const dnn::NormState state = dnn::layer_norm_into(client, call.x, call.x, call.options);
    check_close(client, "output", call.x, wanted.output);
    check_close(client, "sum", call.options.residual.value(), sum);

    const DeviceTensor weight_gradient = client.empty_tensor({24}, DType::f32);
    dnn::norm_backward_into(client, given, state, {given, weight_gradient}, {call.input_gradient, {place}});
    check_close(client, "gradient", given, wanted.gradient);
    check_close(client, "weight's gradient", weight_gradient, wanted.weight_gradient);
  }
}

TEST_CASE("norms over channels take any layout", "[dnn][norm]") {
  const ComputeClient client = each_device();
  const auto check = [&](Norm norm, const DeviceTensor& x, usize groups = 0) {
    check_norm(client, Case{norm, x, {}, groups}.with_parameters(client));
  };
  const DeviceTensor first = data(client, DType::f32, {3, 6, 5, 4});
  const DeviceTensor last = data(client, DType::bf16, {2, 3, 5, 64}).permute({0, 3, 1, 2});
  check(Norm::batch, first);
  check(Norm::batch, last);
  check(Norm::group, first, 2);
  check(Norm::group, first, 6);
  check(Norm::group, last, 2);
  check(Norm::layer, random_tensor(client, DType::f32, {7, 9}, 1, Layout::strided));
  if (!client.device().is_gpu()) return;
  for (const Norm norm : {Norm::batch, Norm::group}) {
    check(norm, data(client, DType::bf16, {2, 6, 64, 64}), 3);
    check(norm, data(client, DType::f16, {4, 14, 14, 32}).permute({0, 3, 1, 2}), 8);
    check(norm, data(client, DType::f32, {33, 12}), 3);
  }
}

TEST_CASE("batch norm keeps running statistics, and can use them", "[dnn][norm]") {
  const ComputeClient client = each_device();
  for (const Shape& shape : {Shape{9, 3}, Shape{2, 3, 20}}) {
    const dnn::RunningStatistics running{tensor_of(client, DType::f32, {3}, {1, 2, 3}),
                                         tensor_of(client, DType::f32, {3}, {4, 5, 6}), 0.25};
    Case call = Case{Norm::batch, data(client, DType::f32, shape), {.running = running}}.with_parameters(client);
    const Numbers x = values_of(client, call.x);
    Reference wanted(client, call, x, x);
    const f64 count = static_cast<f64>(x.size()) / 3;
    for (usize c = 0; c < 3; ++c) {
      wanted.mean[c] = 0.75 * static_cast<f64>(1 + c) + 0.25 * wanted.mean[c];
      wanted.variance[c] = 0.75 * static_cast<f64>(4 + c) + 0.25 * wanted.variance[c] * count / (count - 1);
    }
    check_close(client, "output", call.forward(client).output, wanted.output);
    call.norm = Norm::frozen_batch;
    call.options.running = {running.mean, running.variance, 0.25, true};
    check_norm(client, call);
    check_close(client, "running mean", running.mean, wanted.mean);
    check_close(client, "running variance", running.variance, wanted.variance);
  }
}

TEST_CASE("norms stay accurate when the mean is far larger than the deviation", "[dnn][norm]") {
  const ComputeClient client = each_device();
  for (const dnn::RowTiling tiling : {dnn::RowTiling{.units = 64, .rows = 2}, dnn::RowTiling{RowPlace::memory}}) {
    // Rounding the mean alone moves the result by thousands of roundings. Sums of squares would leave nothing.
    const DeviceTensor x = tensor_of(client, DType::f32, {11, 300}, random_numbers(3300, 1, 1, 1e4));
    check_norm(client, Case{Norm::layer, x, {.tiling = tiling}}.with_parameters(client), 4e4);

    const DeviceTensor equal = tensor_of(client, DType::f32, {11, 300}, Numbers(3300, 12345.678));
    const Case call = Case{Norm::layer, equal, {.tiling = tiling}}.with_parameters(client);
    CHECK(values_of(client, call.forward(client).output.select(0, 10)) == values_of(client, call.options.bias.value()));
  }
}

TEST_CASE("the norms' gradients are their slopes", "[dnn][norm]") {
  const ComputeClient client = each_device();
  const Shape shape{2, 4, 3};
  const DeviceTensor given = data(client, DType::f64, shape, 4);
  for (const Norm norm : {Norm::layer, Norm::rms, Norm::batch, Norm::group}) {
    INFO("norm " << static_cast<int>(norm));
    Case call = Case{norm, data(client, DType::f64, shape), {}, 2}.with_parameters(client, DType::f64);
    const dnn::NormGradients gradients = dnn::norm_backward(client, given, call.forward(client).state);
    const auto check = [&](DeviceTensor& varied, const DeviceTensor& gradient) {
      const DeviceTensor before = varied;
      check_slopes(values_of(client, gradient), values_of(client, before), [&](const Numbers& at) {
        varied = tensor_of(client, DType::f64, before.shape(), at);
        return dot(values_of(client, call.forward(client).output), values_of(client, given));
      });
      varied = before;
    };
    check(call.x, gradients.x);
    check(call.options.weight.value(), gradients.weight.value());
    if (call.options.bias) check(*call.options.bias, gradients.bias.value());
  }
}

TEST_CASE("an empty batch gives the parameters no gradient, and leaves the statistics", "[dnn][norm]") {
  const ComputeClient client = each_device();
  const DeviceTensor empty = client.empty_tensor({0, 4, 4}, DType::f32);
  const dnn::RunningStatistics running{data(client, DType::f32, {4}), data(client, DType::f32, {4})};
  for (const Norm norm : {Norm::layer, Norm::batch, Norm::group}) {
    Case call = Case{norm, empty, {}, 2}.with_parameters(client);
    if (norm == Norm::batch) call.options.running = running;
    const dnn::NormGradients gradients{empty, data(client, DType::f32, {4}), data(client, DType::f32, {4})};
    dnn::norm_backward_into(client, empty, call.forward(client).state, gradients);
    CHECK(values_of(client, gradients.weight.value()) == Numbers(4, 0));
    CHECK(values_of(client, gradients.bias.value()) == Numbers(4, 0));
  }
  CHECK(values_of(client, running.mean) == values_of(client, data(client, DType::f32, {4})));
}

TEST_CASE("layer norm reads rows once on each target", "[dnn][norm]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = data(client, DType::bf16, {2, 8192});
  const Case call = Case{Norm::layer, x, {.residual = x}}.with_parameters(client);
  for (const char* target : {"sm_80", "sm_90"}) {
    CHECK(kernels_of(target, [&] { dnn::norm_backward(client, x, call.forward(client).state); }) ==
          std::vector<std::string>{"standardize", "norm_backward", "column_totals"});
  }
}

TEST_CASE("norms refuse bad operands", "[dnn][norm]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const auto tensor = [&](const Shape& shape) { return client.empty_tensor(shape, DType::f32); };
  const DeviceTensor x = tensor({2, 6, 5});
  const dnn::RunningStatistics running{tensor({6}), tensor({6})};
  CHECK_FAILS(dnn::layer_norm(client, x, {.weight = tensor({6})}), ArgumentError, "layer_norm", "f32[6]", "[5]");
  CHECK_FAILS(dnn::batch_norm(client, x, {.bias = tensor({5})}), ArgumentError, "batch_norm", "f32[5]", "[6]");
  CHECK_FAILS(dnn::rms_norm(client, x, {.axes = 4}), ArgumentError, "rms_norm", "last 4 axes of f32[2, 6, 5]");
  CHECK_FAILS(dnn::group_norm(client, x, 4), ArgumentError, "group_norm", "6 channels", "4 equal groups");
  CHECK_FAILS(dnn::group_norm(client, x, 0), ArgumentError, "0 equal groups");
  CHECK_FAILS(dnn::instance_norm(client, tensor({3})), ArgumentError, "instance_norm", "[batch, channels, ...]");
  CHECK_FAILS(dnn::layer_norm(client, x, {.residual = tensor({2, 6})}), ArgumentError, "the residual");
  CHECK_FAILS(dnn::layer_norm(client, x, {.sum = x}), ArgumentError, "no residual");
  CHECK_FAILS(dnn::layer_norm(client, x, {.epsilon = -1}), ArgumentError, "epsilon is -1");
  CHECK_FAILS(dnn::layer_norm(client, x, {.running = running}), ArgumentError, "only a batch norm");
  CHECK_FAILS(dnn::batch_norm(client, x, {.axes = 2}), ArgumentError, "only a layer or RMS norm");
  CHECK_FAILS(dnn::batch_norm(client, tensor({1, 6}), {.running = running}), ArgumentError,
              "one value for each channel");
  CHECK_FAILS(dnn::layer_norm_into(client, x, x, {.residual = x, .sum = x}), ArgumentError, "the sum", "overlaps");
  CHECK_FAILS(dnn::layer_norm_into(client, x, x, {.weight = x.select(0, 0).select(0, 0)}), ArgumentError,
              "overlaps the weight");
  const dnn::NormState state{Norm::layer, x, tensor({2, 6}), tensor({2, 6})};
  CHECK_FAILS(dnn::norm_backward(client, tensor({2, 6, 4}), state), ArgumentError, "norm_backward", "[2, 6, 4]");
  CHECK_FAILS(dnn::norm_backward(client, x, {Norm::layer, x, {}, tensor({2, 6})}), ArgumentError, "must have a mean");
}

}  // namespace
}  // namespace ruda::test::rows
