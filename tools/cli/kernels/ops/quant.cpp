#include <ruda/quant/quant.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

/// `[N, K]`, in blocks of 128 along K.
DeviceTensor weights(Operands& with, quant::Code code) {
  const Shape shape = with("w", "NK", DType::u8).shape();
  const DeviceTensor codes = with.client.empty_tensor({shape[0], (shape[1] * bits_of(code) + 7) / 8},
                                                      code == quant::Code::i8 ? DType::i8 : DType::u8);
  const DeviceTensor scales = with.client.empty_tensor({shape[0], (shape[1] + 127) / 128}, DType::bf16);
  return quant::from_parts(shape, {{code, {128}, DType::bf16}, codes, scales});
}

std::vector<Builtin> quant_ops() {
  using enum DType;
  const std::vector numbers{bf16, f16, f32};
  const std::vector<Extent> matrix{{"N", 8192}, {"K", 8192}};
  const std::vector<Extent> product{{"M", 1}, {"N", 8192}, {"K", 8192}};
  return {
      {"quant.quantise", "x[N, K] as 4-bit integers in blocks of 128", numbers, matrix,
       [](Operands& with) { quant::quantise(with.client, with("x", "NK"), {quant::Code::i4, {128}, bf16}); }},
      {"quant.dequantise", "The elements of w[N, K], from 4-bit integers", numbers, matrix,
       [](Operands& with) { quant::dequantise_into(with.client, weights(with, quant::Code::i4), with("out", "NK")); }},
      {"quant.matmul_i4", "a[M, K] * transpose(w[N, K]) with 4-bit weights", numbers, product,
       [](Operands& with) { quant::matmul(with.client, with("a", "MK"), weights(with, quant::Code::i4).transpose()); }},
      {"quant.matmul_i8", "a[M, K] * transpose(w[N, K]) with 8-bit weights", numbers, product,
       [](Operands& with) { quant::matmul(with.client, with("a", "MK"), weights(with, quant::Code::i8).transpose()); }},
  };
}

const RegisterOps registered(quant_ops);

}  // namespace
}  // namespace ruda::cli
