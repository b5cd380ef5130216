#include <ruda/rudnn/attention.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

std::vector<Builtin> attention_ops() {
  const std::vector floats{DType::bf16, DType::f16, DType::f32};
  const std::vector<Extent> sizes{{"B", 4}, {"H", 16}, {"L", 4096}, {"D", 128}};
  return {
      {"dnn.attention", "Attention of q, k and v[B, H, L, D]", floats, sizes,
       [](Operands& with) { dnn::attention(with.client, with("q", "BHLD"), with("k", "BHLD"), with("v", "BHLD")); }},
      {"dnn.attention_backward", "The gradients of q, k and v[B, H, L, D]", floats, sizes,
       [](Operands& with) {
    dnn::attention_backward(with.client, with("gradient", "BHLD"), with("q", "BHLD"), with("k", "BHLD"),
                            with("v", "BHLD"), {with("output", "BHLD"), with("log_sums", "BHL", DType::f32)});
  }},
  };
}

const RegisterOps registered(attention_ops);

}  // namespace
}  // namespace ruda::cli
