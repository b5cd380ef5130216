#pragma once

#include "structure/kernels.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// The row and column of each entry of a matrix in either format. Whatever reads them also checks them.
class Places {
 public:
  /// Each refuses a matrix on another device.
  Places(const ComputeClient& client, std::string_view op, const CsrMatrix& matrix);
  Places(const ComputeClient& client, std::string_view op, const CooMatrix& matrix);

  const Reading& reading() const { return reading_; }
  const Shape& shape() const { return shape_; }

  void check() const;

  DeviceTensor rows(DType dtype) const;

  /// `row * row_weight + column * column_weight`.
  DeviceTensor keys(usize row_weight, usize column_weight, DType dtype) const;

  /// Adds each of `values` to its place in `dense`.
  void scatter(const DeviceTensor& values, const DeviceTensor& dense) const;

 private:
  void launch(const Program& program, std::initializer_list<Argument> more) const;

  ComputeClient client_;
  Reading reading_;
  Shape shape_;
  DeviceTensor rows_;
  DeviceTensor columns_;
};

}  // namespace ruda::sparse
#pragma GCC visibility pop
