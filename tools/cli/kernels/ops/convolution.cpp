#include <ruda/rudnn/convolution.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

/// The operands of a convolution with 3 by 3 taps and the channels last, whose padding keeps the image's size.
struct Layer {
  Layer(Operands& with, bool is_depthwise)
      : x(images(with, "x", "NHWC")),
        weight(images(with, "weight", is_depthwise ? "C331" : "K33C")),
        output(images(with, "output", is_depthwise ? "NHWC" : "NHWK")),
        options{.padding = {1}, .groups = is_depthwise ? x.shape()[1] : 1} {}

  static DeviceTensor images(Operands& with, std::string_view name, std::string_view axes) {
    return with(name, axes).permute({0, 3, 1, 2});
  }

  DeviceTensor x;
  DeviceTensor weight;
  DeviceTensor output;
  dnn::ConvolutionOptions options;
};

void forward(Operands& with, bool is_depthwise) {
  const Layer layer(with, is_depthwise);
  dnn::convolution_into(with.client, layer.x, layer.weight, layer.output, layer.options);
}

std::vector<Builtin> convolution_ops() {
  const std::vector floats{DType::bf16, DType::f16, DType::f32, DType::f64};
  const std::vector<Extent> sizes{{"N", 128}, {"H", 56}, {"W", 56}, {"C", 64}, {"K", 64}};
  return {
      {"dnn.convolution", "x[N, H, W, C] with K filters of 3 by 3", floats, sizes,
       [](Operands& with) { forward(with, false); }},
      {"dnn.convolution_depthwise",
       "x[N, H, W, C] with a filter of 3 by 3 for each channel",
       floats,
       {sizes.begin(), sizes.end() - 1},
       [](Operands& with) { forward(with, true); }},
      {"dnn.convolution_backward_data", "The gradient of x[N, H, W, C] under K filters of 3 by 3", floats, sizes,
       [](Operands& with) {
    const Layer layer(with, false);
    dnn::convolution_backward_data_into(with.client, layer.output, layer.weight, layer.x, layer.options);
  }},
      {"dnn.convolution_backward_weight", "The gradient of K filters of 3 by 3 over x[N, H, W, C]", floats, sizes,
       [](Operands& with) {
    const Layer layer(with, false);
    dnn::convolution_backward_weight_into(with.client, layer.output, layer.x, layer.weight, layer.options);
  }},
  };
}

const RegisterOps registered(convolution_ops);

}  // namespace
}  // namespace ruda::cli
