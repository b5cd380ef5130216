#include "peers/cufft.hpp"

#include <cufftXt.h>

namespace bench::peers {
namespace {

void require(cufftResult status) {
  if (status != CUFFT_SUCCESS) throw std::runtime_error("cuFFT: error " + std::to_string(status));
}

}  // namespace

Fourier::Fourier(cufftType type, std::vector<long long> lengths, std::size_t batch) : type_(type) {
  require(cufftCreate(&plan_));
  require(cufftMakePlanMany64(plan_, static_cast<int>(lengths.size()), lengths.data(), nullptr, 1, 0, nullptr, 1, 0,
                              type, static_cast<long long>(batch), &workspace_bytes_));
  require(cufftSetStream(plan_, peer_stream()));
}

Fourier::~Fourier() { cufftDestroy(plan_); }

void Fourier::operator()(void* in, void* out) const {
  require(cufftXtExec(plan_, in, out, type_ == CUFFT_C2R || type_ == CUFFT_Z2D ? CUFFT_INVERSE : CUFFT_FORWARD));
}

}  // namespace bench::peers
