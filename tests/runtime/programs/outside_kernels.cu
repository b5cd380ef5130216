// Kernels as another project would write them, which the tests have nvcc turn into PTX, cubins and fatbins.

struct Mixed {
  char tag;
  double scale;
  short shift;
};

__constant__ int table[5] = {2, 3, 5, 7, 11};

extern "C" __global__ void mixed(char small, Mixed by, const float* in, short last, double* out) {
  out[threadIdx.x] = in[threadIdx.x] * by.scale + by.shift + by.tag + small + last + table[threadIdx.x % 5];
}

extern "C" __global__ void __launch_bounds__(96) rotate(int* data) {
  __shared__ int tile[96];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[(threadIdx.x + 1) % blockDim.x];
}

extern "C" __global__ void stack(int* data) {
  int own[100] = {};
  for (int i = 0; i < data[1]; ++i) own[data[i]] += i;
  data[0] = own[data[0]];
}

__global__ void mangled(int* data) { data[0] = 42; }
