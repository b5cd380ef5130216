#include <ruda/rudnn/experts.hpp>

#include "rudnn/layers_reference.hpp"

namespace ruda::test::layers {
namespace {

using dnn::ExpertScoring;

void check_routing(const ComputeClient& client, const DeviceTensor& logits, const dnn::RoutingOptions& options) {
  const usize count = logits.shape()[1];
  const Values all = values_of(client, logits);
  const Values bias = options.bias ? values_of(client, *options.bias) : Values(count);
  Values experts;
  Values weights;
  for (usize first = 0; first < all.size(); first += count) {
    f64 total = 0;
    for (usize i = 0; i < count; ++i) total += std::exp(all[first + i]);
    const auto score = [&](usize i) {
      const f64 power = std::exp(all[first + i]);
      return power / (options.scoring == ExpertScoring::softmax ? total : 1 + power);
    };
    std::vector<usize> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](usize i) { return std::pair(-score(i) - bias[i], i); });
    order.resize(options.k);
    f64 chosen = 0;
    for (const usize expert : order) chosen += score(expert);
    for (const usize expert : order) weights.push_back(score(expert) / (options.normalises ? chosen : 1));
    experts.insert(experts.end(), order.begin(), order.end());
  }
  run_checked(client, [&] {
    const dnn::Routing routing = dnn::route(client, logits, options);
    CHECK(values_of(client, routing.experts) == experts);
    check_close(client, routing.weights, weights, 0.01);
    if (logits.dtype() != DType::f64) return;
    const DeviceTensor given = uniform_tensor(client, DType::f64, routing.weights.shape(), 5);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::route(client, at, options).weights; }, logits,
                   given, dnn::route_backward(client, given, logits, routing, options));
  });
}

TEST_CASE("routing takes each token's best experts, the lowest first in a tie", "[dnn][experts]") {
  const ComputeClient client = each_device();
  check_routing(client, uniform_tensor(client, DType::bf16, {9, 200}, 1, 4), {.k = 40});
  check_routing(client, tensor_of(client, {-INFINITY, 1, -INFINITY, 1}, {1, 4}, DType::f32),
                {.k = 4, .normalises = false});
  const DeviceTensor logits = uniform_tensor(client, DType::f64, {6, 37}, 2, 3);
  const DeviceTensor bias = uniform_tensor(client, DType::f32, {37}, 3, 0.2);
  for (const ExpertScoring scoring : {ExpertScoring::softmax, ExpertScoring::sigmoid}) {
    check_routing(client, logits, {3, scoring, true, bias});
    check_routing(client, logits, {2, scoring, false});
  }
  const dnn::Routing odd =
      dnn::route(client, tensor_of(client, {-1e30, 1e30, 0, NAN, -INFINITY, -INFINITY}, {3, 2}, DType::f32), {});
  check_close(client, odd.weights, {1, NAN, 0});
  CHECK(values_of(client, odd.experts) == Values{1, 1, 0});
  CHECK_FAILS(dnn::route(client, logits, {.k = 38}), ArgumentError, "route", "38", "37 experts");
  CHECK_FAILS(dnn::route(client, logits, {.bias = logits}), ArgumentError, "the bias", "[37]");
}

TEST_CASE("dispatch, a grouped product and combine make a mixture of experts", "[dnn][experts]") {
  const ComputeClient client = each_device();
  constexpr usize tokens = 23;
  constexpr usize k = 2;
  constexpr usize size = 12;
  // Expert 5 has no token.
  const DeviceTensor matrices = uniform_tensor(client, DType::f32, {6, size, size}, 1);
  const DeviceTensor x = uniform_tensor(client, DType::f32, {tokens, size}, 2);
  const dnn::Routing routing = dnn::route(client, uniform_tensor(client, DType::f32, {tokens, 5}, 3), {.k = k});
  const Values experts = values_of(client, routing.experts);
  const Values weights = values_of(client, routing.weights);
  const Values xs = values_of(client, x);
  const Values all = values_of(client, matrices);
  Values wanted(xs.size());
  for (usize slot = 0; slot < tokens * k; ++slot) {
    for (usize i = 0; i < size * size; ++i) {
      wanted[slot / k * size + i % size] +=
          weights[slot] * xs[slot / k * size + i / size] * all[static_cast<usize>(experts[slot]) * size * size + i];
    }
  }
  run_checked(client, [&] {
    const dnn::ExpertGroups groups = dnn::group_by_expert(client, routing.experts, 6);
    const DeviceTensor rows = blas::grouped_matmul(client, dnn::dispatch(client, x, groups), matrices, groups.counts);
    check_close(client, dnn::combine(client, rows, routing.weights, groups), wanted);
    CHECK(std::ranges::is_sorted(client.read<i32>(groups.slots), {},
                                 [&](i32 slot) { return std::pair(experts[slot], slot); }));

    const auto wide = [&](const Shape& shape, unsigned seed) {
      return uniform_tensor(client, DType::f64, shape, seed);
    };
    const DeviceTensor few = wide({tokens, 70}, 4);
    const DeviceTensor many = wide({tokens * k, 70}, 5);
    const DeviceTensor shares = wide({tokens, k}, 6);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::dispatch(client, at, groups); }, few, many,
                   dnn::dispatch_backward(client, many, groups));
    const dnn::CombineGradients gradients = dnn::combine_backward(client, few, many, shares, groups);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::combine(client, at, shares, groups); }, many, few,
                   gradients.x);
    check_gradient(client, [&](const DeviceTensor& at) { return dnn::combine(client, many, at, groups); }, shares, few,
                   gradients.weights);
    CHECK_FAILS(dnn::dispatch(client, many, groups), ArgumentError, "dispatch", "f64[46, 70]", "23 rows");
  });
}

TEST_CASE("a mixture takes no tokens, and names an expert or a row out of range", "[dnn][experts]") {
  const ComputeClient client = each_device();
  const DeviceTensor none = client.empty_tensor({0, 4}, DType::f32);
  const dnn::Routing routing = dnn::route(client, none, {.k = 2});
  const dnn::ExpertGroups empty = dnn::group_by_expert(client, routing.experts, 4);
  CHECK(values_of(client, empty.counts) == Values(4, 0));
  CHECK(dnn::combine(client, dnn::dispatch(client, none, empty), routing.weights, empty).shape() == none.shape());

  const DeviceTensor bad = tensor_of(client, {1, 4}, {1, 2}, DType::i32);
  dnn::ExpertGroups groups = dnn::group_by_expert(client, bad, 4);
  CHECK_FAILS(client.sync(), AssertionError, "group_by_expert: expert 4", "up to 4");
  groups.rows = bad;
  dnn::dispatch_backward(client, uniform_tensor(client, DType::f32, {2, 4}, 1), groups);
  CHECK_FAILS(client.sync(), AssertionError, "dispatch_backward: index 4", "up to 2");
}

}  // namespace
}  // namespace ruda::test::layers
