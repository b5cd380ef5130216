#include <algorithm>
#include <bit>
#include <numeric>

#include <ruda/quant/convert.hpp>
#include <ruda/ruprim/copy.hpp>

#include "common/argument_list.hpp"
#include "conversion.hpp"

namespace ruda::quant {
namespace {

/// A plain tensor and a scheme, with the axes in the order in which the tensor lies in memory.
struct Ordered {
  Ordered(const DeviceTensor& tensor, const Scheme& scheme)
      : axes(order_of(tensor)),
        plain(tensor.permute(axes)),
        conversion{scheme.code,
                   scheme.scale,
                   tensor.dtype(),
                   scheme.has_zero_points,
                   static_cast<usize>(std::ranges::find(axes, scheme.packed_axis) - axes.begin()),
                   {}} {
    for (const int axis : axes)
      conversion.block.push_back(scheme.block[axis] >= tensor.shape()[axis] ? 0 : scheme.block[axis]);
  }

  static std::vector<int> order_of(const DeviceTensor& tensor) {
    std::vector<int> order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater{}, [&](int axis) {
      return std::pair{tensor.shape()[axis] == 1 ? whole : static_cast<usize>(std::abs(tensor.strides()[axis])), -axis};
    });
    return order;
  }

  std::vector<int> axes;
  DeviceTensor plain;
  Conversion conversion;
};

enum class Direction : u8 { encode, decode };

void convert(const ComputeClient& client, Direction direction, const DeviceTensor& plain, const Parts& parts) {
  static library::Kernels<std::pair<Direction, Conversion>> kernels;
  if (plain.element_count() == 0) return;
  const Ordered ordered(plain, parts.scheme);
  const bool encodes = direction == Direction::encode;
  const Program& program = kernels.get({direction, ordered.conversion}, [&] {
    return trace_program(encodes ? "quant.encode" : "quant.decode", {}, [&](Parameters& parameters) {
      (encodes ? trace_encode : trace_decode)(parameters, ordered.conversion);
    });
  });
  ArgumentList arguments;
  arguments.add(ordered.plain, as_bytes(parts.codes).permute(ordered.axes), parts.scales.permute(ordered.axes));
  if (parts.zero_points) arguments.add(parts.zero_points->permute(ordered.axes));
  const usize length = plain.shape()[parts.scheme.packed_axis];
  library::launch(client, program, Grid::cover(plain.element_count() / length * divide_up(length, run_length)),
                  arguments);
}

/// Fills `ranges`, which has each block's `high` and then each block's `low`.
void find_ranges(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme,
                 const std::array<DeviceTensor, 2>& ranges) {
  static library::Kernels<std::pair<u32, Conversion>> kernels;
  constexpr usize runs_for_a_unit = 16;
  if (x.element_count() == 0) return;
  const Ordered ordered(x, scheme);
  usize size = 1;
  for (usize axis = 0; axis < x.rank(); ++axis) size *= std::min(scheme.block[axis], x.shape()[axis]);
  const usize runs = divide_up(size, ordered.conversion.range_run());
  const auto lanes = static_cast<u32>(std::clamp<usize>(std::bit_floor(runs) / 4, 1, 32));
  const usize shares = divide_up(runs, lanes * runs_for_a_unit);
  const Program& program = kernels.get({lanes, ordered.conversion}, [&] {
    return trace_program("quant.ranges", {},
                         [&](Parameters& parameters) { trace_ranges(parameters, ordered.conversion, lanes); });
  });
  const Shape blocks = scales_shape(x.shape(), scheme);
  const auto by_block = [&](const DeviceTensor& range) { return range.reshape(blocks).permute(ordered.axes); };
  library::launch(client, program, Grid::cover(blocks.element_count() * shares * lanes),
                  ArgumentList().add(ordered.plain, by_block(ranges[0]), by_block(ranges[1]), shares));
}

void choose_parameters(const ComputeClient& client, const DeviceTensor& x, const Parts& parts) {
  static library::Kernels<std::tuple<Code, DType, bool>> kernels;
  const Scheme& scheme = parts.scheme;
  const usize count = parts.scales.element_count();
  if (count == 0) return;
  const DeviceTensor both(client.zeros<u32>(2 * count), {2, count});
  const std::array ranges{both.select(0, 0), both.select(0, 1)};
  find_ranges(client, x, scheme, ranges);
  const Program& program = kernels.get({scheme.code, scheme.scale, scheme.has_zero_points}, [&] {
    return trace_program("quant.scales", {}, [&](Parameters& parameters) {
      trace_scales(parameters, scheme.code, scheme.scale, scheme.has_zero_points);
    });
  });
  ArgumentList arguments;
  arguments.add(ranges[0], ranges[1], parts.scales.reshape({count}));
  if (parts.zero_points) arguments.add(parts.zero_points->reshape({count}));
  library::launch(client, program, Grid::cover(count), arguments);
}

/// The packed axis is the innermost in memory, which is what a product along it needs.
DeviceTensor empty_codes(const ComputeClient& client, const Shape& shape, const Scheme& scheme) {
  const Shape packed = codes_shape(shape, scheme);
  Shape stored = with_extents(packed, scheme.packed_axis, {});
  stored.push_back(packed[scheme.packed_axis]);
  std::vector<int> back(shape.rank() - 1);
  std::iota(back.begin(), back.end(), 0);
  back.insert(back.begin() + scheme.packed_axis, -1);
  return client.empty_tensor(stored, stored_type(scheme.code)).permute(back);
}

/// Parts whose elements are their codes.
Parts unscaled(const ComputeClient& client, const DeviceTensor& codes, Code code, int packed_axis) {
  const Scheme scheme = checked_scheme("pack", codes.shape(), {.code = code, .packed_axis = packed_axis});
  return {scheme, codes, prim::full(client, scales_shape(codes.shape(), scheme), 1, DType::f32)};
}

}  // namespace

DeviceTensor quantise(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme) {
  require_float_tensor(client, "quantise", "x", x);
  const Scheme full = checked_scheme("quantise", x.shape(), scheme);
  const Shape blocks = scales_shape(x.shape(), full);
  Parts parts{full, empty_codes(client, x.shape(), full), client.empty_tensor(blocks, full.scale)};
  if (full.has_zero_points) parts.zero_points = client.empty_tensor(blocks, DType::i8);
  choose_parameters(client, x, parts);
  convert(client, Direction::encode, x, parts);
  return assemble("quantise", x.shape(), std::move(parts));
}

DeviceTensor quantise(const ComputeClient& client, const DeviceTensor& x, const Scheme& scheme,
                      const DeviceTensor& scales, const std::optional<DeviceTensor>& zero_points) {
  require_float_tensor(client, "quantise", "x", x);
  const Scheme full = checked_scheme("quantise", x.shape(), scheme);
  DeviceTensor result =
      assemble("quantise", x.shape(), {full, empty_codes(client, x.shape(), full), scales, zero_points});
  convert(client, Direction::encode, x, parts_of(result));
  return result;
}

DeviceTensor dequantise(const ComputeClient& client, const DeviceTensor& x, DType dtype) {
  const Parts& parts = require_quantised(client, "dequantise", "x", x);
  DeviceTensor out = empty_in_order_of(client, parts.codes, x.shape(), dtype);
  dequantise_into(client, x, out);
  return out;
}

void dequantise_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out) {
  constexpr std::string_view op = "dequantise";
  const Parts& parts = require_quantised(client, op, "x", x);
  require_float_tensor(client, op, "the output", out);
  require_tensor(client, op, "the output", out, x.shape(), out.dtype());
  require_output(client, op, "the output", out);
  require_apart_from(op, out, parts);
  convert(client, Direction::decode, out, parts);
}

// An `f16` holds each code of under 8 bits exactly.
DeviceTensor unpack(const ComputeClient& client, const Shape& shape, const Parts& parts) {
  if (pack_of(parts.scheme.code) == 1) return parts.codes;
  DeviceTensor unpacked = client.empty_tensor(shape, DType::f16);
  convert(client, Direction::decode, unpacked,
          unscaled(client, parts.codes, parts.scheme.code, parts.scheme.packed_axis));
  return unpacked;
}

DeviceTensor pack(const ComputeClient& client, const DeviceTensor& unpacked, Code code, int packed_axis) {
  if (pack_of(code) == 1) return unpacked;
  DeviceTensor codes = empty_codes(client, unpacked.shape(), {.code = code, .packed_axis = packed_axis});
  convert(client, Direction::encode, unpacked, unscaled(client, codes, code, packed_axis));
  return codes;
}

}  // namespace ruda::quant
