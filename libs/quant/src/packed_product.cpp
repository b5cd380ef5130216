#include <algorithm>
#include <bit>
#include <numeric>

#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/map.hpp>

#include "product.hpp"

namespace ruda::quant {
namespace {

constexpr usize max_side = usize{1} << 30;

u32 block_along(const DeviceTensor& b, int axis) {
  const usize block = parts_of(b).scheme.block[axis];
  return block >= b.shape()[axis] ? 0 : static_cast<u32>(block);
}

/// A matrix as bytes, with rows that can be copied 16 bytes at a time. It is a copy if they could not.
DeviceTensor aligned_bytes(const ComputeClient& client, DeviceTensor matrix) {
  const usize size = size_of(matrix.dtype());
  const usize rows = matrix.shape()[0];
  const usize length = matrix.shape()[1];
  const auto pitch = [&] {
    return rows == 1 ? static_cast<i64>(divide_up(length * size, 16)) * 16
                     : matrix.strides()[0] * static_cast<i64>(size);
  };
  if (matrix.address() % 16 != 0 || pitch() % 16 != 0 || (matrix.strides()[1] != 1 && length != 1)) {
    const DeviceTensor copy =
        client.empty_tensor({rows, divide_up(length * size, 16) * 16 / size}, matrix.dtype()).slice(1, 0, length);
    prim::copy(client, matrix, copy);
    matrix = copy;
  }
  return {matrix.storage(), DType::u8, {rows, length * size}, {pitch(), 1}, matrix.offset() * size};
}

DeviceTensor reordered(const ComputeClient& client, const DeviceTensor& a, Code code) {
  static library::Kernels<std::pair<Code, DType>> kernels;
  const Program& program = kernels.get({code, a.dtype()}, [&] {
    return trace_program("quant.reorder", {},
                         [&](Parameters& parameters) { trace_reorder(parameters, code, a.dtype()); });
  });
  const usize length = divide_up(a.shape()[1], piece_depth(code)) * piece_depth(code);
  DeviceTensor copy = client.empty_tensor({a.shape()[0], length}, a.dtype());
  library::launch(client, program, Grid::cover(copy.element_count() / 8), std::array<Argument, 2>{a, copy});
  return copy;
}

/// Teams also have barriers, after which the stages start at the next period of the swizzle.
bool fits(const PackedProduct& product, const DeviceInfo& device) {
  return SharedLayout(product).size + (product.uses_teams ? swizzle_bytes : 0) <= device.max_shared_bytes;
}

/// Fills in what `product.tiling` leaves open.
void choose_tiling(PackedProduct& product, usize m, usize n, usize k, const DeviceInfo& device) {
  Tiling& tiling = product.tiling;
  const auto choose = [](u32& field, usize usual) {
    field = field != 0 ? field : static_cast<u32>(std::min(usual, max_side));
  };
  const bool has_teams = device.target.has(ir::Feature::wgmma);
  const usize even_rows = divide_up(m, divide_up(m, has_teams ? 128 : 64));
  choose(tiling.rows, even_rows <= 8 ? std::bit_ceil(even_rows) : divide_up(even_rows, 16) * 16);
  const bool wants_teams = has_teams && tiling.rows > 16;
  const usize down = divide_up(m, tiling.rows);
  usize columns = tiling.rows <= 4 ? 32 : (tiling.rows <= 32 ? 64 : 128);
  while (!wants_teams && columns > 16 && down * divide_up(n, columns) * 4 < usize{3} * device.multiprocessors)
    columns /= 2;
  choose(tiling.columns, columns);
  choose(tiling.across, std::max(tiling.columns / (wants_teams ? 16 : 32), 1U));
  choose(tiling.along, std::clamp((tiling.rows <= 32 ? 16 : 8) / tiling.across, 1U, 8U));
  const u32 least_slice = std::max(2 * piece_depth(product.code), wants_teams ? 64U : 0);
  const bool may_shrink = tiling.depth == 0 && tiling.stages == 0;
  choose(tiling.depth, usize{tiling.along} * std::max(4 * piece_depth(product.code), wants_teams ? 128U : 0));
  choose(tiling.stages, 4);
  choose(tiling.prefetch, 1024);
  const usize tiles = down * divide_up(n, tiling.columns);
  choose(tiling.splits, std::clamp<usize>(device.multiprocessors / tiles, 1,
                                          std::min<usize>(divide_up(k, usize{4} * tiling.depth), 16)));
  product.uses_teams = has_teams && tiling.rows >= 8 && tiling.across % 4 == 0 && tiling.depth / tiling.along >= 64;
  while (may_shrink && is_possible(product) && !fits(product, device)) {
    if (tiling.stages > 3) {
      --tiling.stages;
    } else if (tiling.along > 1 || tiling.depth > least_slice) {
      tiling.depth /= 2;
      tiling.along = std::max(tiling.along / 2, 1U);
    } else {
      break;
    }
  }
}

/// A launch that starts early takes whatever room there is, and so would pile its groups on the multiprocessors that
/// are free first. Asking for more memory leaves each only room for its share.
usize spreading_bytes(usize groups, const DeviceInfo& device) {
  return device.is_gpu() ? device.max_shared_bytes / (divide_up(groups, device.multiprocessors) + 1) : 0;
}

}  // namespace

// Each pitch is padded so that the lanes that read together meet different banks.
SharedLayout::SharedLayout(const PackedProduct& product) {
  const Tiling& tiling = product.tiling;
  const u32 slice = tiling.depth / tiling.along;
  span = std::gcd(product.block_depth, product.uses_teams ? std::min(slice, 128U) : slice);
  spans = tiling.depth / span;
  column_pitch = tiling.depth / pack_of(product.code) + 16;
  row_pitch = tiling.depth * 2;
  if (!product.uses_teams) row_pitch += product.code == Code::i2 ? 16 : 32 * pack_of(product.code);
  columns_start = tiling.rows * row_pitch;
  stage = columns_start + tiling.columns * column_pitch;
  if (product.uses_teams) stage = static_cast<u32>(divide_up(stage, swizzle_bytes)) * swizzle_bytes;
  scales_start = tiling.stages * stage;
  scale_pitch = (spans | 1) * 4;
  sums_pitch = (tiling.columns + 4) * 4;
  size = std::max(scales_start + (product.has_zero_points ? 4 : 2) * tiling.columns * scale_pitch,
                  tiling.along * tiling.rows * sums_pitch);
}

bool is_possible(const PackedProduct& product) {
  const Tiling& t = product.tiling;
  const auto is_power = [](u32 value, u32 most) { return std::has_single_bit(value) && value <= most; };
  return (is_power(t.rows, 8) || (t.rows % 8 == 0 && t.rows <= 128)) && is_power(t.across, 16) &&
         is_power(t.along, 16 / t.across) && is_power(t.columns, 64 * t.across) && t.columns >= 16 * t.across &&
         is_power(t.depth, 8192) && t.depth >= 2 * piece_depth(product.code) * t.along && t.stages >= 2 &&
         t.stages <= 16 && t.splits <= 256 && t.prefetch <= 4096;
}

std::string why_not_packed(const DeviceTensor& a, const DeviceTensor& b, const DeviceInfo& device) {
  const Scheme& scheme = parts_of(b).scheme;
  if (!device.target.has(ir::Feature::mma)) return "it needs sm_80 or later";
  if (a.dtype() == DType::f64) return "it takes f16, bf16 or f32";
  if (b.rank() != 2) return "b must be one matrix";
  if (std::max({a.shape()[-1], b.shape()[1], a.element_count() / std::max<usize>(a.shape()[-1], 1)}) >= max_side)
    return "its sides are below 2^30";
  if (scheme.packed_axis != 0 && pack_of(scheme.code) != 1) return "b must be packed along the inner axis";
  if (block_along(b, 0) % piece_depth(scheme.code) != 0)
    return format("along the inner axis, blocks of {} must be a multiple of {}", name_of(scheme.code),
                  piece_depth(scheme.code));
  return {};
}

void multiply_packed(const ComputeClient& client, std::string_view op, DeviceTensor a, const DeviceTensor& b,
                     const Finish& finish, const Tiling& wanted) {
  static library::Kernels<std::string> kernels;
  const DeviceInfo& device = library::device_of(client);
  const Parts& parts = parts_of(b);
  const usize m = a.shape()[0];
  const usize k = a.shape()[1];
  const usize n = b.shape()[1];
  const usize terms = a.dtype() == DType::f32 ? 3 : 1;

  PackedProduct product{.tiling = wanted,
                        .block_columns = block_along(b, 1),
                        .block_depth = block_along(b, 0),
                        .code = parts.scheme.code,
                        .scale = parts.scheme.scale,
                        .factor = terms == 1 ? a.dtype() : DType::bf16,
                        .has_zero_points = parts.scheme.has_zero_points};
  choose_tiling(product, terms * m, n, k, device);
  Tiling& tiling = product.tiling;
  if (!is_possible(product) || !fits(product, device)) {
    refuse(op, format("the packed path has no tiling of {} rows, {} columns, depth {}, {} stages, {} by {} planes, {} "
                      "splits and a prefetch of {} on this device",
                      tiling.rows, tiling.columns, tiling.depth, tiling.stages, tiling.across, tiling.along,
                      tiling.splits, tiling.prefetch));
  }
  const usize steps = divide_up(k, tiling.depth);
  const auto split_steps = static_cast<u32>(divide_up(steps, std::exchange(tiling.splits, 0)));
  const usize splits = divide_up(steps, split_steps);

  if (terms != 1) {
    const DeviceTensor three = client.empty_tensor({terms, m, k}, DType::bf16);
    prim::map_into(client, split_in_three(), {a}, {three.select(0, 0), three.select(0, 1), three.select(0, 2)});
    a = three.reshape({terms * m, k});
  }
  // The parts are added in order by another kernel, because atomics would round differently on each run.
  std::optional<Finish> to_parts;
  const usize padded = divide_up(n, 4) * 4;
  if (splits * terms != 1) to_parts = Finish{{client.empty_tensor({splits, terms * m, padded}, DType::f32)}};
  const Finish& first_finish = to_parts ? *to_parts : finish;

  if (product.uses_teams) a = reordered(client, a, product.code);
  std::vector inputs{aligned_bytes(client, a), aligned_bytes(client, as_bytes(parts.codes).transpose()),
                     parts.scales.transpose()};
  if (parts.zero_points) inputs.push_back(parts.zero_points->transpose());
  std::vector<Argument> arguments(inputs.begin(), inputs.end());
  std::string key;
  append_bytes(key, tiling, product.block_columns, product.block_depth, product.code, product.scale, product.factor,
               product.has_zero_points, product.uses_teams);
  describe(first_finish, arguments, key);
  constexpr u32 zero = 0;
  arguments.insert(arguments.end(), {split_steps, zero});
  const Program& program = kernels.get(key, [&] {
    return trace_program("quant.packed_product", {.max_units = product.units()},
                         [&](Parameters& parameters) { trace_packed_product(parameters, product, first_finish); });
  });
  const Dim3 groups{divide_up(terms * m, tiling.rows) * divide_up(n, tiling.columns), splits};
  const usize shared_bytes = std::max<usize>(SharedLayout(product).size, spreading_bytes(groups.count(), device));
  library::launch(client, program, {groups, product.units(), shared_bytes}, arguments);
  if (to_parts) finish_parts(client, to_parts->outputs[0].reshape({splits * terms, m, padded}), finish);
}

}  // namespace ruda::quant
