#pragma once

#include <ruda/ruprim/axes.hpp>
#include <ruda/ruprim/value.hpp>

// New row-major tensors from the elements of others, with NumPy's meanings. Each call is queued on the client's stream,
// and throws `ArgumentError` if shapes, types or devices do not match.
namespace ruda::prim {

/// Joins tensors of one type, whose shapes differ only along `axis`.
DeviceTensor concatenate(const ComputeClient& client, const std::vector<DeviceTensor>& parts, int axis = 0);

/// How many elements to add at each end of an axis.
struct Padding {
  i64 before = 0;
  i64 after = 0;
};

/// What comes before `1 2 3`. Each pattern goes on for any length.
enum class PadMode : u8 {
  constant,   ///< The value.
  edge,       ///< `1 1`
  reflect,    ///< `3 2`
  symmetric,  ///< `2 1`
  wrap,       ///< `2 3`
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  Value value = 0;
};

/// `padding` has one entry for each axis, from the first to the last.
DeviceTensor pad(const ComputeClient& client, const DeviceTensor& x, const std::vector<Padding>& padding,
                 const PadOptions& options = {});

/// Reverses the order along some axes. `DeviceTensor::flip` does so with no copy.
DeviceTensor flip(const ComputeClient& client, const DeviceTensor& x, const Axes& axes = {});

/// Each element `count` times along an axis: `1 1 2 2`.
DeviceTensor repeat(const ComputeClient& client, const DeviceTensor& x, i64 count, int axis);

/// The whole tensor `counts[i]` times along each axis: `1 2 1 2`. The shorter of the two shapes starts with ones.
DeviceTensor tile(const ComputeClient& client, const DeviceTensor& x, const Shape& counts);

}  // namespace ruda::prim
