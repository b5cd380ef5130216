#pragma once

#include <ruda/tensor/autodiff.hpp>

#include "fusion/node.hpp"

namespace ruda::tensors {
struct Step;
}

namespace ruda::detail {

/// What the copies of a `Tensor` share.
struct TensorState {
  tensors::Placed placed;

  /// A view has no history of its own, but a part of that of its base. So both see any later update in place.
  std::shared_ptr<TensorState> base{};

  /// The step that made it, and which of that one's results it is.
  std::shared_ptr<tensors::Step> step{};
  u32 result = 0;
};

/// The tensor layer's way into the private parts of its public classes.
struct TensorAccess {
  static std::shared_ptr<TensorState>& state(Tensor& tensor) { return tensor.state_; }
  static const std::shared_ptr<TensorState>& state(const Tensor& tensor) { return tensor.state_; }
  static Tensor& tensor(Tensor::Operand& operand) { return operand.tensor_; }
  static const std::optional<Tensor::Number>& number(const Tensor::Operand& operand) { return operand.number_; }

  /// `bool`, `i64`, `f64` or `complex128`, and the value of the first two or of the others.
  static DType dtype(const Tensor::Number& number) { return number.dtype_; }
  static WideInteger whole(const Tensor::Number& number) { return number.whole_; }
  static complex128 inexact(const Tensor::Number& number) { return {number.real_, number.imag_}; }
};

}  // namespace ruda::detail

namespace ruda::tensors {

using Access = detail::TensorAccess;
using State = detail::TensorState;

[[noreturn]] void refuse_undefined();

inline State& state_of(const Tensor& tensor) {
  if (!tensor.is_defined()) refuse_undefined();
  return *Access::state(tensor);
}

/// The state that has a tensor's history: its own, or that of what it is a view of.
inline const std::shared_ptr<State>& whole_of(const Tensor& tensor) {
  return state_of(tensor).base ? state_of(tensor).base : Access::state(tensor);
}

inline const Placed& placed_of(const Tensor& tensor) { return state_of(tensor).placed; }
inline const Layout& layout_of(const Tensor& tensor) { return placed_of(tensor).layout; }

/// With no history.
Tensor tensor_of(Placed placed);

/// Other elements of the same node, which share the history of `tensor`.
Tensor view_of(const Tensor& tensor, const Layout& layout);

/// Uninitialised elements with the strides of `layout`, and so perhaps with gaps.
Tensor empty_with(const ComputeClient& client, const Layout& layout, DType dtype);

/// Lets go of the handle, so that a temporary no longer counts as a holder of its elements.
Placed release(Tensor& tensor);

/// The result of pending work, seen through `layout`. Without fusion it is evaluated.
Tensor defer(const ComputeClient& client, DType dtype, const Shape& shape, Work work, const Layout& layout);

/// "f32[2, 3]".
std::string describe(const Tensor& tensor);

/// Refuses tensors whose work does not run in one order.
void require_together(std::string_view op, const Tensor& a, const Tensor& b);

/// An axis counted from the front. With `extra`, the tensor counts as having so many more.
usize axis_in(std::string_view op, const Tensor& tensor, int axis, usize extra = 0);

/// Refuses a shape whose bytes cannot be counted.
void require_size(std::string_view op, const Shape& shape, DType dtype);

}  // namespace ruda::tensors
