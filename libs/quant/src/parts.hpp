#pragma once

#include <ruda/quant/scheme.hpp>

#include "common/tensors.hpp"

// The shapes of a quantised tensor's parts, and their checks.
namespace ruda::quant {
using namespace common;
using ruda::name_of;
}  // namespace ruda::quant

#pragma GCC visibility push(hidden)
namespace ruda::quant {

constexpr bool is_whole_number(Code code) { return code == Code::i8 || code == Code::i4 || code == Code::i2; }

/// How many codes share a byte.
constexpr u32 pack_of(Code code) { return 8 / bits_of(code); }

DType stored_type(Code code);

/// The same scheme with an extent for every axis of `shape`, and the packed axis counted from the front.
Scheme checked_scheme(std::string_view op, const Shape& shape, const Scheme& scheme);

/// These take such a scheme.
Shape codes_shape(const Shape& shape, const Scheme& scheme);
Shape scales_shape(const Shape& shape, const Scheme& scheme);

/// `from_parts`, for any op.
DeviceTensor assemble(std::string_view op, const Shape& shape, Parts parts);

/// The parts of a tensor that is quantised, and on the client's device.
const Parts& require_quantised(const ComputeClient& client, std::string_view op, std::string_view name,
                               const DeviceTensor& x);

/// Refuses an output that overlaps any of the parts.
void require_apart_from(std::string_view op, const DeviceTensor& out, const Parts& parts);

/// Replaces the scales, and the zero points if there are any.
template <class Change>
void change_parameters(Parts& parts, const Change& change) {
  parts.scales = change(parts.scales);
  if (parts.zero_points) parts.zero_points = change(*parts.zero_points);
}

/// The same memory with elements of one byte.
inline DeviceTensor as_bytes(const DeviceTensor& codes) {
  return {codes.storage(), DType::u8, codes.shape(), codes.strides(), codes.offset()};
}

/// `shape` with `extents` in the place of one axis.
Shape with_extents(const Shape& shape, usize axis, const Shape& extents);

// The views. With a client they copy what they must, and with none they refuse that.

DeviceTensor sliced(const ComputeClient* client, const Shape& shape, Parts parts, usize axis, usize begin, usize end,
                    usize step);
DeviceTensor reshaped(const ComputeClient* client, const Shape& from, Parts parts, const Shape& to);

}  // namespace ruda::quant
#pragma GCC visibility pop
