#include <ruda/rudnn/decoding.hpp>

#include <bit>
#include <cmath>
#include <numbers>

#include <ruda/dsl/position.hpp>

#include "common/argument_list.hpp"
#include "common/tensors.hpp"
#include "decode/kernels.hpp"

namespace ruda::dnn {
namespace {

using namespace decode;

constexpr usize max_head_size = 256;
constexpr usize max_length = usize{1} << 29;
constexpr u32 max_splits = 128;
constexpr u32 max_cluster = 8;
constexpr u32 max_uneven_splits = 32;

/// A cache that has been checked.
struct Checked {
  Checked(const ComputeClient& on, std::string_view name, const KeyValueCache& given)
      : client(on), op(name), cache(given) {
    const Shape& keys = cache.keys.shape();
    const Shape& values = cache.values.shape();
    const DType dtype = cache.keys.dtype();
    const auto fail = [&](std::string_view why) {
      refuse(op, format("the cache has keys {} and values {}, but {}", to_string(cache.keys), to_string(cache.values),
                        why));
    };
    require_on(client, op, "the cache's keys", cache.keys);
    require_on(client, op, "the cache's values", cache.values);
    if (keys.rank() != 4 || values.rank() != 4 || !std::equal(keys.begin(), keys.end() - 1, values.begin()))
      fail("both must be [batch or pages, heads, positions, head size], and differ only in the last");
    if (cache.values.dtype() != dtype || !is_float(dtype) || dtype == DType::f64)
      fail("both must hold one of f16, bf16 and f32");
    if (std::min(keys[3], values[3]) == 0 || std::max(keys[3], values[3]) > max_head_size)
      fail(format("a head size is from 1 to {}", max_head_size));
    if (keys[1] == 0 || keys[2] == 0 || (cache.pages && keys[0] == 0)) fail("it must have room for a position");
    batch = keys[0];
    capacity = keys[2];
    if (cache.pages) {
      require_on(client, op, "the table of pages", *cache.pages);
      if (cache.pages->rank() != 2 || cache.pages->dtype() != DType::i32)
        refuse(op, format("the table of pages is {}, but must be i32[batch, most pages]", to_string(*cache.pages)));
      batch = cache.pages->shape()[0];
      capacity = std::min(capacity, max_length) * std::min(cache.pages->shape()[1], max_length);
    }
    if (std::max(capacity, keys[2]) >= max_length) fail("a sequence must hold fewer than 2^29 positions");
    require_tensor(client, op, "lengths", cache.lengths, {batch}, DType::i32);
    form = {dtype, static_cast<u32>(keys[3]), static_cast<u32>(values[3]), static_cast<u32>(cache.pages ? keys[2] : 0),
            false};
    arguments.add(cache.keys, cache.values, cache.lengths);
    if (cache.pages) arguments.add(*cache.pages);
  }

  usize heads() const { return cache.keys.shape()[1]; }

  void require_queries(const DeviceTensor& q) const {
    if (q.rank() != 4) refuse(op, format("q is {}, but must be [batch, heads, queries, head size]", to_string(q)));
    require_tensor(client, op, "q", q, {batch, q.shape()[1], q.shape()[2], form.key_size}, form.dtype);
    if (q.shape()[1] % heads() != 0)
      refuse(op, format("{} heads of queries are not a multiple of the cache's {} heads", q.shape()[1], heads()));
    if (q.shape()[1] * q.shape()[2] >= max_length) refuse(op, format("q, {}, has too many queries", to_string(q)));
  }

  /// Has the kernel append `k` and `v`.
  void add_new(const DeviceTensor& k, const DeviceTensor& v, usize count) {
    require_tensor(client, op, "k", k, {batch, heads(), count, form.key_size}, form.dtype);
    require_tensor(client, op, "v", v, {batch, heads(), count, form.value_size}, form.dtype);
    if (count >= max_length) refuse(op, format("k, {}, has too many positions", to_string(k)));
    require_output(client, op, "the cache's keys", cache.keys);
    require_output(client, op, "the cache's values", cache.values);
    require_apart(op, "the cache's keys", cache.keys, "its values", cache.values);
    require_unwritten("k", k);
    require_unwritten("v", v);
    require_unwritten("lengths", cache.lengths);
    if (cache.pages) require_unwritten("the table of pages", *cache.pages);
    form.appends = true;
    arguments.add(k, v);
  }

  void require_unwritten(std::string_view name, const DeviceTensor& input) const {
    require_apart(op, "the cache's keys", cache.keys, name, input);
    require_apart(op, "the cache's values", cache.values, name, input);
  }

  void append(usize count) const {
    const Grid grid{.groups = divide_up(batch * heads() * count, append_planes), .units = append_planes * plane_size};
    library::launch(client, append_kernel(form), grid, arguments);
  }

  const ComputeClient& client;
  std::string_view op;
  const KeyValueCache& cache;
  usize batch = 0;
  usize capacity = 0;
  CacheForm form{};
  ArgumentList arguments;
};

bool takes_tensor_cores(const Checked& checked, blas::Path path) {
  const DeviceInfo& device = library::device_of(checked.client);
  const bool can = checked.form.dtype != DType::f32 && device.target.has(ir::Feature::mma);
  // The CPU device's tensor cores are a slow model, for tests.
  if (path == blas::Path::automatic) return can && device.is_gpu();
  if (path == blas::Path::registers || (path == blas::Path::mma_sync && can)) return path == blas::Path::mma_sync;
  refuse(checked.op, "its paths are Path::registers, and for f16 and bf16 from sm_80 on Path::mma_sync");
}

usize window_of(const DecodeOptions& options) {
  return std::min(options.window_before.value_or(max_length), max_length);
}

struct Choice {
  Plan plan;
  usize tiles;  ///< For one head of the cache.
  u32 splits;
  u32 fewest_splits;
  f32 scale;
};

Choice choose(const Checked& checked, const DeviceTensor& q, const DecodeOptions& options) {
  const DeviceInfo& device = library::device_of(checked.client);
  const DecodeTiling& tiling = options.tiling;
  const auto scale =
      static_cast<f32>(options.scale.value_or(1 / std::sqrt(checked.form.key_size)) * std::numbers::log2e);
  if (!std::isfinite(scale)) refuse(checked.op, format("the scale {} is not finite in f32", *options.scale));
  Plan plan{checked.form, takes_tensor_cores(checked, options.path), 1, 1, 1, 1, false};
  const bool has_clusters = device.target.has(ir::Feature::clusters);
  if (tiling.planes > 16 || tiling.block > 64 || (plan.uses_tensor_cores && tiling.block % 16 != 0) ||
      tiling.splits > (tiling.merging == 2 ? max_cluster : max_splits) || tiling.merging > (has_clusters ? 2 : 1)) {
    refuse(checked.op, format("{} has no tiling of {} planes, blocks of {}, {} splits and merging {}", device.name,
                              tiling.planes, tiling.block, tiling.splits, tiling.merging));
  }

  const u32 size = std::max(plan.cache.key_size, plan.cache.value_size);
  const usize rows = std::max<usize>(q.shape()[1] / checked.heads() * q.shape()[2], 1);
  plan.rows =
      static_cast<u32>(std::min<usize>(std::bit_ceil(rows), plan.uses_tensor_cores ? (size > 128 ? 8 : 16) : 4));
  plan.planes = tiling.planes != 0 ? tiling.planes : (device.is_gpu() ? 4 : 1);
  const usize tiles = divide_up(rows, plan.rows);
  const usize all_tiles = std::max<usize>(checked.batch * checked.heads() * tiles, 1);
  const usize keys = std::min(checked.capacity, window_of(options) + q.shape()[2]);

  // Two groups on each multiprocessor keep the memory busy, if each plane has 8 KiB of loads in flight.
  const usize wanted = usize{device.multiprocessors} * (device.is_gpu() ? 2 : 1);
  plan.block = plan.uses_tensor_cores ? 16 : 4;
  if (2 * plan.block * size * size_of(q.dtype()) <= 4096 && all_tiles * keys >= wanted * plan.planes * 2 * plan.block)
    plan.block *= 2;
  if (tiling.block != 0) plan.block = tiling.block;

  // Lengths differ, so a long cache is split even in a large batch. No split is made that could never have a key.
  const usize filling = std::max<usize>(wanted / all_tiles, 1);
  const usize uneven = keys > 4096 ? std::min<usize>(divide_up(keys, keys_of_split), max_uneven_splits) : 1;
  auto splits = static_cast<u32>(std::clamp<usize>(
      std::min(std::max(filling, uneven), divide_up(keys, usize{plan.planes} * plan.block)), 1, max_splits));
  const bool may_cluster = tiling.merging == 2 || (tiling.merging == 0 && has_clusters && device.is_gpu());
  if (may_cluster && (tiling.merging == 2 || keys <= 2048)) splits = std::min(splits, max_cluster);
  if (tiling.splits != 0) splits = tiling.splits;
  plan.cluster = may_cluster && splits <= max_cluster ? splits : 1;
  plan.gives_parts = splits > plan.cluster;
  const bool uses_all = tiling.splits != 0 || !plan.gives_parts;
  return {plan, tiles, splits, uses_all ? splits : static_cast<u32>(std::min<usize>(filling, splits)), scale};
}

DeviceTensor attend(Checked& checked, const DeviceTensor& q, const Choice& choice, const DecodeOptions& options) {
  const ComputeClient& client = checked.client;
  const auto& [plan, tiles, splits, fewest_splits, scale] = choice;
  const Shape& shape = q.shape();
  const usize size = plan.cache.value_size;
  DeviceTensor out = empty_in_order_of(client, q, {shape[0], shape[1], shape[2], size}, q.dtype());
  if (out.element_count() == 0) return out;
  const DeviceTensor written =
      plan.gives_parts ? client.empty_tensor({shape[0], shape[1], shape[2], splits, size + 1}, DType::f32) : out;
  checked.arguments.add(q, written, scale, static_cast<i32>(splits), static_cast<i32>(fewest_splits),
                        static_cast<i32>(window_of(options)), static_cast<i32>(options.causal ? 0 : max_length));
  library::launch(client, attend_kernel(plan),
                  {.groups = checked.batch * checked.heads() * tiles * splits, .units = plan.planes * plane_size},
                  checked.arguments);
  if (plan.gives_parts) {
    const Grid grid{.groups = out.element_count() / size * divide_up(size, plane_size),
                    .units = merge_planes * plane_size};
    library::launch(client, merge_kernel(q.dtype(), static_cast<u32>(std::bit_ceil(divide_up(splits, merge_planes)))),
                    grid, ArgumentList().add(written, out));
  }
  return out;
}

}  // namespace

void append_to_cache(const ComputeClient& client, const DeviceTensor& k, const DeviceTensor& v,
                     const KeyValueCache& cache) {
  Checked checked(client, "append_to_cache", cache);
  if (k.rank() != 4) refuse(checked.op, format("k is {}, but must be [batch, heads, count, head size]", to_string(k)));
  checked.add_new(k, v, k.shape()[2]);
  checked.append(k.shape()[2]);
}

DeviceTensor decode_attention(const ComputeClient& client, const DeviceTensor& q, const KeyValueCache& cache,
                              const DecodeOptions& options) {
  Checked checked(client, "decode_attention", cache);
  checked.require_queries(q);
  return attend(checked, q, choose(checked, q, options), options);
}

DeviceTensor decode_attention(const ComputeClient& client, const DeviceTensor& q, const DeviceTensor& k,
                              const DeviceTensor& v, const KeyValueCache& cache, const DecodeOptions& options) {
  Checked checked(client, "decode_attention", cache);
  checked.require_queries(q);
  checked.add_new(k, v, q.shape()[2]);
  checked.require_unwritten("q", q);
  const Choice choice = choose(checked, q, options);
  // Several tiles would each write what the others read.
  if (choice.tiles == 1 && q.element_count() != 0) return attend(checked, q, choice, options);
  checked.append(q.shape()[2]);
  return decode_attention(client, q, cache, options);
}

}  // namespace ruda::dnn
