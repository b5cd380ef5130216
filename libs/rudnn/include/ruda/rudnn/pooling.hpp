#pragma once

#include <optional>

#include <ruda/runtime/client.hpp>

// Pooling with PyTorch's meanings. `x` is `[batch, channels, spatial...]` of floats, with one to three spatial axes and
// any strides. A new result has the layout of the tensor that it is made from, and a given one is apart from the
// inputs. Every run gives the same bits.
namespace ruda::dnn {

/// Each shape has one number for every spatial axis, or one for all.
struct PoolOptions {
  Shape window{};
  Shape stride{};    ///< By default the window.
  Shape padding{};   ///< At both ends, and at most half the window.
  Shape dilation{};  ///< Only for maxima.

  /// Adds a last window that runs past the padding, if it starts within the input. It is PyTorch's `ceil_mode`.
  bool rounds_up = false;

  /// An average counts padding as zeros. Else it leaves it out.
  bool counts_padding = true;

  /// In place of all the above, adaptive pooling: windows that spread this many outputs evenly over the input.
  Shape output_size{};
};

Shape pool_shape(const Shape& x, const PoolOptions& options);

DeviceTensor average_pool(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options);
void average_pool_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                       const PoolOptions& options);

/// The gradient of an `x` of that shape.
DeviceTensor average_pool_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const Shape& x,
                                   const PoolOptions& options);
void average_pool_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                const DeviceTensor& gradient, const PoolOptions& options);

/// NaN wins, and else the first of equal elements.
DeviceTensor max_pool(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options);

struct MaxPoolResult {
  DeviceTensor output;

  /// As `i32`, where each maximum is among the spatial axes in row-major order, or -1 if its window is all padding.
  DeviceTensor indices;
};

MaxPoolResult max_pool_with_indices(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options);
void max_pool_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                   const std::optional<DeviceTensor>& indices, const PoolOptions& options);

/// An index is only compared, never followed, so one outside its window passes no gradient on.
DeviceTensor max_pool_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& indices, const Shape& x, const PoolOptions& options);
void max_pool_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                            const DeviceTensor& indices, const DeviceTensor& gradient, const PoolOptions& options);

}  // namespace ruda::dnn
