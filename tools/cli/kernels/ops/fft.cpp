#include <ruda/rufft/transform.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

/// Complex numbers whose parts have the chosen type.
DeviceTensor complex_matrix(Operands& with) {
  const DType real = with("x", "1").dtype();
  return with("x", "MN", real == DType::f32 ? DType::complex64 : DType::complex128);
}

std::vector<Builtin> fft_ops() {
  const std::vector reals{DType::f32, DType::f64};
  const std::vector<Extent> matrix{{"M", 1024}, {"N", 1024}};
  return {
      {"fft.fft", "The transform of each row of a complex x[M, N]", reals, matrix,
       [](Operands& with) { fft::fft(with.client, complex_matrix(with)); }},
      {"fft.rfft", "Half the spectrum of each row of a real x[M, N]", reals, matrix,
       [](Operands& with) { fft::rfft(with.client, with("x", "MN")); }},
      {"fft.irfft",
       "The real rows whose half spectra are x[M, N]",
       reals,
       {{"M", 1024}, {"N", 513}},
       [](Operands& with) { fft::irfft(with.client, complex_matrix(with)); }},
  };
}

const RegisterOps registered(fft_ops);

}  // namespace
}  // namespace ruda::cli
