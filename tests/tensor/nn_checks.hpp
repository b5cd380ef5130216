#pragma once

#include "support/tensors.hpp"

namespace ruda::test::networks {

using Inputs = const std::vector<Tensor>&;

inline void check_same(const Tensor& got, const Tensor& wanted, f64 tolerance = 1e-10) {
  REQUIRE(got.shape() == wanted.shape());
  check_near(values_of(got), values_of(wanted), tolerance);
}

}  // namespace ruda::test::networks
