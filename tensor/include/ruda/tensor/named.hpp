#pragma once

#include <string>
#include <vector>

#include <ruda/tensor/tensor.hpp>

namespace ruda {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The state of a model or an optimiser, in a fixed order. The tensors are handles, so loading into them changes their
/// owner.
using NamedTensors = std::vector<NamedTensor>;

}  // namespace ruda
