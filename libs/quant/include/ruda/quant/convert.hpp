#pragma once

#include <ruda/quant/scheme.hpp>
#include <ruda/runtime/client.hpp>

// Between plain tensors of `f16`, `bf16`, `f32` or `f64`, with any strides, and quantised ones. Each call is queued on
// the client's stream, and throws `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::quant {

/// Gives each block the least scale at which none of its elements is cut off, and each element the nearest code. A
/// block with a NaN or an infinity, or whose scale is too large for its type, becomes all NaN.
DeviceTensor quantise(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme);

/// With given parameters, whose memory the result shares. An element beyond the codes' range gets the last code.
DeviceTensor quantise(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme,
                      const DeviceTensor& scales, const std::optional<DeviceTensor>& zero_points = {});

/// One kernel. The result's axes lie in memory in the order of those of the codes.
DeviceTensor dequantise(const ComputeClient& client, const DeviceTensor& x, DType dtype = DType::f32);

/// The same into `out`, which has the shape of `x` and overlaps none of its parts.
void dequantise_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out);

/// Dequantises in one kernel, waits, and gives the elements in row-major order.
template <HasDType T = f32>
std::vector<T> read(const ComputeClient& client, const DeviceTensor& x) {
  const DeviceTensor plain = client.empty_tensor(x.shape(), dtype_of<T>);
  dequantise_into(client, x, plain);
  return client.read<T>(plain);
}

}  // namespace ruda::quant
