#pragma once

#include <ruda/dsl/function.hpp>
#include <ruda/runtime/client.hpp>

// Rows of a matrix by indices that come from data, for embeddings and mixtures of experts. `op` names a bad index.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::layers {

/// A new matrix whose row `i` is the sum over `j` of `weights[i, j] * table[indices[i, j] / repeats, :]`. With one
/// index to a row and no weights, it keeps every bit.
DeviceTensor sum_rows(const ComputeClient& client, std::string_view op, const DeviceTensor& table,
                      const DeviceTensor& indices, const std::optional<DeviceTensor>& weights = {}, usize repeats = 1);

/// A vector of indices as `i64`. Those that are not below `count` are reported as a `what`, and become 0.
DeviceTensor checked_indices(const ComputeClient& client, std::string_view op, std::string_view what,
                             const DeviceTensor& indices, usize count);

void require_indices(const ComputeClient& client, std::string_view op, std::string_view name,
                     const DeviceTensor& indices);

/// In a kernel: whether `index` is from 0 up to `count`. If it is not, the client's next wait throws.
Val<bool> check_index(std::string_view op, std::string_view what, const AnyVal& index, const Val<usize>& count);

/// The most neighbours, up to 16 bytes of them, into whose runs `length` elements divide.
constexpr u32 run_for(usize length, DType dtype) {
  auto run = static_cast<u32>(16 / size_of(dtype));
  while (length % run != 0) run /= 2;
  return run;
}

}  // namespace ruda::dnn::layers
#pragma GCC visibility pop
