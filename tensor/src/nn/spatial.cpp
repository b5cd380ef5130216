#include <ruda/tensor/nn/spatial.hpp>

#include <ruda/rudnn/convolution.hpp>

#include "nn/operands.hpp"

namespace ruda::nn {
namespace {

Tensor convolve(bool is_transposed, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvolutionOptions& options) {
  if (x.rank() >= 2 && x.rank() + 1 == weight.rank())
    return convolve(is_transposed, x.unsqueeze(0), weight, bias, options)[0];
  const char* op = is_transposed ? "transposed_convolution" : "convolution";
  const ComputeClient client = client_for(op, x, {weight, bias});
  const dnn::ConvolutionOptions settings{.stride = options.stride,
                                         .padding = options.padding,
                                         .dilation = options.dilation,
                                         .padding_after = options.padding_after,
                                         .groups = options.groups,
                                         .transposed = is_transposed,
                                         .output_padding = options.output_padding};
  dnn::ConvolutionOptions with_bias = settings;
  with_bias.bias = if_defined(bias);
  Tensor result(client, dnn::convolution(client, x.device_tensor(), weight.device_tensor(), with_bias));
  if (!needs_gradient({x, weight, bias})) return result;

  // The gradient of the bias is the result's, which the pass sums along the axes that this shape broadcasts.
  Shape along_filters{result.shape()[1]};
  while (along_filters.rank() + 1 < result.rank()) along_filters.push_back(1);
  const std::vector inputs{x, weight, bias.is_defined() ? bias.reshape(along_filters) : bias};
  const std::vector saved{weight.requires_grad() ? x : Tensor(), x.requires_grad() ? weight : Tensor()};
  return with_gradient(op, result, inputs, saved,
                       [settings, blanks = std::array{Blank(x), Blank(weight)}](const Backward& backward) {
    const Tensor& g = backward.gradient();
    std::vector gradients{blanks[0].make(g.client(), backward.needs[0]), blanks[1].make(g.client(), backward.needs[1]),
                          g};
    if (backward.needs[0]) {
      dnn::convolution_backward_data_into(g.client(), g.device_tensor(), backward.saved[1].device_tensor(),
                                          gradients[0].device_tensor(), settings);
    }
    if (backward.needs[1]) {
      dnn::convolution_backward_weight_into(g.client(), g.device_tensor(), backward.saved[0].device_tensor(),
                                            gradients[1].device_tensor(), settings);
    }
    return gradients;
  });
}

/// A linear op, whose gradient needs nothing saved.
template <class Options, class Forward, class Gradient>
Tensor resample(const char* op, Forward forward, Gradient gradient_into, const Tensor& x, const Options& options) {
  const Tensor result(x.client(), forward(x.client(), x.device_tensor(), options));
  return with_gradient(op, result, {x}, {}, [=, blank = Blank(x)](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const Tensor gradient = blank.make(g.client());
    gradient_into(g.client(), g.device_tensor(), gradient.device_tensor(), options);
    return std::vector{gradient};
  });
}

/// Its indices are of `i32`.
MaxPoolResult find_maxima(const Tensor& x, const PoolOptions& options) {
  const ComputeClient& client = x.client();
  const dnn::MaxPoolResult found = dnn::max_pool_with_indices(client, x.device_tensor(), options);
  const Tensor indices(client, found.indices);
  const auto pullback = [options, blank = Blank(x)](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const Tensor gradient = blank.make(g.client());
    dnn::max_pool_backward_into(g.client(), g.device_tensor(), backward.saved[0].device_tensor(),
                                gradient.device_tensor(), options);
    return std::vector{gradient};
  };
  return {with_gradient("max_pool", {client, found.output}, {x}, {indices}, pullback), indices};
}

}  // namespace

Tensor convolution(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  return convolve(false, x, weight, bias, options);
}

Tensor transposed_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                              const ConvolutionOptions& options) {
  return convolve(true, x, weight, bias, options);
}

Tensor average_pool(const Tensor& x, const PoolOptions& options) {
  return resample("average_pool", dnn::average_pool, dnn::average_pool_backward_into, x, options);
}

Tensor max_pool(const Tensor& x, const PoolOptions& options) {
  if (needs_gradient({x})) return find_maxima(x, options).output;
  return {x.client(), dnn::max_pool(x.client(), x.device_tensor(), options)};
}

MaxPoolResult max_pool_with_indices(const Tensor& x, const PoolOptions& options) {
  const auto [output, indices] = find_maxima(x, options);
  return {output, indices.to(DType::i64)};
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  return resample("interpolate", dnn::interpolate, dnn::interpolate_backward_into, x, options);
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  const ComputeClient client = client_for("grid_sample", x, {grid});
  const Tensor result(client, dnn::grid_sample(client, x.device_tensor(), grid.device_tensor(), options));
  return with_gradient("grid_sample", result, {x, grid}, {x, grid},
                       [options, blanks = std::array{Blank(x), Blank(grid)}](const Backward& backward) {
    const Tensor& g = backward.gradient();
    std::vector gradients{blanks[0].make(g.client(), backward.needs[0]), blanks[1].make(g.client(), backward.needs[1])};
    dnn::grid_sample_backward_into(g.client(), g.device_tensor(), backward.saved[0].device_tensor(),
                                   backward.saved[1].device_tensor(),
                                   {if_defined(gradients[0]), if_defined(gradients[1])}, options);
    return gradients;
  });
}

}  // namespace ruda::nn
