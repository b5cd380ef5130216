#pragma once

#include <ruda/dsl/dsl.hpp>

namespace bench {

/// One step of heat diffusion, a point to a unit. The faces keep their values.
inline auto stencil_kernel() {
  using namespace ruda;
  return Kernel{"stencil", [](const View<f32>& in, View<f32>& out) {
    const Val<usize> x = ABSOLUTE_POS_X;
    const Val<usize> y = ABSOLUTE_POS_Y;
    const Val<usize> z = ABSOLUTE_POS_Z;
    if_(x < in.shape(2) && y < in.shape(1) && z < in.shape(0), [&] {
      Var<f32> value = in(z, y, x);
      if_(x > 0 && x + 1 < in.shape(2) && y > 0 && y + 1 < in.shape(1) && z > 0 && z + 1 < in.shape(0), [&] {
        const Val<f32> around =
            in(z, y, x - 1) + in(z, y, x + 1) + in(z, y - 1, x) + in(z, y + 1, x) + in(z - 1, y, x) + in(z + 1, y, x);
        value = 0.4f * value + 0.1f * around;
      });
      out(z, y, x) = value;
    });
  }};
}

}  // namespace bench
