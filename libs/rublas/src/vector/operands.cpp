#include "vector/operands.hpp"

#include <cmath>

namespace ruda::blas {
namespace {

void require_type(std::string_view op, Types types, const Operand& operand) {
  const DType dtype = operand.tensor.dtype();
  if (is_float(dtype) || (types == Types::floats_and_i32 && dtype == DType::i32) ||
      (types == Types::floats_and_integers && is_integer(dtype))) {
    return;
  }
  const std::string_view last =
      types == Types::floats ? " or f64" : (types == Types::floats_and_i32 ? ", f64 or i32" : ", f64 or integers");
  refuse(op, format("{} is {}, but must hold f16, bf16, f32{}", operand.name, to_string(operand.tensor), last));
}

}  // namespace

void require_operands(const ComputeClient& client, std::string_view op, Types types,
                      std::initializer_list<Operand> operands) {
  const Operand& first = *operands.begin();
  require_type(op, types, first);
  for (const auto& [name, tensor, rank] : operands) {
    require_on(client, op, name, tensor);
    if (rank && tensor.rank() != *rank) {
      refuse(op, format("{} is {}, but must have {}; reshape it, or select from it", name, to_string(tensor),
                        *rank == 1 ? "one axis" : "two axes"));
    }
    if (tensor.dtype() != first.tensor.dtype()) {
      refuse(op, format("{} is {} and {} is {}, but they must have one type", first.name, to_string(first.tensor), name,
                        to_string(tensor)));
    }
  }
}

void require_multipliable(std::string_view op, std::string_view name, const DeviceTensor& matrix) {
  if (matrix.shape()[0] < codegen::small_limit && matrix.shape()[1] < codegen::small_limit) return;
  refuse(op, format("{} is {}, but each side must be below 2^30", name, to_string(matrix)));
}

bool is_column_major(const DeviceTensor& matrix) {
  if (matrix.shape()[0] == 1 || matrix.shape()[1] == 1) return matrix.shape()[0] > 1;
  return std::abs(matrix.strides()[0]) < std::abs(matrix.strides()[1]);
}

}  // namespace ruda::blas
