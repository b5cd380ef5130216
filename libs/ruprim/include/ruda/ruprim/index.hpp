#pragma once

#include <ruda/runtime/client.hpp>

// Reading and writing a tensor at indices that another holds. Those are integers of any type, and negative ones count
// from the end. One out of range touches nothing outside the tensor, leaves its own result unspecified or unwritten,
// and makes the client's next wait throw `AssertionError`. Each call is queued on the client's stream, and throws
// `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::prim {

/// For axis 1 of three, `result[i, j, k] = x[i, index[i, j, k], k]`. `index` has the rank of `x`, and is no longer
/// along any other axis.
DeviceTensor gather(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index);

/// For axis 1 of three, `result[i, j..., k] = x[i, index[j...], k]`: the axes of `index` take the place of `axis`.
DeviceTensor index_select(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index);

/// `result[j..., k...] = x[index[j..., 0], index[j..., 1], ..., k...]`: along its last axis, `index` has one index for
/// each of the first axes of `x`.
DeviceTensor gather_nd(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& index);

struct ScatterOptions {
  /// Sorts the indices, so that every run gives the same bits. Of several values for one element, an assignment then
  /// keeps the last in row-major order, and else any one. A sum is otherwise made by atomic additions in any order.
  bool deterministic = false;
};

// Each of these writes, or adds to, the elements of `to` that the op above would read. `values` has the type of `to`,
// and broadcasts to the shape of that op's result. It and `index` may overlap `to`.

/// The inverse of `gather`.
void scatter(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
             const DeviceTensor& values, const ScatterOptions& options = {});
void scatter_add(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
                 const DeviceTensor& values, const ScatterOptions& options = {});

/// The inverse of `index_select`.
void index_assign(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
                  const DeviceTensor& values, const ScatterOptions& options = {});
void index_add(const ComputeClient& client, const DeviceTensor& to, int axis, const DeviceTensor& index,
               const DeviceTensor& values, const ScatterOptions& options = {});

/// The inverse of `gather_nd`.
void scatter_nd(const ComputeClient& client, const DeviceTensor& to, const DeviceTensor& index,
                const DeviceTensor& values, const ScatterOptions& options = {});
void scatter_nd_add(const ComputeClient& client, const DeviceTensor& to, const DeviceTensor& index,
                    const DeviceTensor& values, const ScatterOptions& options = {});

}  // namespace ruda::prim
