#include <ruda/rudnn/activation.hpp>
#include <ruda/rudnn/dropout.hpp>
#include <ruda/rudnn/embedding.hpp>
#include <ruda/rudnn/experts.hpp>
#include <ruda/rudnn/interpolation.hpp>
#include <ruda/rudnn/pooling.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

using enum DType;
using dnn::Activation;

std::vector<DType> floats() { return {bf16, f16, f32}; }

std::vector<Builtin> elementwise() {
  const std::vector<Extent> sizes{{"M", 4096}, {"N", 4096}};
  const std::vector<Extent> table{{"V", 50304}, {"D", 768}, {"T", 16384}};
  return {
      {"dnn.activate", "The GELU of x[M, N]", floats(), sizes,
       [](Operands& with) { dnn::activate(with.client, with("x", "MN"), Activation::gelu); }},
      {"dnn.activate_backward", "The gradient of x[M, N] through a GELU", floats(), sizes,
       [](Operands& with) {
    dnn::activate_backward(with.client, with("gradient", "MN"), with("x", "MN"), Activation::gelu);
  }},
      {"dnn.gated_unit", "SwiGLU of gate[M, N] and x[M, N]", floats(), sizes,
       [](Operands& with) { dnn::gated_unit(with.client, with("gate", "MN"), with("x", "MN"), Activation::silu); }},
      {"dnn.dropout", "x[M, N] with random elements zeroed", floats(), sizes,
       [](Operands& with) { dnn::dropout(with.client, with("x", "MN"), {}); }},
      {"dnn.embedding", "The rows indices[T] of table[V, D]", floats(), table,
       [](Operands& with) { dnn::embedding(with.client, with("indices", "T", i64), with("table", "VD")); }},
  };
}

std::vector<Builtin> images() {
  static const dnn::PoolOptions windows{.window = {3}, .stride = {2}, .padding = {1}};
  static const dnn::InterpolateOptions twice{.scale = {2}, .mode = dnn::Interpolation::linear};
  const std::vector<Extent> sizes{{"N", 32}, {"H", 112}, {"W", 112}, {"C", 64}};
  static constexpr auto image = [](Operands& with) { return with("x", "NHWC").permute({0, 3, 1, 2}); };
  static constexpr auto output = [](Operands& with, const Shape& shape, DType dtype) {
    return with.client.empty_tensor({shape[0], shape[2], shape[3], shape[1]}, dtype).permute({0, 3, 1, 2});
  };
  return {
      {"dnn.max_pool", "Maxima of 3x3 windows of x[N, H, W, C], with stride 2", floats(), sizes,
       [](Operands& with) { dnn::max_pool_with_indices(with.client, image(with), windows); }},
      {"dnn.max_pool_backward", "The gradient of x[N, H, W, C] through those maxima", floats(), sizes,
       [](Operands& with) {
    const DeviceTensor x = image(with);
    const Shape shape = dnn::pool_shape(x.shape(), windows);
    dnn::max_pool_backward_into(with.client, output(with, shape, x.dtype()), output(with, shape, i32), x, windows);
  }},
      {"dnn.average_pool", "Means of 3x3 windows of x[N, H, W, C], with stride 2", floats(), sizes,
       [](Operands& with) { dnn::average_pool(with.client, image(with), windows); }},
      {"dnn.interpolate", "x[N, H, W, C] at twice the size, bilinearly", floats(), sizes,
       [](Operands& with) { dnn::interpolate(with.client, image(with), twice); }},
      {"dnn.interpolate_backward", "The gradient of x[N, H, W, C] through that resizing", floats(), sizes,
       [](Operands& with) {
    const DeviceTensor x = image(with);
    dnn::interpolate_backward_into(with.client, output(with, dnn::interpolate_shape(x.shape(), twice), x.dtype()), x,
                                   twice);
  }},
      {"dnn.grid_sample", "x[N, H, W, C] at the points of grid[N, H, W, 2]", floats(), sizes,
       [](Operands& with) { dnn::grid_sample(with.client, image(with), with("grid", "NHW2")); }},
  };
}

std::vector<Builtin> experts() {
  static constexpr auto groups = [](Operands& with) {
    const DeviceTensor rows = with("rows", "TK", i32);
    return dnn::ExpertGroups{with("counts", "1", i32), rows, with("slots", "TK", i32).reshape({rows.element_count()})};
  };
  const std::vector<Extent> sizes{{"T", 4096}, {"K", 2}, {"D", 4096}};
  return {
      {"dnn.route",
       "The best 2 experts of each token, by logits[T, E]",
       floats(),
       {{"T", 4096}, {"E", 64}},
       [](Operands& with) { dnn::route(with.client, with("logits", "TE"), {.k = 2}); }},
      {"dnn.dispatch", "Each token of x[T, D] to the rows of its K experts", floats(), sizes,
       [](Operands& with) { dnn::dispatch(with.client, with("x", "TD"), groups(with)); }},
      {"dnn.combine", "Each token's K rows of x[T * K, D], summed by weights[T, K]", floats(), sizes,
       [](Operands& with) {
    const DeviceTensor x = with("x", "TKD");
    dnn::combine(with.client, x.reshape({x.shape()[0] * x.shape()[1], x.shape()[2]}), with("weights", "TK", f32),
                 groups(with));
  }},
  };
}

const RegisterOps registered_elementwise(elementwise);
const RegisterOps registered_images(images);
const RegisterOps registered_experts(experts);

}  // namespace
}  // namespace ruda::cli
