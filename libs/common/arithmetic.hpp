#pragma once

#include <variant>

#include "common/checks.hpp"

// The types that products and sums are computed in.
#pragma GCC visibility push(hidden)
namespace ruda::common {

/// What elements of a type are computed in.
constexpr DType arithmetic_of(DType dtype) {
  return is_integer(dtype) ? DType::i64 : (dtype == DType::f64 ? DType::f64 : DType::f32);
}

/// Calls `body` with a zero of that type.
template <class Body>
void in_arithmetic_of(DType dtype, const Body& body) {
  is_integer(dtype) ? body(i64{}) : (dtype == DType::f64 ? body(f64{}) : body(f32{}));
}

/// Refuses a `value` that integers of `dtype` cannot be multiplied by.
void require_coefficient(std::string_view op, std::string_view name, f64 value, DType dtype);

/// An `alpha` or a `beta`, in the type that a kernel takes.
class Coefficient {
 public:
  /// Refuses what `require_coefficient` does.
  Coefficient(std::string_view op, std::string_view name, f64 value, DType dtype);

  Argument argument() const {
    return std::visit([](const auto& value) { return Argument(value); }, value_);
  }

 private:
  std::variant<f32, f64, i64> value_;
};

}  // namespace ruda::common
#pragma GCC visibility pop
