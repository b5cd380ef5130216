#pragma once

#include "autodiff/step.hpp"
#include "common/tensors.hpp"

// Between tensors and the ops of ruDNN, which run at once and check shapes and types themselves.
namespace ruda::nn {

using namespace tensors;

/// The client of `first`, with which each of the others that is defined must be together.
inline ComputeClient client_for(std::string_view op, const Tensor& first, const std::vector<Tensor>& others = {}) {
  for (const Tensor& other : others) {
    if (other.is_defined()) require_together(op, first, other);
  }
  return first.client();
}

inline std::optional<DeviceTensor> if_defined(const Tensor& tensor) {
  return tensor.is_defined() ? std::optional(tensor.device_tensor()) : std::nullopt;
}

inline Tensor tensor_or_none(const ComputeClient& client, const std::optional<DeviceTensor>& tensor) {
  return tensor ? Tensor(client, *tensor) : Tensor();
}

/// Refuses a tensor that requires a gradient, which would else silently get none.
inline void require_constant(std::string_view op, std::string_view name, const Tensor& tensor) {
  if (needs_gradient({tensor}))
    refuse(op, format("it has no gradient for {}, {}, which requires one; detach it, or use NoGrad", name,
                      describe(tensor)));
}

/// Whether all its elements are known to be `value`, as in the gradients that the backward pass makes itself.
inline bool is_filled_with(const Tensor& tensor, f64 value) {
  const GraphLock lock;
  const std::optional<Work>& work = placed_of(tensor).node->work;
  return work && work->formula == &fill_formula() &&
         real_number(work->sources[0].number.value()) == std::variant<i64, f64>(value);
}

/// What it takes to make an input's gradient, without holding the input.
class Blank {
 public:
  explicit Blank(const Tensor& input) {
    if (input.is_defined()) form_ = {Layout::dense(input.shape(), layout_of(input).order()), input.dtype()};
  }

  /// Uninitialised, and laid out as the input is, which spares a leaf a copy.
  Tensor make(const ComputeClient& client, bool is_needed = true) const {
    return is_needed ? empty_with(client, form_.layout, form_.dtype) : Tensor();
  }

  DType dtype() const { return form_.dtype; }

 private:
  Step::Result form_{};
};

}  // namespace ruda::nn
