#pragma once

#include <variant>

#include "common/checks.hpp"

// The operands of the vector and triangular ops.
#pragma GCC visibility push(hidden)
namespace ruda::blas {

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

struct Operand {
  std::string_view name;
  const DeviceTensor& tensor;
  std::optional<usize> rank;
};

enum class Types : u8 { floats, floats_and_i32, floats_and_integers };

/// Each is on the client's device and has its rank, and all have the same one of `types`.
void require_operands(const ComputeClient& client, std::string_view op, Types types,
                      std::initializer_list<Operand> operands);

/// Refuses a matrix that `gemm` would, so that an op made of several launches fails before the first.
void require_multipliable(std::string_view op, std::string_view name, const DeviceTensor& matrix);

/// Whether the elements of a column are nearer to each other than those of a row.
bool is_column_major(const DeviceTensor& matrix);

}  // namespace ruda::blas
#pragma GCC visibility pop
