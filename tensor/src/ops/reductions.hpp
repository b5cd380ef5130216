#pragma once

#include "core/state.hpp"

namespace ruda::tensors {

struct Reducing {
  prim::Reduction reduction;
  AxisSet axes;
  DType dtype;
  f64 correction = 0;
};

/// Pending, with the axes kept and no history.
Tensor reduced(Tensor x, const Reducing& reducing);

/// Refuses an axis that is named twice. A tensor with no axes counts as having one.
AxisSet axis_set(std::string_view op, const Tensor& x, const prim::Axes& axes);

}  // namespace ruda::tensors
