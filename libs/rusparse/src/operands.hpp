#pragma once

#include <ruda/rusparse/matrix.hpp>

#include "common/arithmetic.hpp"

// What the sparse ops ask of their operands on the host.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// What a matrix's kernels depend on.
struct Types {
  explicit Types(const CsrMatrix& matrix)
      : offsets(matrix.row_offsets().dtype()), indices(matrix.column_indices().dtype()), values(matrix.dtype()) {}

  friend auto operator<=>(const Types&, const Types&) = default;

  DType offsets;
  DType indices;
  DType values;
};

using common::require_on;
void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const CsrMatrix& matrix);
void require_on(const ComputeClient& client, std::string_view op, std::string_view name, const CooMatrix& matrix);

/// Both are on the client's device, and their values have one type.
void require_pair(const ComputeClient& client, std::string_view op, const CsrMatrix& a, const CsrMatrix& b);

/// `a` and `b` are sparse or dense.
template <class A, class B>
void require_inner_sizes(std::string_view op, const A& a, const B& b) {
  if (a.shape()[1] == b.shape()[0]) return;
  refuse(op, format("cannot multiply {} by {}: the inner sizes {} and {} differ", to_string(a), to_string(b),
                    a.shape()[1], b.shape()[0]));
}

/// Two axes, and few enough places that a key of 64 bits holds a row and a column.
void require_matrix_shape(std::string_view op, const Shape& shape);

void require_rank(std::string_view op, std::string_view name, const DeviceTensor& tensor, usize rank);

/// Floats or integers.
void require_numbers(std::string_view op, std::string_view name, const DeviceTensor& tensor);

/// `i32` or `i64`.
void require_index_type(std::string_view op, std::string_view name, DType dtype);

/// A list of arguments, in the order of a kernel's parameters.
inline void launch(const ComputeClient& client, const Program& program, const Grid& grid,
                   std::initializer_list<Argument> arguments) {
  library::launch(client, program, grid, arguments);
}

}  // namespace ruda::sparse
#pragma GCC visibility pop
