#pragma once

#include <ruda/dsl/dsl.hpp>

namespace ruda::optim {

/// By squaring, since `pow` of `f64` would need libdevice.
inline Val<f64> power(const Val<f64>& base, const Val<i64>& exponent) {
  Var<f64> result = 1.0;
  Var<f64> square = base;
  Var<i64> rest = exponent;
  while_([&] { return rest > 0; }, [&] {
    if_(rest % 2 == 1, [&] { result *= square; });
    square *= square;
    rest /= 2;
  });
  return result;
}

}  // namespace ruda::optim
