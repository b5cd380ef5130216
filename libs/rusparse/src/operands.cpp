#include "operands.hpp"

namespace ruda::sparse {

void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const CsrMatrix& matrix) {
  for (const DeviceTensor* part : {&matrix.row_offsets(), &matrix.column_indices(), &matrix.values()})
    require_on(client, op, name, *part);
}

void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const CooMatrix& matrix) {
  for (const DeviceTensor* part : {&matrix.row_indices(), &matrix.column_indices(), &matrix.values()})
    require_on(client, op, name, *part);
}

void require_pair(const ComputeClient& client, std::string_view op, const CsrMatrix& a, const CsrMatrix& b) {
  require_on(client, op, "a", a);
  require_on(client, op, "b", b);
  if (a.dtype() != b.dtype())
    refuse(op, format("a is {} and b is {}, but they must have one type", to_string(a), to_string(b)));
}

void require_matrix_shape(std::string_view op, const Shape& shape) {
  if (shape.rank() != 2) refuse(op, format("the shape is {}, but must have two axes", to_string(shape)));
  if (i64 places = 0; __builtin_mul_overflow(shape[0], shape[1], &places))
    refuse(op, format("the shape is {}, but must have fewer than 2^63 places", to_string(shape)));
}

void require_rank(std::string_view op, std::string_view name, const DeviceTensor& tensor, usize rank) {
  if (tensor.rank() == rank) return;
  refuse(op, format("{} is {}, but must have {}; reshape it, or select from it", name, to_string(tensor),
                    rank == 1 ? "one axis" : "two axes"));
}

void require_numbers(std::string_view op, std::string_view name, const DeviceTensor& tensor) {
  if (is_float(tensor.dtype()) || is_integer(tensor.dtype())) return;
  refuse(op, format("{} is {}, but must hold f16, bf16, f32, f64 or integers", name, to_string(tensor)));
}

void require_index_type(std::string_view op, std::string_view name, DType dtype) {
  if (dtype == DType::i32 || dtype == DType::i64) return;
  refuse(op, format("{} must be i32 or i64, not {}", name, name_of(dtype)));
}

}  // namespace ruda::sparse
