#pragma once

#include <bitset>
#include <functional>

#include <ruda/runtime/client.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

using AxisSet = std::bitset<ir::max_rank>;

Shape with_extent(const Shape& shape, usize axis, usize extent);

/// A batch of tensors, cut into parts that keep all of `whole_axes`. A part has at most `room` elements of `shape`, or
/// else one item of the batch, and lies as closely in `model` as it can.
class Parts {
 public:
  Parts(const DeviceTensor& model, AxisSet whole_axes, const Shape& shape, usize room);

  usize count() const;
  DeviceTensor part_of(DeviceTensor tensor, usize part) const;

  /// A new tensor for the first part, with its axes in the model's order.
  DeviceTensor make_scratch(const ComputeClient& client, DType dtype) const;

 private:
  Shape shape_;
  std::vector<usize> inner_first_;
  std::vector<usize> extents_;  ///< Of the first part.
};

/// Calls `body(in, out, scratch)` on parts of a batch, which keep all of `whole_axes`, and are so small that `scratch`
/// is bounded. That holds `dtype`, has the part's share of `shape`, and has its axes in memory in the order of `out`'s.
void in_parts_with_scratch(
    const ComputeClient& client, const DeviceTensor& in, const DeviceTensor& out, AxisSet whole_axes,
    const Shape& shape, DType dtype,
    const std::function<void(const DeviceTensor&, const DeviceTensor&, const DeviceTensor&)>& body);

}  // namespace ruda::fft
#pragma GCC visibility pop
