#pragma once

#include "autodiff/step.hpp"

namespace ruda::tensors {

/// Sums a gradient over the axes along which it broadcasts `shape`, and converts it.
Tensor fitted(Tensor gradient, const Shape& shape, DType dtype);

/// The gradient of one result, as it comes together from those of the result and of its views.
class GradientSum {
 public:
  explicit GradientSum(const Step::Result& of) : of_(of) {}

  /// `gradient` is that of the elements at `layout`, and may broadcast them.
  void add(const Layout& layout, Tensor gradient);

  /// The sum of those that were for all elements, which it forgets.
  Tensor take_whole() { return std::move(whole_); }

  /// The sum of all, or no tensor.
  Tensor take();

 private:
  void add_whole(Tensor gradient);
  Tensor joined_parts();

  const Step::Result& of_;
  Tensor whole_;
  std::vector<Layout> places_;
  std::vector<Tensor> parts_;
};

}  // namespace ruda::tensors
