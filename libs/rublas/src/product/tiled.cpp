#include "product/tiled.hpp"

#include <algorithm>

namespace ruda::blas {
namespace {

/// Rows of the workspace are whole runs of `finish_parts`.
usize padded_columns(const Product& product) { return divide_up(product.n(), 4) * 4; }

usize count_tiles_down(const Product& product, u32 rows) {
  return product.counts ? product.m() / rows + product.counts->shape()[0] : divide_up(product.m(), rows);
}

void launch_kernel(const ComputeClient& client, const Product& product, const TiledLaunch& launch, u32 splits,
                   u32 split_depth) {
  static library::Kernels<std::string> kernels;
  Tiling tiling = launch.tiling;
  tiling.cluster = std::max(tiling.cluster, 1U);
  tiling.splits = tiling.band = 0;
  const usize down = count_tiles_down(product, tiling.rows * tiling.cluster);
  const usize tiles = count_tiles(product, tiling.rows * tiling.cluster, tiling.columns) * splits;
  if (tiles * tiling.cluster >= usize{1} << 31)
    refuse(product.op, format("it has {} tiles, and at most 2^31 fit", tiles));

  const std::array along_k{is_k_contiguous(product.a), is_k_contiguous(product.b)};
  const DeviceTensor a = along_k[0] ? product.a : product.a.transpose();
  const DeviceTensor b = along_k[1] ? product.b : product.b.transpose();
  const u32 flags = launch.flags != nullptr ? launch.flags(product) : 0;
  std::string key;
  key.reserve(128);
  append_bytes(key, launch.body, tiling, launch.units, launch.min_groups, flags, along_k, a.dtype(), b.dtype(),
               product.factors, product.sum, product.counts.has_value());
  std::vector<Argument> arguments;
  arguments.reserve(12);
  arguments.insert(arguments.end(), {a, b});
  describe(product.finish, arguments, key);
  std::optional<DeviceTensor> table;
  if (product.counts)
    arguments.emplace_back(table.emplace(make_tile_table(client, product, tiling.rows * tiling.cluster, down)));
  const auto band = static_cast<u32>(std::clamp<usize>(launch.tiling.band, 1, down));
  arguments.insert(arguments.end(), {splits, split_depth, band});

  const Program& program = kernels.get(key, [&] {
    const KernelOptions options{.max_units = launch.units, .min_groups = launch.min_groups, .cluster = tiling.cluster};
    return trace_program(std::string(launch.name), options,
                         [&](Parameters& parameters) { launch.body(TiledKernel(parameters, product, tiling, flags)); });
  });
  const usize clusters =
      launch.resident_groups != 0 ? std::clamp<usize>(launch.resident_groups / tiling.cluster, 1, tiles) : tiles;
  library::launch(client, program, {.groups = clusters * tiling.cluster, .units = launch.units}, arguments);
}

}  // namespace

usize count_tiles(const Product& product, u32 rows, u32 columns) {
  return product.batch() * count_tiles_down(product, rows) * divide_up(product.n(), columns);
}

u32 max_splits(const Product& product) {
  constexpr usize workspace = usize{24} << 20;
  const usize one = product.batch() * product.m() * padded_columns(product) * size_of(product.sum);
  return static_cast<u32>(std::clamp<usize>(workspace / one, 1, 256));
}

void launch_tiled(const ComputeClient& client, Product product, const TiledLaunch& launch) {
  const usize steps = divide_up(product.k(), launch.tiling.depth);
  const auto split_depth = static_cast<u32>(divide_up(steps, std::max(launch.tiling.splits, 1U)));
  const auto splits = static_cast<u32>(divide_up(steps, split_depth));
  if (splits == 1) return launch_kernel(client, product, launch, 1, split_depth);

  // The parts are added in order by another kernel, because atomics would round differently on each run.
  const DeviceTensor parts =
      client.empty_tensor({splits * product.batch(), product.m(), padded_columns(product)}, product.sum);
  const Finish finish = std::exchange(product.finish, {{parts}});
  launch_kernel(client, product, launch, splits, split_depth);
  finish_parts(client, parts, finish);
}

}  // namespace ruda::blas
