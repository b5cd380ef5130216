#pragma once

#include <ruda/rudnn/convolution.hpp>

#include "support/matrices.hpp"

namespace ruda::test {

/// A convolution and its gradients, on the host in `f64` and in row-major order.
struct ConvolutionSums {
  Sums output;
  Sums x;
  Sums weight;
};

/// It looks only at the geometry in `options`, and takes the output's shape from its gradient.
ConvolutionSums reference_convolution(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                                      const DeviceTensor& output_gradient, const dnn::ConvolutionOptions& options);

}  // namespace ruda::test
