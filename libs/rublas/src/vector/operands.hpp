#pragma once

#include "common/arithmetic.hpp"

// The operands of the vector and triangular ops.
#pragma GCC visibility push(hidden)
namespace ruda::blas {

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
