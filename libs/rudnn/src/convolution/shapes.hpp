#pragma once

#include "convolution/problem.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// The sizes of a call, checked. A window slides over the *source* and gives one element of the *sums* at each place. A
/// transposed convolution goes the other way, so its `x` has the shape of the sums.
class Shapes {
 public:
  Shapes(std::string_view op, const Shape& x, const Shape& weight, const ConvolutionOptions& options);

  const Shape& output() const { return output_; }

  /// From the source to the sums, and back.
  Phase sliding() const;
  std::vector<Phase> spreading() const;

 private:
  struct Slide {
    usize source;
    usize sums;
    usize taps;
    usize stride;
    usize dilation;
    usize padding;
  };

  std::vector<Slide> slides_;
  Shape output_;
};

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
