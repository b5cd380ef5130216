#pragma once

#include <optional>

#include <ruda/runtime/device_tensor.hpp>

// A quantised `DeviceTensor` holds a short code for each element, and a scale and perhaps a zero point for each block
// of elements. An element is `(code - zero_point) * scale`, computed in `f32`.
namespace ruda::quant {

/// Integers in two's complement, and the floats of the same names.
enum class Code : u8 { i8, i4, i2, e4m3, e5m2, e2m1 };

constexpr u32 bits_of(Code code) { return code == Code::i2 ? 2 : (code == Code::i4 || code == Code::e2m1 ? 4 : 8); }

std::string_view name_of(Code code);

/// The extent of a block that spans its axis, however long that is.
inline constexpr usize whole = ~usize{0} / 2;

struct Scheme {
  Code code = Code::i8;

  /// A block's extents along the last axes. Along the others it has one element, so `{whole}` is a row. With no
  /// extents at all it is the whole tensor. The last block along an axis may be partial.
  Shape block{};

  /// `f32`, `f16`, `bf16` or `ue8m0`.
  DType scale = DType::f32;

  /// Only for integers.
  bool has_zero_points = false;

  /// Neighbours along this axis share a byte, the first in its lowest bits. The last byte may be partial.
  int packed_axis = -1;

  friend bool operator==(const Scheme&, const Scheme&) = default;
};

/// The plain tensors that a quantised one consists of. They have its rank, and any strides.
struct Parts {
  Scheme scheme;

  /// Codes of 8 bits have their own dtype. Shorter ones are `u8`, with fewer elements along the packed axis.
  DeviceTensor codes;

  /// One for each block. The zero points are `i8`.
  DeviceTensor scales;
  std::optional<DeviceTensor> zero_points{};
};

/// A quantised tensor that shares the parts' memory. Throws `ArgumentError` if they do not suit the shape or the
/// scheme.
DeviceTensor from_parts(const Shape& shape, Parts parts);

/// They last as long as `x` does. Their scheme has an extent for every axis, and counts the packed axis from the front.
/// Throws `ArgumentError` if `x` is not quantised.
const Parts& parts_of(const DeviceTensor& x);

}  // namespace ruda::quant
