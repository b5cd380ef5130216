#include <ruda/rudnn/softmax.hpp>

#include "rudnn/rows_reference.hpp"

namespace ruda::test::rows {
namespace {

using dnn::RowPlace;
using dnn::RowTiling;

Numbers reference(const Numbers& x, const Shape& shape, int axis, bool is_log) {
  Numbers output(x.size());
  for (const auto& row : rows_along(shape, axis)) {
    f64 largest = std::numeric_limits<f64>::lowest();
    f64 sum = 0;
    for (const usize i : row) largest = std::max(largest, x[i]);
    for (const usize i : row) sum += std::exp(x[i] - largest);
    for (const usize i : row) {
      const f64 logarithm = sum == 0 ? -infinity : x[i] - largest - std::log(sum);
      output[i] = is_log ? logarithm : std::exp(logarithm);
    }
  }
  return output;
}

Numbers reference_gradient(const Numbers& given, const Numbers& y, const Shape& shape, int axis, bool is_log) {
  Numbers gradient(y.size());
  for (const auto& row : rows_along(shape, axis)) {
    f64 sum = 0;
    for (const usize i : row) sum += is_log ? given[i] : given[i] * y[i];
    for (const usize i : row) gradient[i] = is_log ? given[i] - std::exp(y[i]) * sum : y[i] * (given[i] - sum);
  }
  return gradient;
}

DeviceTensor check_forward(const ComputeClient& client, const DeviceTensor& x, int axis, bool is_log,
                           const RowTiling& tiling = {}) {
  INFO(to_string(x) << " with strides " << to_string(x.strides()) << ", axis " << axis << ", log " << is_log);
  const Numbers wanted = reference(values_of(client, x), x.shape(), axis, is_log);
  const DeviceTensor output = client.empty_tensor(x.shape(), x.dtype());
  run_checked(client, [&] {
    client.fill_bytes(output.storage(), 0x7b);
    (is_log ? dnn::log_softmax_into : dnn::softmax_into)(client, x, output, axis, tiling);
    check_close(client, "output", output, wanted, is_log ? 1 : 0);
  });
  return output;
}

void check_both(const ComputeClient& client, const DeviceTensor& x, int axis, bool is_log,
                const RowTiling& tiling = {}) {
  INFO(to_string(x) << ", axis " << axis << ", log " << is_log);
  const DeviceTensor output = check_forward(client, x, axis, is_log, tiling);
  const DeviceTensor given = tensor_of(client, x.dtype(), x.shape(), random_numbers(x.element_count(), 7));
  const Numbers wanted =
      reference_gradient(values_of(client, given), values_of(client, output), x.shape(), axis, is_log);
  const DeviceTensor gradient = client.empty_tensor(x.shape(), x.dtype());
  run_checked(client, [&] {
    client.fill_bytes(gradient.storage(), 0x7b);
    (is_log ? dnn::log_softmax_backward_into : dnn::softmax_backward_into)(client, given, output, gradient, axis,
                                                                           tiling);
    check_close(client, "gradient", gradient, wanted);
  });
}

DeviceTensor logits(const ComputeClient& client, DType dtype, const Shape& shape) {
  return tensor_of(client, dtype, shape, random_numbers(shape.element_count(), 1, 8));
}

TEST_CASE("softmax takes rows of any length", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  check_both(client, logits(client, DType::f32, {131, 1}), -1, false);
  check_both(client, logits(client, DType::bf16, {37, 40}), -1, true);
  check_both(client, logits(client, DType::f16, {5, 776}), 1, false);
  check_both(client, logits(client, DType::f64, {3, 130}), -1, true);
  check_forward(client, logits(client, DType::bf16, {3, 1031}), -1, false);
  check_forward(client, logits(client, DType::bf16, {2, 20008}), -1, false);
  check_forward(client, logits(client, DType::f32, {2, 300}), -1, false, {.units = 96, .rows = 3});
  check_forward(client, logits(client, DType::f32, {2, 1000}), -1, true, {.units = 64, .cluster = 3});
  check_both(client, logits(client, DType::f32, {5, 500}), -1, false, {RowPlace::shared, 64, 2});
  check_both(client, logits(client, DType::bf16, {9, 531}), -1, true, {RowPlace::shared, 32, 2});
  check_forward(client, logits(client, DType::bf16, {9, 100}), -1, false);
  if (!client.device().is_gpu()) return;
  std::mt19937 engine(5);
  for (int i = 0; i < 12; ++i) {
    const auto length = static_cast<usize>(std::exp2(std::uniform_real_distribution<f64>(0, 15)(engine)));
    const Shape shape{1 + engine() % (1 + 20000 / length), length * (i % 2 == 0 ? 8 : 1)};
    check_both(client, logits(client, i % 3 == 0 ? DType::f32 : DType::bf16, shape), -1, i % 4 < 2);
  }
}

TEST_CASE("softmax takes any axis and strides", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  const DeviceTensor x = logits(client, DType::f32, {3, 5, 4, 8});
  check_both(client, x, 1, false);
  check_forward(client, x.slice(2, 1, 4), 3, false);
  check_forward(client, x.slice(3, 1, 5), 3, false);
  check_forward(client, x.select(0, 1).select(0, 1).select(0, 1).expand({6, 8}), 1, false);
  check_forward(client, random_tensor(client, DType::f16, {4, 19}, 2, Layout::strided), 1, true);

  const DeviceTensor channels_last = x.permute({0, 3, 1, 2});
  const DeviceTensor output = dnn::softmax(client, channels_last, 1);
  CHECK(output.strides() == channels_last.strides());
  check_close(client, "output", output, reference(values_of(client, channels_last), output.shape(), 1, false), 0);
}

TEST_CASE("softmax survives large logits, masks and NaN", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  constexpr usize length = 300;
  Numbers x = random_numbers(8 * length, 3, 4);
  for (usize i = 0; i < length; ++i) {
    x[i] += 1e6;
    x[length + i] -= 1e6;
    x[2 * length + i] = i % 2 == 0 ? 1.5e38 : -1.5e38;
    x[3 * length + i] = i < 290 ? -infinity : x[3 * length + i];
    x[4 * length + i] = -infinity;
    x[5 * length + i] = std::numeric_limits<f32>::lowest();
  }
  x[6 * length + 17] = std::nan("");
  x[7 * length + 299] = infinity;
  const DeviceTensor hard = tensor_of(client, DType::f32, {8, length}, x);
  for (const RowTiling tiling : {RowTiling{.units = 96, .rows = 3}, RowTiling{RowPlace::memory}}) {
    check_both(client, hard, -1, true, tiling);
    CHECK(values_of(client, check_forward(client, hard, -1, false, tiling).select(0, 4)) == Numbers(length, 0));
  }
}

TEST_CASE("softmax's gradients are its slopes", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  const Shape shape{2, 5};
  const Numbers x = random_numbers(10, 1, 2);
  const Numbers given = random_numbers(10, 2);
  const auto tensor = [&](const Numbers& numbers) { return tensor_of(client, DType::f64, shape, numbers); };
  for (const bool is_log : {false, true}) {
    const auto forward = [&](const Numbers& at) {
      return (is_log ? dnn::log_softmax : dnn::softmax)(client, tensor(at), -1);
    };
    const auto gradient =
        (is_log ? dnn::log_softmax_backward : dnn::softmax_backward)(client, tensor(given), forward(x), -1);
    check_slopes(values_of(client, gradient), x,
                 [&](const Numbers& at) { return dot(values_of(client, forward(at)), given); });
  }
}

TEST_CASE("softmax writes over its input, or into another type", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  for (const usize shift : {0, 1}) {
    const DeviceTensor all = logits(client, DType::bf16, {38, 40});
    const DeviceTensor x = all.slice(0, 0, 37);
    const DeviceTensor output = all.slice(0, shift, 37 + shift);
    const Numbers wanted = reference(values_of(client, x), x.shape(), 1, false);
    dnn::softmax_into(client, x, output);
    check_close(client, "output", output, wanted, 0);
  }
  const DeviceTensor x = logits(client, DType::bf16, {3, 16});
  const DeviceTensor wide = random_tensor(client, DType::f32, x.shape(), 1, Layout::padded);
  dnn::softmax_into(client, x, wide);
  check_close(client, "output", wide, reference(values_of(client, x), x.shape(), 1, false), 0);
  CHECK(std::ranges::count(values_of(client, storage_of(wide)), 99) == 48);
}

TEST_CASE("softmax reads rows once on each target", "[dnn][softmax]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const DeviceTensor x = client.empty_tensor({2, 65536}, DType::bf16);
  for (const char* target : {"sm_80", "sm_90"})
    CHECK(kernels_of(target, [&] { dnn::softmax(client, x); }) == std::vector<std::string>{"softmax"});
}

TEST_CASE("softmax takes empty tensors, and refuses bad ones", "[dnn][softmax]") {
  const ComputeClient client = each_device();
  for (const Shape& shape : {Shape{0, 5}, Shape{5, 0}}) {
    const DeviceTensor empty = client.empty_tensor(shape, DType::f32);
    CHECK(dnn::softmax_backward(client, empty, dnn::softmax(client, empty)).shape() == shape);
  }
  const DeviceTensor x = client.empty_tensor({2, 3}, DType::f32);
  CHECK_FAILS(dnn::softmax(client, x, 2), ArgumentError, "softmax", "f32[2, 3] has no axis 2");
  CHECK_FAILS(dnn::log_softmax(client, client.empty_tensor({2}, DType::i32)), ArgumentError, "log_softmax", "i32[2]");
  CHECK_FAILS(dnn::softmax_backward(client, x.transpose(), x), ArgumentError, "softmax_backward", "[3, 2]", "[2, 3]");
  CHECK_FAILS(dnn::softmax_into(client, x, x.slice(0, 0, 1).expand({2, 3})), ArgumentError, "share an address");
  CHECK_FAILS(dnn::softmax_into(client, x, x, 1, {.units = 48}), ArgumentError, "48 units");
  client.sync();
}

}  // namespace
}  // namespace ruda::test::rows
