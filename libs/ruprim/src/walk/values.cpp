#include "walk/values.hpp"

#include <cmath>
#include <cstring>

namespace ruda::prim::walk {
namespace {

/// Calls `body` with a zero of a type that is not complex.
template <class Body>
auto with_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::boolean: return body(bool{});
    case DType::i8: return body(i8{});
    case DType::i16: return body(i16{});
    case DType::i32: return body(i32{});
    case DType::i64: return body(i64{});
    case DType::u8: return body(u8{});
    case DType::u16: return body(u16{});
    case DType::u32: return body(u32{});
    case DType::u64: return body(u64{});
    case DType::f16: return body(f16{});
    case DType::bf16: return body(bf16{});
    case DType::f32: return body(f32{});
    case DType::tf32: return body(tf32{});
    case DType::e4m3: return body(e4m3{});
    case DType::e5m2: return body(e5m2{});
    case DType::e2m1: return body(e2m1{});
    case DType::ue8m0: return body(ue8m0{});
    default: return body(f64{});
  }
}

long double field_of(const Value& value, usize index) {
  const ItemType::Field& field = value.type().fields()[index];
  return with_type(field.dtype, [&](auto number) {
    std::memcpy(static_cast<void*>(&number), &value.bytes()[field.offset], sizeof number);
    return static_cast<long double>(number);
  });
}

Value complex_as(long double real, long double imag, DType dtype) {
  if (dtype == DType::complex64) return complex64(static_cast<f32>(real), static_cast<f32>(imag));
  return complex128(static_cast<f64>(real), static_cast<f64>(imag));
}

}  // namespace

bool converts(const ItemType& from, const ItemType& to) {
  return from == to || (from.dtype() && to.dtype() && from.fields().size() <= to.fields().size());
}

long double real_of(std::string_view op, std::string_view name, const Value& value) {
  if (!value.type().is_scalar()) refuse(op, format("{} is {}, not a real number", name, to_string(value.type())));
  return field_of(value, 0);
}

Value number_as(std::string_view op, std::string_view name, long double number, DType dtype) {
  if (is_complex(dtype)) return complex_as(number, 0, dtype);
  return with_type(dtype, [&]<class T>(T) -> Value {
    if constexpr (ruda::detail::HostInteger<T>) {
      const bool fits = number >= std::numeric_limits<T>::min() && number <= std::numeric_limits<T>::max();
      if (!fits || static_cast<T>(number) != number)
        refuse(op, format("{} is {}, which {} cannot hold", name, static_cast<f64>(number), name_of(dtype)));
    }
    return static_cast<T>(number);
  });
}

Value value_as(std::string_view op, std::string_view name, const Value& value, const ItemType& type) {
  if (value.type() == type) return value;
  if (!converts(value.type(), type))
    refuse(op, format("{} is {}, which does not convert to {}", name, to_string(value.type()), to_string(type)));
  if (value.type().is_scalar()) return number_as(op, name, field_of(value, 0), *type.dtype());
  return complex_as(field_of(value, 0), field_of(value, 1), *type.dtype());
}

}  // namespace ruda::prim::walk
