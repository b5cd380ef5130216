#include "harness/cuda.hpp"
#include "peers/sparse.hpp"

namespace bench::peers {
namespace {

constexpr int threads = 128;

unsigned blocks_for(std::size_t count) { return static_cast<unsigned>(count / threads + 1); }

__device__ std::size_t position() { return std::size_t{blockIdx.x} * threads + threadIdx.x; }

__device__ float exponential(std::uint64_t seed, std::size_t row, int place) {
  std::uint64_t bits = seed + (row << 32) + place;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15 + 1;
  return -logf((static_cast<float>(bits >> 41) + 0.5f) * 0x1p-23f);
}

// Sorted uniform numbers have exponential gaps, so nothing needs sorting.
__global__ void choose_kernel(Csr matrix, std::uint64_t seed) {
  const std::size_t row = position();
  if (row >= matrix.rows) return;
  const int first = matrix.offsets[row];
  const int length = matrix.offsets[row + 1] - first;
  const int spare = matrix.columns - length;
  double total = 0;
  for (int i = 0; i <= length; ++i) total += exponential(seed, row, i);
  const double scale = (spare + 1) / total;
  double sum = 0;
  for (int i = 0; i < length; ++i) {
    sum += exponential(seed, row, i);
    matrix.indices[first + i] = min(static_cast<int>(sum * scale), spare) + i;
  }
}

__device__ int row_of(const Csr& matrix, std::size_t entry) {
  int row = 0;
  for (int step = 1 << 29; step > 0; step /= 2) {
    if (row + step < matrix.rows && matrix.offsets[row + step] <= entry) row += step;
  }
  return row;
}

template <class T>
__global__ void spmm_kernel(Csr a, bool is_transposed, const T* b, int width, double* out) {
  const std::size_t entry = position() / width;
  if (entry >= a.entries) return;
  const std::size_t row = row_of(a, entry);
  const std::size_t column = a.indices[entry];
  const std::size_t lane = position() % width;
  atomicAdd(&out[(is_transposed ? column : row) * width + lane],
            double{a.values[entry]} * b[(is_transposed ? row : column) * width + lane]);
}

__global__ void sddmm_kernel(Csr pattern, const float* a, const float* b, int depth, double* out) {
  const std::size_t entry = position();
  if (entry >= pattern.entries) return;
  const std::size_t row = row_of(pattern, entry);
  const std::size_t column = pattern.indices[entry];
  double sum = 0;
  for (int k = 0; k < depth; ++k) sum += double{a[row * depth + k]} * b[column * depth + k];
  out[entry] = sum;
}

__global__ void dense_kernel(Csr a, double* out) {
  const std::size_t entry = position();
  if (entry < a.entries) out[std::size_t{1} * row_of(a, entry) * a.columns + a.indices[entry]] = a.values[entry];
}

template <class T>
void multiply(const Csr& a, bool is_transposed, const T* b, int width, double* out) {
  sync_device();
  require(cudaMemset(out, 0, sizeof(double) * (is_transposed ? a.columns : a.rows) * width));
  spmm_kernel<<<blocks_for(std::size_t{1} * a.entries * width), threads>>>(a, is_transposed, b, width, out);
  sync_device();
}

}  // namespace

void choose_columns(const Csr& matrix, std::uint64_t seed) {
  sync_device();
  choose_kernel<<<blocks_for(matrix.rows), threads>>>(matrix, seed * 0xd1342543de82ef95);
  sync_device();
}

void reference_spmm(const Csr& a, bool is_transposed, const float* b, int width, double* out) {
  multiply(a, is_transposed, b, width, out);
}

void reference_spmm(const Csr& a, bool is_transposed, const double* b, int width, double* out) {
  multiply(a, is_transposed, b, width, out);
}

void add_reference_spmv(const Csr& a, const float* x, double* out) {
  sync_device();
  spmm_kernel<<<blocks_for(a.entries), threads>>>(a, false, x, 1, out);
  sync_device();
}

void reference_dense(const Csr& a, double* out) {
  sync_device();
  require(cudaMemset(out, 0, sizeof(double) * a.rows * a.columns));
  dense_kernel<<<blocks_for(a.entries), threads>>>(a, out);
  sync_device();
}

void reference_sddmm(const Csr& pattern, const float* a, const float* b, int depth, double* out) {
  sync_device();
  sddmm_kernel<<<blocks_for(pattern.entries), threads>>>(pattern, a, b, depth, out);
  sync_device();
}

}  // namespace bench::peers
