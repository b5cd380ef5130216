#pragma once

#include <ruda/rudnn/embedding.hpp>
#include <ruda/tensor/tensor.hpp>

namespace ruda::nn {

using dnn::EmbeddingOptions;

/// `result[i..., :] = table[indices[i...], :]`. An index that is negative or too large makes the next wait throw
/// `AssertionError`.
Tensor embedding(const Tensor& indices, const Tensor& table, const EmbeddingOptions& options = {});

}  // namespace ruda::nn
