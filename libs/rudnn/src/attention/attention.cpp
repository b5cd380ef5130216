#include <limits>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/reduce.hpp>

#include "attention/plan.hpp"

namespace ruda::dnn {
namespace {

using namespace attend;

void require_like(const Problem& problem, std::string_view name, const DeviceTensor& tensor, const Shape& shape,
                  DType dtype) {
  require_on(problem.client, problem.op, name, tensor);
  if (tensor.shape() == shape && tensor.dtype() == dtype) return;
  refuse(problem.op, format("{} is {}, but must be {}{}", name, to_string(tensor), name_of(dtype), to_string(shape)));
}

Shape log_sums_shape(const DeviceTensor& q) { return {q.shape()[0], q.shape()[1], q.shape()[2]}; }

void require_gradients(const Problem& problem, const DeviceTensor& output_gradient, const AttentionResult& result,
                       const AttentionGradients& gradients) {
  using Named = std::pair<std::string_view, const DeviceTensor*>;
  const AttentionOptions& options = problem.options;
  const DType dtype = problem.q.dtype();
  require_like(problem, "the output's gradient", output_gradient, problem.output_shape(), dtype);
  require_like(problem, "the output", result.output, problem.output_shape(), dtype);
  require_like(problem, "log_sums", result.log_sums, log_sums_shape(problem.q), DType::f32);
  if (gradients.bias && !options.bias)
    refuse(problem.op, "there is a tensor for the gradient of the bias, but no bias");

  std::vector<Named> used{{"q", &problem.q}, {"k", &problem.k}, {"v", &problem.v}};
  std::vector<Named> written{
      {"the gradient of q", &gradients.q}, {"the gradient of k", &gradients.k}, {"the gradient of v", &gradients.v}};
  if (options.bias) used.emplace_back("bias", &*options.bias);
  if (gradients.bias) written.emplace_back("the gradient of bias", &*gradients.bias);
  used.insert(
      used.end(),
      {{"the output's gradient", &output_gradient}, {"the output", &result.output}, {"log_sums", &result.log_sums}});
  if (options.mask) used.emplace_back("mask", &*options.mask);
  if (options.ragged)
    used.insert(used.end(),
                {{"query_starts", &options.ragged->query_starts}, {"key_starts", &options.ragged->key_starts}});
  for (usize i = 0; options.score && i < options.score->arguments.size(); ++i) {
    if (const auto* tensor = std::get_if<DeviceTensor>(&options.score->arguments[i].value()))
      used.emplace_back("an argument of the score function", tensor);
  }
  for (usize i = 0; i < written.size(); ++i) {
    const auto& [name, tensor] = written[i];
    require_like(problem, name, *tensor, used[i].second->shape(), used[i].second->dtype());
    require_output(problem.client, problem.op, name, *tensor);
    for (const auto& [other_name, other] : used) require_apart(problem.op, name, *tensor, other_name, *other);
    used.push_back(written[i]);
  }
}

/// Atomics add up a broadcast bias, unless the order matters. Then each score's share is kept, and summed afterwards.
DeviceTensor zeroed_bias_sums(const Problem& problem, const Shape& bias) {
  return prim::full(problem.client, problem.options.deterministic ? problem.score_shape() : bias, 0, DType::f32);
}

void deliver_bias(const ComputeClient& client, const DeviceTensor& sums, const DeviceTensor& gradient) {
  const DeviceTensor spread = gradient.expand(sums.shape());
  std::vector<int> axes;
  for (int axis = 0; axis < static_cast<int>(sums.rank()); ++axis) {
    if (spread.strides()[axis] == 0 && sums.shape()[axis] != 1) axes.push_back(axis);
  }
  prim::copy(client, (axes.empty() ? sums : prim::sum(client, sums, axes)).reshape(gradient.shape()), gradient);
}

}  // namespace

AttentionResult attention(const ComputeClient& client, const DeviceTensor& q, const DeviceTensor& k,
                          const DeviceTensor& v, const AttentionOptions& options) {
  Problem problem("attention", client, q, k, v, options);
  const Plan plan = choose_plan(problem, Pass::forward);
  AttentionResult result{empty_like(client, q, problem.output_shape()),
                         client.empty_tensor(log_sums_shape(q), DType::f32)};
  if (problem.score_shape().element_count() == 0) {
    prim::fill(client, result.output, 0);
    prim::fill(client, result.log_sums, -std::numeric_limits<f32>::infinity());
    return result;
  }
  problem.prepare();
  const DeviceTensor output = problem.writable(result.output);
  launch_pass(problem, plan, ArgumentList().add(problem.q, problem.k, problem.v, output, result.log_sums));
  problem.deliver(output, result.output);
  return result;
}

void attention_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient, const DeviceTensor& q,
                             const DeviceTensor& k, const DeviceTensor& v, const AttentionResult& result,
                             const AttentionGradients& gradients, const AttentionOptions& options) {
  Problem problem("attention_backward", client, q, k, v, options);
  require_gradients(problem, output_gradient, result, gradients);
  const Plan for_queries = choose_plan(problem, Pass::query_gradient);
  std::vector<Plan> for_keys;
  // The sums of both must leave registers for the scores.
  if (for_queries.key_size + for_queries.value_size <= 256) {
    for_keys = {choose_plan(problem, Pass::key_and_value_gradients)};
  } else {
    for_keys = {choose_plan(problem, Pass::key_gradient), choose_plan(problem, Pass::value_gradient)};
  }
  if (problem.score_shape().element_count() == 0) {
    for (const DeviceTensor& gradient : {gradients.q, gradients.k, gradients.v}) prim::fill(client, gradient, 0);
    if (gradients.bias) prim::fill(client, *gradients.bias, 0);
    return;
  }
  problem.prepare();
  const DeviceTensor given = problem.readable(output_gradient);
  const usize tiles =
      options.ragged ? q.shape()[2] / statistics_rows + problem.sequences() : divide_up(q.shape()[2], statistics_rows);
  const DeviceTensor statistics =
      client.empty_tensor({q.shape()[0], q.shape()[1], 2 * tiles * statistics_rows}, DType::f32);
  launch_pass(
      problem, choose_plan(problem, Pass::statistics),
      ArgumentList().add(problem.q, problem.k, problem.readable(result.output), given, result.log_sums, statistics));

  const AttentionGradients written{
      problem.writable(gradients.q), problem.writable(gradients.k), problem.writable(gradients.v),
      gradients.bias ? BiasSums(zeroed_bias_sums(problem, gradients.bias->shape())) : std::nullopt};
  const auto launch = [&](const Plan& plan, const BiasSums& bias_sums) {
    ArgumentList tensors;
    tensors.add(problem.q, problem.k, problem.v, given, statistics);
    if (plan.pass != Pass::value_gradient) tensors.add(owns_keys(plan.pass) ? written.k : written.q);
    if (plan.pass >= Pass::value_gradient) tensors.add(written.v);
    launch_pass(problem, plan, std::move(tensors), bias_sums);
  };
  launch(for_queries, written.bias);
  for (const Plan& plan : for_keys) launch(plan, {});
  problem.deliver(written.q, gradients.q);
  problem.deliver(written.k, gradients.k);
  problem.deliver(written.v, gradients.v);
  if (written.bias && gradients.bias) deliver_bias(client, *written.bias, *gradients.bias);
}

AttentionGradients attention_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                      const DeviceTensor& q, const DeviceTensor& k, const DeviceTensor& v,
                                      const AttentionResult& result, const AttentionOptions& options) {
  const Problem checked("attention_backward", client, q, k, v, options);
  AttentionGradients gradients{empty_like(client, q, q.shape()), empty_like(client, k, k.shape()),
                               empty_like(client, v, v.shape())};
  if (options.bias) gradients.bias = client.empty_tensor(options.bias->shape(), options.bias->dtype());
  attention_backward_into(client, output_gradient, q, k, v, result, gradients, options);
  return gradients;
}

}  // namespace ruda::dnn
