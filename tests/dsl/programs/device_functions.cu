// Device functions as another project would write them.

#include <cuda_fp16.h>

#include <cassert>

__constant__ int primes[5] = {2, 3, 5, 7, 11};

__device__ __noinline__ int triangle(int n) { return n <= 0 ? 0 : n + triangle(n - 1); }

// Its name is that of an instruction which it uses.
extern "C" __device__ int add(signed char small, bool doubles, unsigned short index) {
  assert(index < 5);
  return (doubles ? 2 : 1) * (small + primes[index]) + triangle(index);
}

extern "C" __device__ double sine(double x) { return sin(x); }

extern "C" __device__ float4 turn(float2 by, __half scale) {
  return make_float4(by.y, by.x, __half2float(scale), -by.x);
}

extern "C" __device__ bool is_odd(long long x) { return x % 2 != 0; }

extern "C" __device__ void count(unsigned* counter) { atomicAdd(counter, 1); }

extern __device__ int elsewhere();
extern "C" __device__ int incomplete() { return elsewhere(); }

extern __shared__ int dynamic[];
extern "C" __device__ int greedy() { return dynamic[0]; }

extern "C" __global__ void unrelated(int* data) { data[0] = primes[data[1]]; }
