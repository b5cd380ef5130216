#include <cmath>

#include "harness/elements.cuh"
#include "peers/attention.hpp"

namespace bench::peers {
namespace {

constexpr int threads = 128;

struct Matrix {
  Element type;
  const void* values;
  std::size_t row_stride;
  std::size_t column_stride;

  Matrix transposed() const { return {type, values, column_stride, row_stride}; }
  __device__ double operator()(int row, int column) const {
    return load(type, values, row * row_stride + column * column_stride);
  }
};

__global__ void multiply(Matrix a, Matrix b, double* out, int columns, int depth, double scale) {
  for (int column = threadIdx.x; column < columns; column += threads) {
    double sum = 0;
    for (int k = 0; k < depth; ++k) sum += a(blockIdx.x, k) * b(k, column);
    out[std::size_t{blockIdx.x} * columns + column] = sum * scale;
  }
}

/// Turns scores into weights, and the weights' gradients into those of the scores. The scores are small.
__global__ void softmax(double* scores, double* gradients, int length, bool causal) {
  const int row = blockIdx.x * threads + threadIdx.x;
  if (row >= length) return;
  double* weight = scores + static_cast<std::size_t>(row) * length;
  double* gradient = gradients + static_cast<std::size_t>(row) * length;
  double total = 0;
  double mean = 0;
  for (int i = 0; i < length; ++i) {
    weight[i] = causal && i > row ? 0 : exp(weight[i]);
    total += weight[i];
    mean += weight[i] * gradient[i];
  }
  for (int i = 0; i < length; ++i) {
    weight[i] /= total;
    gradient[i] = weight[i] * (gradient[i] - mean / total);
  }
}

}  // namespace

void attention_reference(const std::array<const void*, 4>& given, const std::array<double*, 4>& results, int length,
                         int size, bool causal) {
  const auto dense = [](Element type, const void* values, int columns) {
    return Matrix{type, values, static_cast<std::size_t>(columns), 1};
  };
  const auto input = [&](int i) { return dense(Element::bf16, given[i], size); };
  const std::size_t square = static_cast<std::size_t>(length) * length;
  double* scratch = nullptr;
  require(cudaMalloc(&scratch, 2 * square * sizeof(double)));
  const Matrix weights = dense(Element::f64, scratch, length);
  const Matrix slopes = dense(Element::f64, scratch + square, length);
  const double scale = 1 / std::sqrt(size);
  multiply<<<length, threads>>>(input(0), input(1).transposed(), scratch, length, size, scale);
  multiply<<<length, threads>>>(input(3), input(2).transposed(), scratch + square, length, size, 1);
  softmax<<<(length + threads - 1) / threads, threads>>>(scratch, scratch + square, length, causal);
  multiply<<<length, threads>>>(weights, input(2), results[0], size, length, 1);
  multiply<<<length, threads>>>(slopes, input(1), results[1], size, length, scale);
  multiply<<<length, threads>>>(slopes.transposed(), input(0), results[2], size, length, scale);
  multiply<<<length, threads>>>(weights.transposed(), input(3), results[3], size, length, 1);
  sync_device();
  require(cudaFree(scratch));
}

}  // namespace bench::peers
