#pragma once

#include <ruda/dsl/dsl.hpp>

namespace bench {

/// The README's kernel, on scalars or on vectors.
template <class T>
auto add_kernel() {
  using namespace ruda;
  return Kernel{"add", [](const Array<T>& a, const Array<T>& b, Array<T>& out) {
    if_(ABSOLUTE_POS < out.len(), [&] { out[ABSOLUTE_POS] = a[ABSOLUTE_POS] + b[ABSOLUTE_POS]; });
  }};
}

}  // namespace bench
