#include "common/arithmetic.hpp"

#include <cmath>

namespace ruda::common {

void require_coefficient(std::string_view op, std::string_view name, f64 value, DType dtype) {
  if (!is_integer(dtype)) return;
  const int bits = size_of(dtype) == 8 ? 64 : 32;
  const f64 limit = std::ldexp(1, bits - 1);
  if (std::trunc(value) != value || value < -limit || value >= limit) {
    refuse(op, format("{} is {}, but for tensors of {} it must be a whole number that fits i{}", name, value,
                      name_of(dtype), bits));
  }
}

Coefficient::Coefficient(std::string_view op, std::string_view name, f64 value, DType dtype) {
  require_coefficient(op, name, value, dtype);
  in_arithmetic_of(dtype, [&]<class T>(T) { value_ = static_cast<T>(value); });
}

}  // namespace ruda::common
