#pragma once

#include <ruda/ruprim/value.hpp>

#include "common/checks.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// What a real number is computed in: a type that holds it, has arithmetic, and has at least 32 bits.
constexpr DType comparable(DType dtype) {
  if (dtype == DType::f64 || (is_integer(dtype) && size_of(dtype) >= 4)) return dtype;
  return is_integer(dtype) || dtype == DType::boolean ? DType::i32 : DType::f32;
}

/// Whether `AnyItem::to` takes the one to the other.
bool converts(const ItemType& from, const ItemType& to);

/// A real number, exactly. Refuses anything else.
long double real_of(std::string_view op, std::string_view name, const Value& value);

/// Refuses a number that is not whole or does not fit, if `dtype` is an integer.
Value number_as(std::string_view op, std::string_view name, long double number, DType dtype);

/// As `Value` describes.
Value value_as(std::string_view op, std::string_view name, const Value& value, const ItemType& type);

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
