#pragma once

#include <optional>

#include <ruda/runtime/client.hpp>

// Rows of a table of floats, `[rows, size]`, by integers of any type and shape. An index that is negative or too large
// touches nothing outside the table, and makes the client's next wait throw `AssertionError`.
namespace ruda::dnn {

struct EmbeddingOptions {
  /// A row that gets no gradient. A negative one counts from the end.
  std::optional<i64> padding_index{};

  /// Makes the gradient the same bits on every run. One of `f16` or `bf16` always is.
  bool deterministic = false;
};

/// `result[i..., :] = table[indices[i...], :]`.
DeviceTensor embedding(const ComputeClient& client, const DeviceTensor& indices, const DeviceTensor& table);

/// The gradient of a table of `rows` rows.
DeviceTensor embedding_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                                const DeviceTensor& indices, usize rows, const EmbeddingOptions& options = {});

/// Adds it to `gradient`, which may hold another float type, and touches only the rows that are named.
void embedding_backward_add(const ComputeClient& client, const DeviceTensor& output_gradient,
                            const DeviceTensor& indices, const DeviceTensor& gradient,
                            const EmbeddingOptions& options = {});

}  // namespace ruda::dnn
