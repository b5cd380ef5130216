#pragma once

#include <cmath>
#include <random>

#include <ruda/quant/quant.hpp>
#include <ruda/ruprim/copy.hpp>

#include "support/matrices.hpp"

// Quantised tensors, decoded on the host from the definition of their format.
namespace ruda::test {

using quant::Code;
using quant::Scheme;
using quant::whole;

inline constexpr std::array all_codes{Code::i8, Code::i4, Code::i2, Code::e4m3, Code::e5m2, Code::e2m1};

inline bool is_integer(Code code) { return code == Code::i8 || code == Code::i4 || code == Code::i2; }

inline std::string text_of(const DeviceTensor& x) {
  const Scheme& scheme = quant::parts_of(x).scheme;
  return to_string(x) + " in blocks of " + to_string(scheme.block) + " with " + std::string(name_of(scheme.scale)) +
         (scheme.has_zero_points ? " and zero points" : "") + ", packed along " + std::to_string(scheme.packed_axis);
}

inline f32 value_of_code(Code code, u32 bits) {
  const u32 width = bits_of(code);
  bits &= (1U << width) - 1;
  if (is_integer(code)) return static_cast<f32>(bits) - (bits >> (width - 1) != 0 ? static_cast<f32>(1 << width) : 0);
  if (code == Code::e2m1)
    return (bits < 8 ? 1.0f : -1.0f) * std::array{0.f, .5f, 1.f, 1.5f, 2.f, 3.f, 4.f, 6.f}[bits % 8];
  const auto byte = static_cast<u8>(bits);
  return code == Code::e4m3 ? f32(e4m3::from_bits(byte)) : f32(e5m2::from_bits(byte));
}

/// One element's code, and its block's parameters.
struct Decoded {
  usize block;
  f32 code;
  f32 scale;
  f32 zero_point;

  f32 value() const { return (code - zero_point) * scale; }
};

/// In row-major order.
inline std::vector<Decoded> decode(const ComputeClient& client, const DeviceTensor& x) {
  const auto& [scheme, codes, scales, zero_points] = quant::parts_of(x);
  const std::vector bytes =
      client.read<u8>({codes.storage(), DType::u8, codes.shape(), codes.strides(), codes.offset()});
  const std::vector scale = values_of(client, prim::convert(client, scales, DType::f32));
  const std::vector zero = zero_points ? values_of(client, *zero_points) : std::vector<f64>(scale.size());
  const std::vector<usize> extents(x.shape().begin(), x.shape().end());
  const std::vector<usize> block_extents(scheme.block.begin(), scheme.block.end());
  const Strides byte_steps = codes.shape().contiguous_strides();
  const Strides block_steps = scales.shape().contiguous_strides();
  std::vector<Decoded> all;
  for (usize i = 0, count = x.element_count(); i < count; ++i) {
    usize byte = 0;
    usize shift = 0;
    usize block = 0;
    for (usize axis = extents.size(), rest = i; axis-- > 0; rest /= extents[axis]) {
      const usize index = rest % extents[axis];
      const usize bit = index * (static_cast<int>(axis) == scheme.packed_axis ? bits_of(scheme.code) : 8);
      byte += bit / 8 * byte_steps.begin()[axis];
      shift += bit % 8;
      block += index / block_extents[axis] * block_steps.begin()[axis];
    }
    all.push_back({block, value_of_code(scheme.code, bytes[byte] >> shift), f32(scale[block]), f32(zero[block])});
  }
  return all;
}

inline std::vector<f32> decoded_values(const ComputeClient& client, const DeviceTensor& x) {
  std::vector<f32> values;
  for (const Decoded& element : decode(client, x)) values.push_back(element.value());
  return values;
}

/// With every finite code, random bits in what is left of a last byte, scales of both signs, and any zero points.
inline DeviceTensor random_quantised(const ComputeClient& client, const Shape& shape, Scheme scheme,
                                     std::mt19937_64& random) {
  const auto rank = static_cast<int>(shape.rank());
  Shape packed;
  Shape blocks;
  for (int axis = 0; axis < rank; ++axis) {
    const usize pack = axis == (scheme.packed_axis + rank) % rank ? 8 / bits_of(scheme.code) : 1;
    const int in_block = axis - rank + static_cast<int>(scheme.block.rank());
    const usize block = scheme.block.empty() ? whole : (in_block < 0 ? 1 : scheme.block[in_block]);
    packed.push_back((shape[axis] + pack - 1) / pack);
    blocks.push_back(block == whole ? 1 : (shape[axis] + block - 1) / block);
  }
  std::vector<u8> bytes(packed.element_count());
  for (u8& byte : bytes) {
    byte = static_cast<u8>(random());
    if (!std::isfinite(value_of_code(scheme.code, byte))) byte = 0;
  }
  const DType stored = bits_of(scheme.code) < 8 ? DType::u8 : parse_dtype(name_of(scheme.code)).value();
  const auto scales = [&]<class T>(T) {
    std::vector<T> values(blocks.element_count());
    for (T& value : values) value = T((static_cast<f32>(random() % 2000) - 499.5f) / 2048);
    return client.upload(values, blocks);
  };
  const DType type = scheme.scale;
  quant::Parts parts{scheme,
                     {client.upload(bytes).raw(), stored, packed},
                     type == DType::f32   ? scales(f32{})
                     : type == DType::f16 ? scales(f16{})
                                          : (type == DType::bf16 ? scales(bf16{}) : scales(ue8m0{}))};
  std::vector<i8> zeros(blocks.element_count());
  for (i8& zero : zeros) zero = static_cast<i8>(random());
  if (scheme.has_zero_points) parts.zero_points = client.upload(zeros, blocks);
  return quant::from_parts(shape, parts);
}

}  // namespace ruda::test
