#pragma once

#include <ruda/quant/scheme.hpp>
#include <ruda/runtime/client.hpp>

// Quantised tensors from the elements of another. Nothing is quantised again, so every element keeps its exact value:
// where blocks are cut, the result has smaller ones, which repeat the scale. A tensor's own `permute` and `transpose`
// always work, and its `slice`, `select` and `reshape` do where they need no copy.
namespace ruda::quant {

/// As `x.slice` and `x.reshape`, but they copy those parts of which there is no such view.
DeviceTensor slice(const ComputeClient& client, const DeviceTensor& x, int axis, ruda::detail::WideInteger begin,
                   ruda::detail::WideInteger end, ruda::detail::WideInteger step = 1);
DeviceTensor reshape(const ComputeClient& client, const DeviceTensor& x, const Shape& shape);

/// As in ruPRIM, with the same checks of the indices.
DeviceTensor index_select(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index);
DeviceTensor gather(const ComputeClient& client, const DeviceTensor& x, int axis, const DeviceTensor& index);

}  // namespace ruda::quant
