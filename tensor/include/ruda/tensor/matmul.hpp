#pragma once

#include <ruda/tensor/tensor.hpp>

// Matrix products by ruBLAS. The elementwise ops that follow one become its epilogue.
namespace ruda {

struct MatmulOptions {
  /// The type of the result, to which the sums are rounded. By default that of the factors, but `f32` for `tf32` and
  /// `bf16` for 8-bit floats.
  std::optional<DType> output{};

  /// Rounds `f32` factors to `tf32`, for the tensor cores, in the backward pass too.
  bool allows_tf32 = false;
};

/// With NumPy's rules for vectors and batches. Both have one type.
Tensor matmul(Tensor a, Tensor b, const MatmulOptions& options = {});

/// `x * weight^T + bias` on the last axis of `x`, rounded once. `weight` is `[outputs, inputs]`.
Tensor linear(Tensor x, Tensor weight, Tensor bias = {}, const MatmulOptions& options = {});

}  // namespace ruda
