#include "peers/curand.hpp"

#include <memory>

#include <curand.h>
#include <curand_philox4x32_x.h>

namespace bench::peers {
namespace {

void require(curandStatus_t status) {
  if (status != CURAND_STATUS_SUCCESS) throw std::runtime_error("cuRAND: status " + std::to_string(status));
}

__global__ void reference_kernel(bool is_normal, std::uint64_t seed, double* out, std::size_t count) {
  const std::size_t block = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (4 * block >= count) return;
  const uint4 bits = curand_Philox4x32_10(make_uint4(block, block >> 32, 0, 0), make_uint2(seed, seed >> 32));
  const auto store = [&](std::size_t at, unsigned first, unsigned second) {
    const double radius = sqrt(-2 * log(double{fmaf(first, 0x1p-32F, 0x1p-33F)}));
    out[at] = is_normal ? radius * cospi(second * 0x1p-31) : (first >> 8) * 0x1p-24;
    out[at + 1] = is_normal ? radius * sinpi(second * 0x1p-31) : (second >> 8) * 0x1p-24;
  };
  store(4 * block, bits.x, bits.y);
  store(4 * block + 2, bits.z, bits.w);
}

}  // namespace

std::function<void(float*, std::size_t)> philox_generator(bool is_normal, std::uint64_t seed) {
  curandGenerator_t created = nullptr;
  require(curandCreateGenerator(&created, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  const std::shared_ptr<curandGenerator_st> generator(created, curandDestroyGenerator);
  require(curandSetStream(created, peer_stream()));
  require(curandSetPseudoRandomGeneratorSeed(created, seed));
  require(curandSetGeneratorOrdering(created, CURAND_ORDERING_PSEUDO_BEST));
  return [=](float* out, std::size_t count) {
    require(is_normal ? curandGenerateNormal(generator.get(), out, count, 0, 1)
                      : curandGenerateUniform(generator.get(), out, count));
  };
}

void philox_reference(bool is_normal, std::uint64_t seed, double* out, std::size_t count) {
  reference_kernel<<<(count + 1023) / 1024, 256, 0, peer_stream()>>>(is_normal, seed, out, count);
  sync_device();
}

}  // namespace bench::peers
