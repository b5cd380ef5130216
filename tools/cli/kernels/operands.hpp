#pragma once

#include <string>
#include <vector>

#include "kernels/builtin.hpp"

namespace ruda::cli {

/// What a row of a table in ops/ calls its op with. The tensors are on the CPU device, and nothing reads or writes
/// them.
class Operands {
 public:
  /// `transposed` names the matrices that are stored by columns.
  Operands(const Builtin& op, DType dtype, std::vector<u32> sizes, std::vector<std::string> transposed);

  /// A new tensor of the chosen type. Each letter of `axes` is one of the op's extents or a digit, as in "MK" or "N3".
  DeviceTensor operator()(std::string_view name, std::string_view axes);

  /// The same with another type.
  DeviceTensor operator()(std::string_view name, std::string_view axes, DType dtype);

  /// Throws `ArgumentError` if a name in `transposed` was not one of the matrices made.
  void check_transposed() const;

  const ComputeClient client = ComputeClient::open("cpu");

 private:
  const Builtin& op_;
  DType dtype_;
  std::vector<u32> sizes_;
  std::vector<std::string> transposed_;
  std::vector<std::string> matrices_;
};

}  // namespace ruda::cli
