#include <ruda/ruda.hpp>
#include <ruda/rudnn/activation.hpp>
#include <ruda/rudnn/dropout.hpp>
#include <ruda/rudnn/embedding.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/rurand/distributions.hpp>

#include "rudnn/layers_reference.hpp"

namespace ruda::test::layers {
namespace {

using dnn::Activation;

/// By the textbook formulas, which a wider type keeps from overflowing.
long double activated(Activation activation, long double x, long double parameter) {
  const auto softplus = [](long double y) { return std::log1p(std::exp(y)); };
  const auto clipped = [](long double y) { return y < 0 ? 0 : (y > 6 ? 6 : y); };
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::relu6: return clipped(x);
    case Activation::squared_relu: return x < 0 ? 0 : x * x;
    case Activation::leaky_relu: return x < 0 ? parameter * x : x;
    case Activation::elu: return x < 0 ? parameter * std::expm1(x) : x;
    case Activation::celu: return x < 0 ? parameter * std::expm1(x / parameter) : x;
    case Activation::selu: return 1.0507009873554805L * (x < 0 ? 1.6732632423543773L * std::expm1(x) : x);
    case Activation::gelu: return x * std::erfc(-x / std::sqrt(2.0L)) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715L * x * x * x))) / 2;
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::mish: return x * std::tanh(softplus(x));
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::log_sigmoid: return -softplus(-x);
    case Activation::hard_sigmoid: return clipped(x + 3) / 6;
    case Activation::hard_swish: return x * clipped(x + 3) / 6;
    case Activation::tanh: return std::tanh(x);
    case Activation::softplus: return softplus(parameter * x) / parameter;
    default: return x / (1 + std::abs(x));
  }
}

Values activated(const dnn::ActivationOptions& options, Values x, bool is_derivative = false) {
  const auto at = [&](long double y) { return activated(options.activation, y, options.parameter.value_or(1)); };
  for (f64& value : x)
    value = static_cast<f64>(is_derivative ? (at(value + 1e-7L) - at(value - 1e-7L)) / 2e-7L : at(value));
  return x;
}

Values times(Values a, const Values& b) {
  std::ranges::transform(a, b, a.begin(), std::multiplies{});
  return a;
}

TEST_CASE("each activation and its derivative follow the formula, far out and with NaN", "[dnn][activation]") {
  const ComputeClient client = each_device();
  Values points = values_of(client, uniform_tensor(client, DType::f32, {60}, 1, 8));
  points.insert(points.end(), {1e-5, -1e-5, 30, -30, 100, -100, 2000, -2000, NAN});
  for (int number = 0; number <= static_cast<int>(Activation::softsign); ++number) {
    CAPTURE(number);
    const auto activation = static_cast<Activation>(number);
    const dnn::ActivationOptions options(activation,
                                         dnn::default_parameter(activation) ? std::optional(0.3) : std::nullopt);
    for (const DType dtype : {DType::f32, DType::f64}) {
      // Strided, so that the CPU device compiles few copies of the function.
      const DeviceTensor x = tensor_of(client, points, {points.size()}, dtype).flip(0);
      const Values given = values_of(client, x);
      check_close(client, dnn::activate(client, x, options), activated(options, given), 0.2);
      const DeviceTensor ones = tensor_of(client, Values(points.size(), 1), x.shape(), dtype);
      check_close(client, dnn::activate_backward(client, ones, x, options), activated(options, given, true), 1,
                  dtype == DType::f64 ? 1e-8 : 0);
      if (dtype == DType::f64) continue;
      const DeviceTensor huge = tensor_of(client, Values(points.size(), -3e38), x.shape(), dtype).flip(0);
      check_close(client, dnn::activate_backward(client, ones, huge, options),
                  Values(points.size(),
                         activation == Activation::leaky_relu ? 0.3 : (activation == Activation::log_sigmoid ? 1 : 0)));
    }
  }
}

TEST_CASE("activations work in a user's kernel, with PyTorch's slopes at their corners", "[dnn][activation]") {
  const ComputeClient client = each_device();
  const Kernel corners{"corners", [](Val<f32> zero, Array<f32>& out) {
    const std::array results{dnn::relu_derivative(zero),       dnn::relu6_derivative(zero + 6),
                             dnn::leaky_relu_derivative(zero), dnn::elu_derivative(zero, 2),
                             dnn::leaky_relu(zero - 2, 0.5),   dnn::sigmoid(zero * zero)};
    for (usize i = 0; i < results.size(); ++i) out[i] = results[i];
  }};
  const Buffer<f32> out = client.empty<f32>(6);
  corners.launch(client, {}, 0.0F, out);
  CHECK(client.read(out) == std::vector<f32>{0, 0, 0.01F, 2, -1, 0.5});
}

TEST_CASE("gated units take the halves of one tensor, and results keep the layout", "[dnn][activation]") {
  const ComputeClient client = each_device();
  const DeviceTensor both = uniform_tensor(client, DType::bf16, {5, 48}, 1, 4);
  const DeviceTensor gate = both.slice(1, 0, 24);
  const DeviceTensor x = both.slice(1, 24, 48);
  const DeviceTensor given = uniform_tensor(client, DType::bf16, {5, 24}, 2, 1, {1, 0});
  const Values gates = values_of(client, gate);
  const Values xs = values_of(client, x);
  const Values givens = values_of(client, given);
  run_checked(client, [&] {
    check_close(client, dnn::gated_unit(client, gate, x, Activation::silu),
                times(activated(Activation::silu, gates), xs));
    dnn::gated_unit_backward_into(client, given, gate, x, {gate, x}, Activation::silu);
  });
  check_close(client, gate, times(times(activated(Activation::silu, gates, true), xs), givens));
  check_close(client, x, times(activated(Activation::silu, gates), givens));

  const DeviceTensor image = uniform_tensor(client, DType::f16, {1, 3, 4, 5}, 3, 1, {0, 2, 3, 1});
  CHECK(dnn::activate(client, image, Activation::relu).permute({0, 2, 3, 1}).is_contiguous());
  CHECK(dnn::activate(client, image.slice(0, 0, 0), Activation::relu).element_count() == 0);
  CHECK_FAILS(dnn::activate(client, image, {Activation::relu, 2}), ArgumentError, "activate", "no parameter");
  CHECK_FAILS(dnn::activate(client, image, {Activation::celu, 0}), ArgumentError, "not 0");
  CHECK_FAILS(dnn::activate(client, prim::arange(client, 3), Activation::relu), ArgumentError, "i64[3]");
  CHECK_FAILS(dnn::gated_unit(client, both, x, Activation::gelu), ArgumentError, "gated_unit", "[5, 24]", "[5, 48]");
  CHECK_FAILS(dnn::gated_unit_backward_into(client, given, gate, x, {x, x}, Activation::gelu), ArgumentError,
              "overlaps");
}

TEST_CASE("prelu learns a slope for each channel, or one for all", "[dnn][activation]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = tensor_of(client, {-1, 2, -3, -4, 5, -6, 7, -8}, {2, 2, 2}, DType::f64);
  const DeviceTensor given = uniform_tensor(client, DType::f64, x.shape(), 1);
  const DeviceTensor each = tensor_of(client, {0.5, 2}, {2}, DType::f64);
  check_close(client, dnn::prelu(client, x, each), {-0.5, 2, -6, -8, 5, -3, 7, -16});
  for (const DeviceTensor& slopes : {each, each.slice(0, 0, 1)}) {
    const dnn::PreluGradients gradients = dnn::prelu_backward(client, given, x, slopes);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::prelu(client, at, slopes); }, x, given,
                   gradients.x);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::prelu(client, x, at); }, slopes, given,
                   gradients.slopes);
  }
  CHECK_FAILS(dnn::prelu(client, x, x.reshape({8})), ArgumentError, "prelu", "f64[8]", "f64[2, 2, 2]");
}

TEST_CASE("dropout keeps what a Bernoulli draw from its state keeps, in any layout", "[dnn][dropout]") {
  const ComputeClient client = each_device();
  const prng::State state{.seed = 7, .offset = 3, .base = client.upload(std::vector<u64>{1, 1000}, {2})};
  const auto check = [&](const DeviceTensor& x, const dnn::DropoutOptions& options, const Shape& draws) {
    const DeviceTensor mask = client.empty_tensor(draws, DType::f32);
    const prng::State after = prng::bernoulli(client, options.random, mask, 1 - options.probability);
    Values wanted = times(values_of(client, x), values_of(client, mask.expand(x.shape())));
    for (f64& value : wanted) value /= options.probability == 1 ? 1 : 1 - options.probability;
    run_checked(client, [&] {
      check_close(client, dnn::dropout_backward(client, x, options), wanted);
      CHECK(dnn::dropout_into(client, x, x, options).offset == after.offset);
      check_close(client, x, wanted);
    });
  };
  const Shape shape{3, 37, 41};
  check(uniform_tensor(client, DType::bf16, shape, 1), {0.3, state}, shape);
  check(uniform_tensor(client, DType::bf16, shape, 1, 1, {0, 2, 1}), {0.3, state}, shape);
  check(uniform_tensor(client, DType::f32, shape, 1), {0.5, state, {-1}}, {3, 37, 1});
  for (const f64 probability : {0.0, 0.9, 1.0}) check(uniform_tensor(client, DType::f64, {35}, 1), {probability}, {35});
  const DeviceTensor x = uniform_tensor(client, DType::f64, {0, 4}, 1);
  CHECK(dnn::dropout(client, x, {}).random.offset == 0);
  CHECK_FAILS(dnn::dropout(client, x, {1.5}), ArgumentError, "dropout", "1.5");
  CHECK_FAILS(dnn::dropout(client, x, {.shared_axes = {2}}), ArgumentError, "dropout", "axis 2");
}

TEST_CASE("an embedding looks rows up, and its gradient sums them in f32", "[dnn][embedding]") {
  const ComputeClient client = each_device();
  constexpr usize rows = 5;
  Values ids(1200);
  std::mt19937 engine(1);
  for (f64& id : ids) id = static_cast<f64>(engine() % (rows - 1));
  const auto check = [&](DType dtype, usize size, DType index_dtype, const dnn::EmbeddingOptions& options) {
    const DeviceTensor indices = tensor_of(client, ids, {40, 30}, index_dtype).transpose();
    const DeviceTensor table = uniform_tensor(client, dtype, {rows, size}, 2);
    const DeviceTensor given = uniform_tensor(client, dtype, {30, 40, size}, 3);
    const Values stored = values_of(client, table);
    const Values givens = values_of(client, given);
    Values embedded;
    Values gradient(stored.size());
    for (const f64 id : values_of(client, indices)) {
      for (usize i = static_cast<usize>(id) * size; i / size == static_cast<usize>(id); ++i) {
        if (!options.padding_index || id != 2) gradient[i] += givens[embedded.size()];
        embedded.push_back(stored[i]);
      }
    }
    run_checked(client, [&] {
      CHECK(values_of(client, dnn::embedding(client, indices, table)) == embedded);
      check_close(client, dnn::embedding_backward(client, given, indices, rows, options), gradient, 10);
      const DeviceTensor sums = prim::full(client, table.shape(), 3, DType::f32);
      dnn::embedding_backward_add(client, given, indices, sums, options);
      for (f64& value : gradient) value += 3;
      check_close(client, sums, gradient, 10);
    });
  };
  check(DType::bf16, 8, DType::i64, {.padding_index = -3});
  check(DType::f32, 3, DType::i32, {});
  check(DType::f32, 3, DType::i32, {.padding_index = 2, .deterministic = true});
}

TEST_CASE("an embedding names an index that is out of range", "[dnn][embedding]") {
  const ComputeClient client = each_device();
  const DeviceTensor table = uniform_tensor(client, DType::f32, {5, 3}, 1);
  for (const int bad : {5, -1}) {
    const DeviceTensor indices = client.upload(std::vector{0, bad}, {2});
    const DeviceTensor rows = dnn::embedding(client, indices, table);
    CHECK_FAILS(client.sync(), AssertionError, "embedding: index " + std::to_string(bad), "up to 5");
    dnn::embedding_backward(client, rows, indices, 5);
    CHECK_FAILS(client.sync(), AssertionError, "embedding_backward: index " + std::to_string(bad));
  }
  const DeviceTensor none = client.empty_tensor({0}, DType::i32);
  CHECK(dnn::embedding(client, none, table).shape() == Shape{0, 3});
  check_close(client, dnn::embedding_backward(client, table.slice(0, 0, 0), none, 2), Values(6, 0));
  CHECK_FAILS(dnn::embedding(client, table, table), ArgumentError, "embedding", "integers");
  CHECK_FAILS(dnn::embedding_backward(client, table, none, 2), ArgumentError, "f32[5, 3]", "f32[0, 3]");
  CHECK_FAILS(dnn::embedding_backward(client, table.slice(0, 0, 0), none, 2, {.padding_index = 2}), ArgumentError,
              "padding index is 2", "2 rows");
}

}  // namespace
}  // namespace ruda::test::layers
