#include <ruda/rudnn/cross_entropy.hpp>
#include <ruda/rudnn/norm.hpp>
#include <ruda/rudnn/softmax.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

DType statistics_of(const DeviceTensor& x) { return x.dtype() == DType::f64 ? DType::f64 : DType::f32; }

dnn::NormOptions affine(Operands& with, std::string_view axis) {
  return {.weight = with("weight", axis), .bias = with("bias", axis)};
}

void layer_norm_backward(Operands& with) {
  const DeviceTensor x = with("x", "MN");
  const dnn::NormState state{dnn::Norm::layer,
                             x,
                             with("mean", "M", statistics_of(x)),
                             with("inverse_deviation", "M", statistics_of(x)),
                             with("weight", "N"),
                             with("bias", "N")};
  dnn::norm_backward(with.client, with("gradient", "MN"), state);
}

std::vector<Builtin> norm_ops() {
  const std::vector floats{DType::bf16, DType::f16, DType::f32, DType::f64};
  const std::vector<Extent> rows{{"M", 16384}, {"N", 1024}};
  const std::vector<Extent> images{{"B", 32}, {"C", 256}, {"H", 32}, {"W", 32}};
  return {
      {"dnn.softmax", "The softmax of each row of x[M, N]", floats, rows,
       [](Operands& with) { dnn::softmax(with.client, with("x", "MN")); }},
      {"dnn.log_softmax", "The log-softmax of each row of x[M, N]", floats, rows,
       [](Operands& with) { dnn::log_softmax(with.client, with("x", "MN")); }},
      {"dnn.softmax_backward", "The gradient of a softmax's x[M, N]", floats, rows,
       [](Operands& with) { dnn::softmax_backward(with.client, with("gradient", "MN"), with("output", "MN")); }},
      {"dnn.log_softmax_backward", "The gradient of a log-softmax's x[M, N]", floats, rows,
       [](Operands& with) { dnn::log_softmax_backward(with.client, with("gradient", "MN"), with("output", "MN")); }},
      {"dnn.layer_norm", "The layer norm of each row of x[M, N]", floats, rows,
       [](Operands& with) { dnn::layer_norm(with.client, with("x", "MN"), affine(with, "N")); }},
      {"dnn.rms_norm", "The RMS norm of each row of x[M, N]", floats, rows,
       [](Operands& with) { dnn::rms_norm(with.client, with("x", "MN"), {.weight = with("weight", "N")}); }},
      {"dnn.norm_backward", "The gradients of a layer norm's x[M, N], weight and bias", floats, rows,
       layer_norm_backward},
      {"dnn.batch_norm", "The batch norm of x[B, C, H, W]", floats, images,
       [](Operands& with) { dnn::batch_norm(with.client, with("x", "BCHW"), affine(with, "C")); }},
      {"dnn.group_norm", "The group norm of x[B, C, H, W], in 32 groups", floats, images,
       [](Operands& with) { dnn::group_norm(with.client, with("x", "BCHW"), 32, affine(with, "C")); }},
      {"dnn.instance_norm", "The instance norm of x[B, C, H, W]", floats, images,
       [](Operands& with) { dnn::instance_norm(with.client, with("x", "BCHW"), affine(with, "C")); }},
      {"dnn.cross_entropy",
       "The mean cross-entropy of logits[M, N], and its gradient",
       floats,
       {{"M", 1024}, {"N", 50304}},
       [](Operands& with) {
    dnn::cross_entropy_with_gradient(with.client, with("logits", "MN"), with("labels", "M", DType::i64));
  }},
  };
}

const RegisterOps registered(norm_ops);

}  // namespace
}  // namespace ruda::cli
