#pragma once

#include <ruda/ruprim/value.hpp>

// Copies, conversions and new tensors, for every `DType` and any strides. Each call is queued on the client's stream,
// and throws `ArgumentError`, with nothing written, if shapes, types or devices do not match.
namespace ruda::prim {

/// Broadcasts `from` to the shape of `to`, and converts as `cast` does. They may overlap in any way. Between tensors of
/// one type it keeps every bit.
void copy(const ComputeClient& client, const DeviceTensor& from, const DeviceTensor& to);

/// `x` itself if it is row-major with no gaps, and else such a copy.
DeviceTensor contiguous(const ComputeClient& client, const DeviceTensor& x);

/// A row-major copy with elements of `dtype`. It is a new tensor even if `x` has that type.
DeviceTensor convert(const ComputeClient& client, const DeviceTensor& x, DType dtype);

void fill(const ComputeClient& client, const ItemTensor& to, const Value& value);

/// A new row-major tensor, filled.
DeviceTensor full(const ComputeClient& client, const Shape& shape, const Value& value, DType dtype);

/// 0, 1, ..., `count - 1`. An integer `dtype` must hold them all.
DeviceTensor arange(const ComputeClient& client, const Value& count, DType dtype = DType::i64);

/// `begin + i * step` for as long as that is short of `end`, computed in `f64` unless all three are integers.
DeviceTensor arange(const ComputeClient& client, const Value& begin, const Value& end, const Value& step, DType dtype);

}  // namespace ruda::prim
