#include "ops/types.hpp"

#include <algorithm>
#include <cmath>

namespace ruda::tensors {
namespace {

DType complex_for(DType dtype) { return real_dtype(dtype) == DType::f64 ? DType::complex128 : DType::complex64; }

/// `first` outranks `second`, which counts only if its kind is higher.
DType ranked(std::optional<DType> first, DType second) {
  if (!first) return second;
  if (kind_of(*first) >= kind_of(second)) return *first;
  return kind_of(*first) == Kind::real ? complex_for(*first) : second;
}

}  // namespace

DType default_type(const Tensor::Number& number) {
  const DType dtype = Access::dtype(number);
  return dtype == DType::f64 ? DType::f32 : (dtype == DType::complex128 ? DType::complex64 : dtype);
}

DType promoted(std::string_view op, DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) < kind_of(b) || (kind_of(a) == kind_of(b) && size_of(a) < size_of(b))) std::swap(a, b);
  if (is_complex(a)) return real_dtype(b) == DType::f64 ? DType::complex128 : a;
  if (kind_of(a) != kind_of(b)) return a;
  if (is_float(a)) return size_of(a) == size_of(b) ? DType::f32 : a;
  if (is_signed_integer(a) == is_signed_integer(b) || (is_signed_integer(a) && size_of(a) > size_of(b))) return a;
  if (size_of(a) == sizeof(u64))
    refuse(op, format("no integer holds both {} and {}; convert one with to", name_of(a), name_of(b)));
  return detail::integer_dtype(2 * size_of(a), true);
}

DType common_type(std::string_view op, std::span<Tensor::Operand> operands) {
  std::array<std::optional<DType>, 3> ranks;  // of tensors with axes, of those without, and of numbers
  for (Tensor::Operand& operand : operands) {
    const std::optional<Tensor::Number>& number = Access::number(operand);
    const Tensor& tensor = Access::tensor(operand);
    if (!number) require_arithmetic(op, tensor);
    std::optional<DType>& rank = ranks[number ? 2 : (tensor.rank() == 0 ? 1 : 0)];
    const DType dtype = number ? default_type(*number) : tensor.dtype();
    rank = promoted(op, rank.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (usize i = ranks.size(); i-- > 0;) result = result ? ranked(ranks[i], *result) : ranks[i];
  return result.value();
}

prim::Value value_as(std::string_view op, const Tensor::Number& number, DType dtype) {
  const Kind kind = kind_of(Access::dtype(number));
  detail::WideInteger whole = Access::whole(number);
  const complex128 inexact = Access::inexact(number);
  const f64 real = kind >= Kind::real ? inexact.real()
                                      : (whole.negative ? static_cast<f64>(static_cast<i64>(whole.bits))
                                                        : static_cast<f64>(whole.bits));
  if (is_complex(dtype)) return complex128(real, inexact.imag());
  if (kind == Kind::complex) refuse(op, format("{} cannot hold a complex number", name_of(dtype)));
  if (kind_of(dtype) == Kind::real) return real;
  if (dtype == DType::boolean) return i64{real != 0 ? 1 : 0};
  const bool is_whole = kind != Kind::real || (real == std::trunc(real) && std::abs(real) < 0x1p63);
  if (is_whole && kind == Kind::real) whole = static_cast<i64>(real);
  if (!is_whole || !whole.fits(dtype)) refuse(op, format("{} cannot hold {}", name_of(dtype), real));
  return dtype == DType::u64 ? prim::Value(whole.bits) : prim::Value(static_cast<i64>(whole.bits));
}

void require_converts(std::string_view op, const Tensor& tensor, DType dtype) {
  if (is_complex(tensor.dtype()) && !is_complex(dtype))
    refuse(op, format("{} does not convert to {}; take real_part or abs", describe(tensor), name_of(dtype)));
}

void require_arithmetic(std::string_view op, const Tensor& tensor) {
  if (is_storage_format(tensor.dtype()))
    refuse(op, format("{} is of a storage format, which has no arithmetic; convert it with to", describe(tensor)));
}

}  // namespace ruda::tensors
