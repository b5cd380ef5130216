#include <ruda/rudnn/cross_entropy.hpp>

#include "rudnn/rows_reference.hpp"

namespace ruda::test::rows {
namespace {

using dnn::CrossEntropyOptions;
using dnn::LossReduction;
using dnn::RowPlace;

/// From the definition: each class adds its target times minus the logarithm of its probability.
struct Reference {
  Reference(const ComputeClient& client, const DeviceTensor& logits, const DeviceTensor& labels,
            const CrossEntropyOptions& options, const Numbers& given = {})
      : gradient(logits.element_count()) {
    const Numbers x = values_of(client, logits);
    const Numbers label = values_of(client, labels);
    const auto rows = rows_along(logits.shape(), options.axis.value_or(logits.rank() == 1 ? 0 : 1));
    const Numbers weights = options.weights ? values_of(client, *options.weights) : Numbers(rows[0].size(), 1);
    const auto counts = [&](usize n) { return label[n] != static_cast<f64>(options.ignored_label); };
    const bool is_reduced = options.reduction != LossReduction::none;
    f64 divisor = options.reduction == LossReduction::mean ? 0 : 1;
    for (usize n = 0; n < rows.size(); ++n)
      divisor += options.reduction == LossReduction::mean && counts(n) ? weights[static_cast<usize>(label[n])] : 0;
    loss.resize(is_reduced ? 1 : rows.size());
    for (usize n = 0; n < rows.size(); ++n) {
      if (!counts(n)) continue;
      const auto& row = rows[n];
      const f64 scale = options.gradient_scale * (given.empty() ? 1 : given[is_reduced ? 0 : n]) / divisor;
      f64 largest = std::numeric_limits<f64>::lowest();
      f64 sum = 0;
      f64 targets = 0;
      for (const usize i : row) largest = std::max(largest, x[i]);
      for (const usize i : row) sum += std::exp(x[i] - largest);
      for (usize c = 0; c < row.size(); ++c) {
        const f64 own = static_cast<f64>(c) == label[n] ? 1 - options.smoothing : 0;
        const f64 target = weights[c] * (own + options.smoothing / static_cast<f64>(row.size()));
        if (target != 0)
          loss[is_reduced ? 0 : n] += target * (sum == 0 ? infinity : largest - x[row[c]] + std::log(sum));
        gradient[row[c]] = -scale * target;
        targets += target;
      }
      for (const usize i : row) gradient[i] += sum == 0 ? 0 : scale * targets * std::exp(x[i] - largest) / sum;
    }
    loss[0] /= divisor;
  }

  Numbers loss;
  Numbers gradient;
};

void check_loss(const ComputeClient& client, const DeviceTensor& logits, const DeviceTensor& labels,
                const CrossEntropyOptions& options = {}) {
  INFO(to_string(logits) << ", smoothing " << options.smoothing << ", reduction "
                         << static_cast<int>(options.reduction));
  const Reference wanted(client, logits, labels, options);
  run_checked(client, [&] {
    const auto [loss, gradient] = dnn::cross_entropy_with_gradient(client, logits, labels, options);
    check_close(client, "loss", loss, wanted.loss, 1);
    check_close(client, "gradient", gradient, wanted.gradient, {}, 16);
  });
}

DeviceTensor logits_of(const ComputeClient& client, DType dtype, const Shape& shape) {
  return tensor_of(client, dtype, shape, random_numbers(shape.element_count(), 1, 5));
}

/// The first is the last class, and every fourth is ignored.
DeviceTensor labels_of(const ComputeClient& client, const Shape& shape, usize classes, f64 ignored = -100,
                       DType dtype = DType::i64) {
  Numbers labels;
  for (usize i = 0; i < shape.element_count(); ++i)
    labels.push_back(i % 4 == 2 ? ignored : static_cast<f64>((classes - 1 + i * 7919) % classes));
  return tensor_of(client, dtype, shape, labels);
}

DeviceTensor weights_of(const ComputeClient& client, usize classes, DType dtype = DType::f32) {
  return tensor_of(client, dtype, {classes}, random_numbers(classes, 9, 0.8, 1));
}

TEST_CASE("cross-entropy has PyTorch's weights, smoothing and reductions", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const auto check = [&](DType dtype, usize count, usize classes, const CrossEntropyOptions& options) {
    check_loss(client, logits_of(client, dtype, {count, classes}),
               labels_of(client, {count}, classes, static_cast<f64>(options.ignored_label)), options);
  };
  check(DType::f32, 33, 10, {});
  check(DType::f32, 33, 10, {.ignored_label = 3, .weights = weights_of(client, 10)});
  check(DType::f32, 5, 1, {.reduction = LossReduction::sum});
  check(DType::f16, 7, 1000, {.reduction = LossReduction::none, .smoothing = 0.1, .gradient_scale = 1024});
  check(DType::bf16, 4, 2008,
        {.weights = weights_of(client, 2008), .smoothing = 0.3, .tiling = {RowPlace::shared, 64, 1, 2}});
  check(DType::bf16, 9, 2051, {.weights = weights_of(client, 2051), .smoothing = 0.1});
  check_loss(client, logits_of(client, DType::f32, {10}), labels_of(client, {}, 10));
  if (!client.device().is_gpu()) return;
  for (const usize classes : {50257, 151936}) check(DType::bf16, 4, classes, {.smoothing = classes % 3 * 0.1});
}

TEST_CASE("cross-entropy takes the classes along any axis", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const DeviceTensor logits = logits_of(client, DType::f32, {3, 5, 12});
  check_loss(client, logits, labels_of(client, {12, 3}, 5, -100, DType::i32).transpose(),
             {.reduction = LossReduction::none, .weights = weights_of(client, 5), .smoothing = 0.2});
  const DeviceTensor padded = logits_of(client, DType::bf16, {3, 4104});
  check_loss(client, padded.slice(1, 0, 4099), labels_of(client, {3}, 4099));
  check_loss(client, logits.slice(1, 0, 4), labels_of(client, {3, 4}, 12), {.axis = -1});
}

TEST_CASE("cross-entropy writes its gradient over the logits in one pass", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const DeviceTensor logits = logits_of(client, DType::bf16, {3, 50304});
  const DeviceTensor labels = labels_of(client, {3}, 50304);
  const DeviceTensor loss = client.empty_tensor({}, DType::f32);
  const Reference wanted(client, logits, labels, {});
  const auto call = [&] { dnn::cross_entropy_with_gradient_into(client, logits, labels, {loss, logits}); };
  client.capture(call).replay();
  check_close(client, "loss", loss, wanted.loss);
  check_close(client, "gradient", logits, wanted.gradient, 1e-6);
  if (client.device().is_gpu()) return;
  for (const char* target : {"sm_80", "sm_90"})
    CHECK(std::ranges::count(kernels_of(target, call), "cross_entropy") == 1);
}

TEST_CASE("cross-entropy survives large logits and masks", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const DeviceTensor logits =
      tensor_of(client, DType::f32, {6, 3},
                {1e6, 1e6 + 1, 1e6 - 2, -1e6, -1e6 + 3, -1e6, 2, -infinity, 1,  //
                 2, -infinity, 1, -infinity, -infinity, -infinity, -infinity, -infinity, -infinity});
  const DeviceTensor labels = tensor_of(client, DType::i64, {6}, {2, 1, 0, 1, 0, -100});
  for (const f64 smoothing : {0.0, 0.1})
    check_loss(client, logits, labels, {.reduction = LossReduction::none, .smoothing = smoothing});
}

TEST_CASE("cross-entropy's gradient is its slope", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const Numbers x = random_numbers(12, 1, 2);
  const DeviceTensor labels = labels_of(client, {4}, 3);
  const auto tensor = [&](const Numbers& at) { return tensor_of(client, DType::f64, {4, 3}, at); };
  for (const LossReduction reduction : {LossReduction::mean, LossReduction::none}) {
    const CrossEntropyOptions options{
        .reduction = reduction, .weights = weights_of(client, 3, DType::f64), .smoothing = 0.25};
    const DeviceTensor loss = dnn::cross_entropy(client, tensor(x), labels, options);
    const Numbers given = random_numbers(loss.element_count(), 2);
    const DeviceTensor gradient = dnn::cross_entropy_backward(
        client, tensor_of(client, DType::f64, loss.shape(), given), tensor(x), labels, options);
    const Reference wanted(client, tensor(x), labels, options, given);
    check_close(client, "loss", loss, wanted.loss);
    check_close(client, "gradient", gradient, wanted.gradient);
    check_slopes(values_of(client, gradient), x, [&](const Numbers& at) {
      return dot(values_of(client, dnn::cross_entropy(client, tensor(at), labels, options)), given);
    });
  }
}

TEST_CASE("cross-entropy's mean of no labels is NaN, with no gradient", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  for (const usize count : {0, 33}) {
    const DeviceTensor logits = logits_of(client, DType::f32, {count, 10});
    const DeviceTensor labels = tensor_of(client, DType::i64, {count}, Numbers(count, -100));
    const auto [loss, gradient] = dnn::cross_entropy_with_gradient(client, logits, labels);
    CHECK(std::isnan(values_of(client, loss)[0]));
    CHECK(values_of(client, gradient) == Numbers(10 * count, 0));
    CHECK(values_of(client, dnn::cross_entropy(client, logits, labels, {.reduction = LossReduction::sum})) ==
          Numbers{0});
  }
}

TEST_CASE("cross-entropy reports bad labels and operands", "[dnn][cross_entropy]") {
  const ComputeClient client = each_device();
  const DeviceTensor logits = logits_of(client, DType::f32, {2, 10});
  for (const i64 label : {i64{10}, i64{-1}, i64{1} << 32}) {
    const DeviceTensor loss =
        dnn::cross_entropy(client, logits, tensor_of(client, DType::i64, {2}, {3, static_cast<f64>(label)}));
    CHECK_FAILS(client.sync(), AssertionError, "cross_entropy", "label number 1 is " + std::to_string(label),
                "10 classes");
    CHECK(std::isnan(values_of(client, loss)[0]));
  }
  const DeviceTensor labels = labels_of(client, {2}, 10);
  CHECK_FAILS(dnn::cross_entropy(client, logits, labels_of(client, {3}, 10)), ArgumentError, "cross_entropy", "i64[3]",
              "f32[2, 10]");
  CHECK_FAILS(dnn::cross_entropy(client, logits, logits.select(1, 0)), ArgumentError, "labels", "integers");
  CHECK_FAILS(dnn::cross_entropy(client, logits, labels, {.weights = weights_of(client, 9)}), ArgumentError, "f32[9]",
              "[10]");
  CHECK_FAILS(dnn::cross_entropy(client, logits, labels, {.smoothing = 1.5}), ArgumentError, "smoothing is 1.5");
  CHECK_FAILS(dnn::cross_entropy_backward(client, logits, logits, labels), ArgumentError, "the loss's gradient");
  CHECK_FAILS(dnn::cross_entropy_with_gradient_into(client, logits, labels, {logits.select(0, 0).select(0, 0), logits}),
              ArgumentError, "the loss", "overlaps");
}

}  // namespace
}  // namespace ruda::test::rows
