#include <ruda/tensor/nn/embedding.hpp>

#include "nn/operands.hpp"

namespace ruda::nn {

Tensor embedding(const Tensor& indices, const Tensor& table, const EmbeddingOptions& options) {
  const ComputeClient client = client_for("embedding", table, {indices});
  if (table.rank() != 2) refuse("embedding", format("the table is {}, but must be [rows, size]", describe(table)));
  const auto rows = static_cast<i64>(table.shape()[0]);
  if (const std::optional<i64> row = options.padding_index; row && (*row < -rows || *row >= rows))
    refuse("embedding", format("the padding index is {}, but the table is {}", *row, describe(table)));
  const Tensor result(client, dnn::embedding(client, indices.device_tensor(), table.device_tensor()));
  return with_gradient("embedding", result, {table}, {indices}, [rows, options](const Backward& backward) {
    const Tensor& g = backward.gradient();
    return std::vector{Tensor(g.client(), dnn::embedding_backward(g.client(), g.device_tensor(),
                                                                  backward.saved[0].device_tensor(), rows, options))};
  });
}

}  // namespace ruda::nn
