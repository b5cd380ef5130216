#pragma once

#include "core/state.hpp"

// PyTorch's rules for the types of results.
namespace ruda::tensors {

enum class Kind : u8 { boolean, integer, real, complex };

constexpr Kind kind_of(DType dtype) {
  if (dtype == DType::boolean) return Kind::boolean;
  return is_integer(dtype) ? Kind::integer : (is_complex(dtype) ? Kind::complex : Kind::real);
}

/// What a type is computed in.
constexpr DType widened(DType dtype) {
  if (dtype == DType::boolean) return DType::u8;
  return kind_of(dtype) == Kind::real && dtype != DType::f64 ? DType::f32 : dtype;
}

DType default_type(const Tensor::Number& number);

/// The smallest type that holds both.
DType promoted(std::string_view op, DType a, DType b);

/// Tensors with axes decide, unless one without or a number is of a higher kind. Storage formats are refused.
DType common_type(std::string_view op, std::span<Tensor::Operand> operands);

/// For a `Source`. It refuses what an integer or a real type cannot hold.
prim::Value value_as(std::string_view op, const Tensor::Number& number, DType dtype);

/// Refuses complex numbers for a real type.
void require_converts(std::string_view op, const Tensor& tensor, DType dtype);

/// Refuses a storage format.
void require_arithmetic(std::string_view op, const Tensor& tensor);

}  // namespace ruda::tensors
