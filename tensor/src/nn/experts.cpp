#include <ruda/tensor/nn/experts.hpp>

#include <ruda/rublas/matmul.hpp>
#include <ruda/ruprim/index.hpp>
#include <ruda/ruprim/scan.hpp>
#include <ruda/ruprim/search.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/matmul.hpp>

#include "nn/operands.hpp"
#include "ops/types.hpp"

namespace ruda::nn {
namespace {

std::vector<Tensor> tensors_of(const ExpertGroups& groups) { return {groups.counts, groups.rows, groups.slots}; }

dnn::ExpertGroups groups_in(const std::vector<Tensor>& tensors) {
  return {tensors[0].device_tensor(), tensors[1].device_tensor(), tensors[2].device_tensor()};
}

/// `a^T * b` over each group's rows, without the host knowing the counts. Zeros pad each group to whole blocks of the
/// mean count, so there are at most twice as many blocks as groups, and those are one batched product.
Tensor products_within_groups(const Tensor& a, const Tensor& b, const Tensor& given_counts) {
  const ComputeClient& client = a.client();
  const usize rows = a.shape()[0];
  const usize groups = given_counts.shape()[0];
  Tensor sums = Tensor::zeros(client, {groups, a.shape()[1], b.shape()[1]}, widened(a.dtype()));
  if (rows == 0 || sums.element_count() == 0) return sums;
  const usize height = divide_up(rows, groups);
  const usize all_blocks = rows / height + groups;

  const auto ends_of = [&](const Tensor& sizes) {
    return Tensor(client, prim::inclusive_scan(client, sizes.device_tensor()));
  };
  const auto groups_of = [&](usize count, const Tensor& ends) {
    const DeviceTensor each = Tensor::arange(client, count).device_tensor();
    return minimum(Tensor(client, prim::search_sorted(client, ends.device_tensor(), each, {.right = true})), groups - 1)
        .device_tensor();
  };
  const Tensor counts = given_counts.to(DType::i64);
  const Tensor blocks = floor_divide(counts + (height - 1), height);
  const Tensor row_ends = ends_of(counts);
  const Tensor block_ends = ends_of(blocks);
  const Tensor padding_before = (block_ends - blocks) * height - (row_ends - counts);
  const Tensor shifts(client, prim::index_select(client, padding_before.device_tensor(), 0, groups_of(rows, row_ends)));
  const DeviceTensor places = (Tensor::arange(client, rows) + shifts).device_tensor();
  const auto padded = [&](const Tensor& matrix) {
    const Tensor all = Tensor::zeros(client, {all_blocks * height, matrix.shape()[1]}, matrix.dtype());
    prim::index_assign(client, all.device_tensor(), 0, places, matrix.device_tensor());
    return all.reshape({all_blocks, height, matrix.shape()[1]});
  };
  const DeviceTensor parts = matmul(padded(a).transpose(), padded(b), {.output = sums.dtype()}).device_tensor();
  prim::index_add(client, sums.device_tensor(), 0, groups_of(all_blocks, block_ends), parts, {.deterministic = true});
  return sums;
}

}  // namespace

Routing route(const Tensor& logits, const RoutingOptions& options) {
  const ComputeClient client = client_for("route", logits, {options.bias});
  const dnn::RoutingOptions settings{options.k, options.scoring, options.normalises};
  dnn::RoutingOptions with_bias = settings;
  with_bias.bias = if_defined(options.bias);
  const dnn::Routing routing = dnn::route(client, logits.device_tensor(), with_bias);
  const Tensor experts(client, routing.experts);
  const Tensor weights(client, routing.weights);
  const auto pullback = [settings](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const auto saved = [&](usize i) { return backward.saved[i].device_tensor(); };
    return std::vector{Tensor(
        g.client(), dnn::route_backward(g.client(), g.device_tensor(), saved(0), {saved(1), saved(2)}, settings))};
  };
  return {experts, with_gradient("route", weights, {logits}, {logits, experts, weights}, pullback)};
}

ExpertGroups group_by_expert(const Tensor& experts, usize count) {
  const ComputeClient& client = experts.client();
  const dnn::ExpertGroups groups = dnn::group_by_expert(client, experts.device_tensor(), count);
  return {{client, groups.counts}, {client, groups.rows}, {client, groups.slots}};
}

Tensor dispatch(const Tensor& x, const ExpertGroups& groups) {
  const std::vector saved = tensors_of(groups);
  const ComputeClient client = client_for("dispatch", x, saved);
  const Tensor result(client, dnn::dispatch(client, x.device_tensor(), groups_in(saved)));
  return with_gradient("dispatch", result, {x}, saved, [](const Backward& backward) {
    const Tensor& g = backward.gradient();
    return std::vector{
        Tensor(g.client(), dnn::dispatch_backward(g.client(), g.device_tensor(), groups_in(backward.saved)))};
  });
}

Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& counts) {
  const ComputeClient client = client_for("grouped_matmul", a, {b, counts});
  const Tensor result(client,
                      blas::grouped_matmul(client, a.device_tensor(), b.device_tensor(), counts.device_tensor()));
  const std::vector saved{b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor(), counts};
  return with_gradient("grouped_matmul", result, {a, b}, saved, [](const Backward& backward) {
    const auto& [given, kept, needs] = backward;
    return std::vector{needs[0] ? grouped_matmul(given[0], kept[1].transpose(), kept[2]) : Tensor(),
                       needs[1] ? products_within_groups(kept[0], given[0], kept[2]) : Tensor()};
  });
}

Tensor combine(const Tensor& x, const Tensor& weights, const ExpertGroups& groups) {
  std::vector saved = tensors_of(groups);
  saved.insert(saved.end(), {x, weights});
  const ComputeClient client = client_for("combine", x, saved);
  const Tensor result(client, dnn::combine(client, x.device_tensor(), weights.device_tensor(), groups_in(saved)));
  return with_gradient("combine", result, {x, weights}, saved, [](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const dnn::CombineGradients gradients =
        dnn::combine_backward(g.client(), g.device_tensor(), backward.saved[3].device_tensor(),
                              backward.saved[4].device_tensor(), groups_in(backward.saved));
    return std::vector{Tensor(g.client(), gradients.x), Tensor(g.client(), gradients.weights)};
  });
}

}  // namespace ruda::nn
