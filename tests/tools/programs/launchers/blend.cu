#include "blend.h"

__global__ void blend(float a, const float* x, float* y, uint64_t count) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = fmaf(a, x[i], __fmul_rn(y[i], y[i]));
}

__global__ void describe(uint64_t length, RudaBuffer out) {
  uint32_t shared_bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  const uint64_t facts[] = {length, out.length, gridDim.z, blockDim.z, shared_bytes};
  for (int i = 0; i < 5; ++i) static_cast<uint64_t*>(out.data)[i] = facts[i];
}

int launch_blend(RudaLaunch launch, float a, ruda::DeviceSpan<const float> x, ruda::DeviceSpan<float> y) {
  if (x.length != y.length) return cudaErrorInvalidValue;
  blend<<<RUDA_CONFIGURATION(launch)>>>(a, x.data, y.data, y.length);
  return cudaGetLastError();
}

int launch_describe(RudaLaunch launch, RudaConstBuffer any, RudaBuffer out) {
  describe<<<RUDA_CONFIGURATION(launch)>>>(any.length, out);
  return cudaGetLastError();
}
