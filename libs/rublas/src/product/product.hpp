#pragma once

#include <ruda/rublas/matmul.hpp>

#include "common/finish.hpp"
#include "common/launch_order.hpp"

// A product as every path sees it. matmul.cpp checks the user's call and brings it into this form.
#pragma GCC visibility push(hidden)
namespace ruda::blas {

/// No extent is zero, and each is below 2^30. If the output has a contiguous axis and rows are not grouped, it is the
/// last.
struct Product {
  std::string_view op;
  DeviceTensor a;                ///< `[batch, m, k]`.
  DeviceTensor b;                ///< `[batch, n, k]`, or with `counts`, `[groups, n, k]`.
  std::array<DType, 2> factors;  ///< What `a` and `b` are to be rounded to. They have one size.
  DType sum;
  Finish finish;
  std::optional<DeviceTensor> counts;  ///< The rows of each group. The batch is then 1.
  Tiling wanted;

  usize batch() const { return a.shape().begin()[0]; }
  usize m() const { return a.shape().begin()[1]; }
  usize n() const { return b.shape().begin()[1]; }
  usize k() const { return a.shape().begin()[2]; }
};

/// Chooses a path, or checks the one that is asked for, and runs it.
void multiply(const ComputeClient& client, Product product, Path path);

// Each path says why it cannot take a product, or gives an empty string, and runs one that it can.
std::string_view why_not_wgmma(const Product& product, const DeviceInfo& device);
void multiply_by_wgmma(const ComputeClient& client, Product product);
std::string_view why_not_mma_sync(const Product& product, const DeviceInfo& device);
void multiply_by_mma_sync(const ComputeClient& client, Product product);
std::string_view why_not_registers(const Product& product, const DeviceInfo& device);
void multiply_by_registers(const ComputeClient& client, Product product);
std::string_view why_not_few_rows(const Product& product, const DeviceInfo& device);
void multiply_by_few_rows(const ComputeClient& client, Product product);

/// Whether the last axis of a factor is its contiguous one, or the nearer to that.
bool is_k_contiguous(const DeviceTensor& factor);

/// Whether it can be moved 16 aligned bytes at a time along its last axis, as a tensor map needs.
bool is_aligned(const DeviceTensor& tensor);

/// Whether `align_factors` stays within the workspace that a product may take.
bool can_align_factors(const Product& product, bool needs_k_contiguous);

/// Copies each factor that needs it, so that it has its type of `factors`, and either it or its transpose `is_aligned`.
void align_factors(const ComputeClient& client, Product& product, bool needs_k_contiguous);

}  // namespace ruda::blas
#pragma GCC visibility pop
