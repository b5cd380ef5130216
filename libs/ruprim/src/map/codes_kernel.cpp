#include <ruda/dsl/logic.hpp>

#include "map/codes.hpp"
#include "walk/numbers.hpp"

namespace ruda::prim::walk {

using Tables = std::vector<AnyArray>;

Code ramp_code() {
  return {"arange", {0, 1}, [](const Items& inputs, const Tables&) -> Items {
    const Val<f64> distance = inputs[0].to<f64>() * inputs[1].to<f64>();
    return {distance + inputs[2].to<f64>()};
  }};
}

Code where_code() {
  return {"where", {}, [](const Items& inputs, const Tables&) -> Items {
    return {select(is_nonzero(inputs[0]), inputs[1], inputs[2])};
  }};
}

Code clamp_code(bool has_low, bool has_high) {
  return {"clamp", {has_low, has_high}, [=](const Items& inputs, const Tables&) -> Items {
    AnyVal x = inputs[0].fields()[0];
    const DType type = comparable(x.dtype());
    for (usize i = 1; i < inputs.size(); ++i) {
      const AnyVal bound = inputs[i].fields()[0];
      x = select(beats(bound.to(type), x.to(type), has_low && i == 1), bound, x);
    }
    return {x};
  }};
}

}  // namespace ruda::prim::walk
