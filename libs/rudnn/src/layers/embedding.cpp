#include <ruda/rudnn/embedding.hpp>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/index.hpp>

#include "common/tensors.hpp"
#include "layers/lookup.hpp"

namespace ruda::dnn {
namespace {

using namespace layers;

/// That of the rows which `indices` name in `table`.
Shape embedded_shape(const ComputeClient& client, std::string_view op, std::string_view name, const DeviceTensor& table,
                     const DeviceTensor& indices) {
  require_float_tensor(client, op, name, table);
  require_indices(client, op, "indices", indices);
  if (table.rank() != 2) refuse(op, format("{} is {}, but must be [rows, size]", name, to_string(table)));
  if (indices.rank() == ir::max_rank) refuse(op, format("indices, {}, has too many axes", to_string(indices)));
  if (table.shape()[0] == 0 && indices.element_count() != 0)
    refuse(op, format("there are indices, but {}, {}, has no rows", name, to_string(table)));
  Shape shape = indices.shape();
  shape.push_back(table.shape()[1]);
  return shape;
}

}  // namespace

DeviceTensor embedding(const ComputeClient& client, const DeviceTensor& indices, const DeviceTensor& table) {
  const Shape shape = embedded_shape(client, "embedding", "the table", table, indices);
  const DeviceTensor column = prim::contiguous(client, indices).reshape({indices.element_count(), 1});
  return sum_rows(client, "embedding", table, column).reshape(shape);
}

DeviceTensor embedding_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                const DeviceTensor& indices, usize rows, const EmbeddingOptions& options) {
  require_float_tensor(client, "embedding_backward", "the output's gradient", output_gradient);
  const usize size = output_gradient.rank() == 0 ? 1 : output_gradient.shape()[-1];
  DeviceTensor gradient = prim::full(client, {rows, size}, 0, output_gradient.dtype());
  embedding_backward_add(client, output_gradient, indices, gradient, options);
  return gradient;
}

void embedding_backward_add(const ComputeClient& client, const DeviceTensor& output_gradient,
                            const DeviceTensor& indices, const DeviceTensor& gradient,
                            const EmbeddingOptions& options) {
  constexpr std::string_view op = "embedding_backward";
  const Shape shape = embedded_shape(client, op, "the gradient", gradient, indices);
  require_output(client, op, "the gradient", gradient);
  require_float_tensor(client, op, "the output's gradient", output_gradient);
  require_tensor(client, op, "the output's gradient", output_gradient, shape, output_gradient.dtype());
  const auto rows = static_cast<i64>(gradient.shape()[0]);
  std::optional<DeviceTensor> padding;
  if (const std::optional<i64> row = options.padding_index) {
    if (*row < -rows || *row >= rows) refuse(op, format("the padding index is {}, but there are {} rows", *row, rows));
    padding = gradient.select(0, *row < 0 ? *row + rows : *row);
  }

  const DType dtype = gradient.dtype();
  const DeviceTensor flat = prim::contiguous(client, indices).reshape({indices.element_count()});
  const DeviceTensor checked = checked_indices(client, op, "index", flat, gradient.shape()[0]).reshape(indices.shape());
  const DeviceTensor values =
      output_gradient.dtype() == dtype ? output_gradient : prim::convert(client, output_gradient, dtype);
  const DeviceTensor kept = padding ? prim::convert(client, *padding, dtype) : gradient;
  // Atomics on halves would round every partial sum. The sorted path keeps them in `f32`.
  prim::index_add(client, gradient, 0, checked, values,
                  {.deterministic = options.deterministic || size_of(dtype) == 2});
  if (padding) prim::copy(client, kept, *padding);
}

}  // namespace ruda::dnn
