#pragma once

#include <ruda/tensor/random.hpp>

namespace ruda::nn {

struct DropoutOptions {
  /// Along these axes all elements share one draw. `{2, 3}` drops whole channels of images.
  std::vector<int> shared_axes{};

  Generator generator = default_generator();
};

/// Makes each element zero with the probability, and divides the others by `1 - probability`. It saves no mask. With a
/// probability of 0, as in evaluation, it gives `x` itself and draws nothing.
Tensor dropout(const Tensor& x, f64 probability = 0.5, const DropoutOptions& options = {});

}  // namespace ruda::nn
