/* Runs the kernels of exported.cpp from their exported headers, with no ruda. It is both C and C++. */
#include <stdlib.h>

#include "affine.h"
#include "gemm.h"
#include "reverse_rows.h"

#define REQUIRE(condition)                               \
  do {                                                   \
    if (!(condition)) {                                  \
      printf("line %d: not %s\n", __LINE__, #condition); \
      return 1;                                          \
    }                                                    \
  } while (0)

static void* shared_with_gpu(size_t bytes) {
  void* memory = 0;
  return cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP) == CUDA_SUCCESS ? memory : 0;
}

static int run_affine(void) {
  RudaKernel kernel;
  REQUIRE(affine_load(&kernel) == CUDA_SUCCESS);
  const RudaLaunch one = {{1, 1, 1}, {1, 1, 1}, 0, 0};
  const float shift[2] = {10, 3};
  float* x = (float*)shared_with_gpu(64 * sizeof(float));
  /* From aligned and disjoint, to neither. */
  const int starts[][2] = {{0, 32}, {1, 32}, {0, 35}, {0, 4}};
  for (int round = 0; round < 4; ++round) {
    float wanted[64];
    for (int i = 0; i < 64; ++i) wanted[i] = x[i] = (float)i;
    const int from = starts[round][0], to = starts[round][1];
    for (int i = 0; i < 12; ++i) wanted[to + i] = wanted[from + i] * -2 + 7;
    REQUIRE(affine_launch(&kernel, one, x + from, 12, 2, 5, shift, 3, x + to, 12) == CUDA_SUCCESS);
    REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS && kernel.failure->error == 0);
    for (int i = 0; i < 64; ++i) REQUIRE(x[i] == wanted[i]);
  }

  for (int round = 0; round < 2; ++round) {
    x[40] = -1;
    REQUIRE(affine_launch(&kernel, one, x, 12, 1, 0, shift, 3, x + 32, 8) == CUDA_SUCCESS);
    REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS && kernel.failure->error != 0 && x[40] == -1);
    char text[200];
    ruda_describe_failure(&kernel, text, sizeof text);
    REQUIRE(strstr(text, "exported.cpp:") && strstr(text, "write to y at index 8, but its length is 8"));
    REQUIRE(ruda_clear_failure(&kernel) == CUDA_SUCCESS && kernel.failure->error == 0);
  }
  REQUIRE(affine_launch(&kernel, one, (float*)((char*)x + 2), 4, 1, 0, shift, 1, x, 4) == CUDA_ERROR_INVALID_VALUE);
  ruda_unload(&kernel);
  return 0;
}

static int run_reverse_rows(void) {
  RudaKernel kernel;
  REQUIRE(reverse_rows_load(&kernel) == CUDA_SUCCESS);
  int32_t* from = (int32_t*)shared_with_gpu(600 * sizeof(int32_t));
  int32_t* to = from + 300;
  for (int i = 0; i < 300; ++i) from[i] = i;
  const uint64_t shape[2] = {3, 100};
  const int64_t by_rows[2] = {100, 1}, upwards_by_columns[2] = {-1, 3};
  RudaLaunch launch = {{3, 1, 1}, {64, 1, 1}, 0, 0};
  REQUIRE(reverse_rows_launch(&kernel, launch, from, shape, by_rows, to, shape, by_rows) == CUDA_SUCCESS);
  REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS);
  for (int i = 0; i < 300; ++i) REQUIRE(to[i] == i / 100 * 100 + 99 - i % 100);
  REQUIRE(reverse_rows_launch(&kernel, launch, from + 2, shape, upwards_by_columns, to, shape, by_rows) ==
          CUDA_SUCCESS);
  REQUIRE(cuCtxSynchronize() == CUDA_SUCCESS && kernel.failure->error == 0);
  for (int i = 0; i < 300; ++i) REQUIRE(to[i] == 2 - i / 100 + 3 * (99 - i % 100));
  launch.block[0] = 32;
  REQUIRE(reverse_rows_launch(&kernel, launch, from, shape, by_rows, to, shape, by_rows) == CUDA_ERROR_INVALID_VALUE);
  ruda_unload(&kernel);
  return 0;
}

static uint16_t to_bf16(int value) {
  const float wide = (float)value;
  uint32_t bits = 0;
  memcpy(&bits, &wide, sizeof bits);
  return (uint16_t)(bits >> 16);
}

static int run_gemm(void) {
  enum { side = 136 };
  RudaKernel kernel;
  const CUresult loaded = gemm_load(&kernel);
  if (loaded == CUDA_ERROR_NO_BINARY_FOR_GPU) return puts("the product needs Hopper") < 0;
  REQUIRE(loaded == CUDA_SUCCESS);
  static uint16_t host[2][side * side];
  for (int i = 0; i < side * side; ++i) host[0][i] = to_bf16(i % 7 % 3 - 1);
  CUdeviceptr memory = 0;
  REQUIRE(cuMemAlloc(&memory, sizeof host) == CUDA_SUCCESS && cuMemcpyHtoD(memory, host, sizeof host) == CUDA_SUCCESS);
  uint16_t* a = (uint16_t*)(uintptr_t)memory;
  const uint64_t shape[2] = {side, side};
  const int64_t strides[2] = {side, 1}, turned[2] = {1, side};
  const RudaLaunch launch = {{2, 1, 1}, {384, 1, 1}, 0, 0};
  uint16_t* c = a + side * side;
  REQUIRE(gemm_launch(&kernel, launch, a, shape, turned, a, shape, strides, c, shape, strides) != CUDA_SUCCESS);
  REQUIRE(gemm_launch(&kernel, launch, a, shape, strides, a, shape, strides, c, shape, strides) == CUDA_SUCCESS);
  REQUIRE(cuMemcpyDtoH(host, memory, sizeof host) == CUDA_SUCCESS && kernel.failure->error == 0);
  for (int i = 0; i < side * side; ++i) {
    int sum = 0;
    for (int k = 0; k < side; ++k) sum += ((i / side * side + k) % 7 % 3 - 1) * ((i % side * side + k) % 7 % 3 - 1);
    REQUIRE(host[1][i] == to_bf16(sum));
  }
  ruda_unload(&kernel);
  return 0;
}

int main(void) {
  CUcontext context = 0;
  REQUIRE(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
  REQUIRE(cuCtxSetCurrent(context) == CUDA_SUCCESS);
  return run_affine() || run_reverse_rows() || run_gemm();
}
