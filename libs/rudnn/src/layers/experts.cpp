#include "layers/experts.hpp"

#include <bit>

#include <ruda/dsl/position.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/histogram.hpp>
#include <ruda/ruprim/index.hpp>
#include <ruda/ruprim/sort.hpp>

#include "common/argument_list.hpp"
#include "common/arithmetic.hpp"
#include "common/tensors.hpp"
#include "layers/lookup.hpp"

namespace ruda::dnn {
namespace {

using namespace layers;

Grid plane_for_each(usize rows) {
  return {.groups = divide_up(rows, expert_planes), .units = expert_planes * plane_size};
}

Router router_for(const ComputeClient& client, std::string_view op, const DeviceTensor& logits,
                  const RoutingOptions& options) {
  require_float_tensor(client, op, "logits", logits);
  if (logits.rank() != 2 || logits.shape()[1] > max_experts)
    refuse(op, format("logits is {}, but must be [tokens, experts], for up to {}", to_string(logits), max_experts));
  const usize count = logits.shape()[1];
  if (options.k == 0 || options.k > count)
    refuse(op, format("k is {}, but must be from 1 to the {} experts", options.k, count));
  return {logits.dtype(), static_cast<u32>(divide_up(count, plane_size)), options.scoring, options.normalises};
}

/// `x` has a row for each token, or else for each slot.
void require_rows(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& x,
                  const ExpertGroups& groups, bool is_per_token) {
  const DeviceTensor& rows = groups.rows;
  require_on(client, op, "the groups' rows", rows);
  if (rows.rank() != 2 || rows.dtype() != DType::i32)
    refuse(op, format("the groups' rows are {}, but must be i32[tokens, k]", to_string(rows)));
  require_tensor(client, op, "the groups' slots", groups.slots, {rows.element_count()}, DType::i32);
  require_float_tensor(client, op, name, x);
  const usize count = is_per_token ? rows.shape()[0] : rows.element_count();
  if (x.rank() == 2 && x.shape()[0] == count) return;
  refuse(op, format("{} is {}, but must be a matrix of {} rows, for {} tokens with {} experts each", name, to_string(x),
                    count, rows.shape()[0], rows.shape()[1]));
}

void require_combination(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                         const DeviceTensor& weights, const ExpertGroups& groups) {
  require_rows(client, op, "x", x, groups, false);
  require_float_tensor(client, op, "weights", weights);
  require_tensor(client, op, "weights", weights, groups.rows.shape(), weights.dtype());
}

}  // namespace

Routing route(const ComputeClient& client, const DeviceTensor& logits, const RoutingOptions& options) {
  Router router = router_for(client, "route", logits, options);
  const Shape shape{logits.shape()[0], options.k};
  Routing routing{client.empty_tensor(shape, DType::i32), client.empty_tensor(shape, arithmetic_of(logits.dtype()))};
  ArgumentList arguments;
  arguments.add(logits, routing.experts, routing.weights);
  if (const std::optional<DeviceTensor>& bias = options.bias) {
    require_float_tensor(client, "route", "the bias", *bias);
    require_tensor(client, "route", "the bias", *bias, {logits.shape()[1]}, bias->dtype());
    router.bias_dtype = bias->dtype();
    arguments.add(*bias);
  }
  library::launch(client, route_kernel(router), plane_for_each(shape[0]), arguments);
  return routing;
}

DeviceTensor route_backward(const ComputeClient& client, const DeviceTensor& weights_gradient,
                            const DeviceTensor& logits, const Routing& routing, const RoutingOptions& options) {
  constexpr std::string_view op = "route_backward";
  const Router router = router_for(client, op, logits, options);
  const Shape shape{logits.shape()[0], options.k};
  require_tensor(client, op, "the experts", routing.experts, shape, DType::i32);
  require_tensor(client, op, "the weights", routing.weights, shape, arithmetic_of(logits.dtype()));
  require_tensor(client, op, "the weights' gradient", weights_gradient, shape, routing.weights.dtype());
  DeviceTensor gradient = client.empty_tensor(logits.shape(), logits.dtype());
  library::launch(client, route_backward_kernel(router), plane_for_each(shape[0]),
                  ArgumentList().add(logits, routing.experts, routing.weights, weights_gradient, gradient));
  return gradient;
}

ExpertGroups group_by_expert(const ComputeClient& client, const DeviceTensor& experts, usize count) {
  constexpr std::string_view op = "group_by_expert";
  require_indices(client, op, "experts", experts);
  const usize slots = experts.element_count();
  if (experts.rank() != 2 || slots > INT32_MAX)
    refuse(op, format("experts is {}, but must be [tokens, k], with fewer than 2^31 in all", to_string(experts)));
  if (count == 0 || count > INT32_MAX) refuse(op, format("there are {} experts, but must be from 1 up to 2^31", count));
  const DeviceTensor keys =
      checked_indices(client, op, "expert", prim::contiguous(client, experts).reshape({slots}), count);
  ExpertGroups groups{client.empty_tensor({count}, DType::i32), client.empty_tensor(experts.shape(), DType::i32),
                      client.empty_tensor({slots}, DType::i32)};
  prim::bincount_into(client, keys, groups.counts);
  prim::argsort_into(client, keys, groups.slots, {.end_bit = static_cast<u32>(std::bit_width((count - 1) | 1))});
  prim::scatter(client, groups.rows.reshape({slots}), 0, groups.slots, prim::arange(client, slots, DType::i32));
  return groups;
}

DeviceTensor dispatch(const ComputeClient& client, const DeviceTensor& x, const ExpertGroups& groups) {
  require_rows(client, "dispatch", "x", x, groups, true);
  return sum_rows(client, "dispatch", x, groups.slots.reshape({groups.rows.element_count(), 1}), {},
                  groups.rows.shape()[1]);
}

DeviceTensor dispatch_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const ExpertGroups& groups) {
  require_rows(client, "dispatch_backward", "the output's gradient", output_gradient, groups, false);
  return sum_rows(client, "dispatch_backward", output_gradient, groups.rows);
}

DeviceTensor combine(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weights,
                     const ExpertGroups& groups) {
  require_combination(client, "combine", x, weights, groups);
  return sum_rows(client, "combine", x, groups.rows, weights);
}

CombineGradients combine_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                  const DeviceTensor& x, const DeviceTensor& weights, const ExpertGroups& groups) {
  constexpr std::string_view op = "combine_backward";
  require_combination(client, op, x, weights, groups);
  require_tensor(client, op, "the output's gradient", output_gradient, {weights.shape()[0], x.shape()[1]}, x.dtype());
  CombineGradients gradients{client.empty_tensor(x.shape(), x.dtype()),
                             client.empty_tensor(weights.shape(), weights.dtype())};
  library::launch(client, combine_backward_kernel(x.dtype(), weights.dtype(), run_for(x.shape()[1], x.dtype())),
                  plane_for_each(x.shape()[0]),
                  ArgumentList().add(output_gradient, x, weights, groups.slots, gradients.x, gradients.weights));
  return gradients;
}

}  // namespace ruda::dnn
