#include <ruda/ruprim/histogram.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "scan/histogram.hpp"
#include "scan/operands.hpp"

namespace ruda::prim {
namespace {

using namespace scanning;

constexpr usize most_copies = 32;

/// Two groups with this much still share a multiprocessor of a large GPU.
constexpr usize most_shared_bytes = usize{96} << 10;

/// More copies than fit in this cost more to clear and to add up than they save.
constexpr usize copied_bytes = usize{32} << 10;

void require_edges(const ComputeClient& client, const DeviceTensor& edges) {
  require_reals(client, "histogram", "edges", edges);
  if (edges.rank() != 1 || edges.element_count() < 2)
    refuse("histogram", format("the edges are {}, but must be a vector of at least two", to_string(edges)));
}

/// Gives the number of bins.
usize require_counts(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                     const DeviceTensor& counts) {
  if (counts.rank() != 1) refuse(op, format("counts is {}, but must have one axis", to_string(counts)));
  require_integers(op, "counts", counts, x.element_count());
  require_output(client, op, "counts", counts);
  require_apart(op, "counts", counts, "x", x);
  return counts.element_count();
}

DeviceTensor empty_counts(const ComputeClient& client, std::string_view op, ruda::detail::WideInteger bins) {
  if (bins.negative) refuse(op, format("there cannot be {} bins", static_cast<i64>(bins.bits)));
  return client.empty_tensor({bins.bits}, DType::i64);
}

/// Throws unless `dtype` has a value of its own for each of the even edges.
void require_distinct_edges(DType dtype, usize bins, f64 low, f64 high) {
  using Single = std::numeric_limits<f32>;
  const f64 largest = std::max(std::abs(low), std::abs(high));
  const bool is_single = dtype == DType::f32;
  // Edges are computed in f64, whose last two bits are then in doubt.
  const f64 spacing = std::max<f64>(std::ldexp(1.0, std::ilogb(largest) - (is_single ? 23 : 50)),
                                    is_single ? Single::denorm_min() : std::numeric_limits<f64>::min());
  if ((high - low) / static_cast<f64>(bins) >= spacing && (!is_single || largest <= Single::max())) return;
  refuse("histogram",
         format("{} cannot tell the edges of {} bins from {} to {} apart", name_of(dtype), bins, low, high));
}

usize count_groups(const DeviceInfo& device, const DeviceTensor& x, usize shared_bytes) {
  // A group should read half as much as it clears, and must not count past 32 bits.
  const usize bytes = x.element_count() * size_of(x.dtype());
  const usize useful = divide_up(bytes, std::max<usize>(shared_bytes / 2, usize{8} << 10));
  return std::max(std::clamp<usize>(useful, 1, usize{2} * device.multiprocessors),
                  divide_up(x.element_count(), usize{1} << 31));
}

/// A kernel reads what its kind of bins needs.
struct Bounds {
  f64 low = 0;
  f64 high = 0;
  DeviceTensor edges{RawBuffer{}, DType::f64, {0}};
};

void count(const ComputeClient& client, Histogram histogram, const DeviceTensor& given, const DeviceTensor& out,
           const Bounds& bounds) {
  const usize bins = out.element_count();
  const DeviceInfo& device = library::device_of(client);
  DeviceTensor x = flat(client, given).words();
  usize counters = 0;
  if (size_of(x.dtype()) == 1) {
    histogram.counters = Counters::of_bytes;
    counters = 256;
    x = {x.storage(), DType::u8, x.shape(), x.strides(), x.offset()};
  } else if (bins <= std::min(most_shared_bytes, device.max_shared_bytes) / sizeof(u32)) {
    histogram.counters = Counters::shared;
    counters = bins;
  }
  const usize copy_bytes = counters * sizeof(u32);
  const auto copies = static_cast<u32>(
      std::clamp<usize>(std::bit_floor(copied_bytes / std::max<usize>(copy_bytes, 1)), 1, most_copies));

  const usize head = std::min(-x.address() % codegen::vector_alignment / size_of(x.dtype()), x.element_count());
  const DeviceTensor runs = x.slice(0, head, x.element_count() - (x.element_count() - head) % histogram.run());
  const bool is_staged = out.dtype() != DType::i64 || !out.is_contiguous();
  const DeviceTensor counts = is_staged ? client.empty_tensor({bins}, DType::i64) : out;
  fill(client, counts, 0);
  const std::array<Argument, 8> arguments{x, runs, head, counts, copies, bounds.low, bounds.high, bounds.edges};
  const usize shared_bytes = copies * copy_bytes;
  library::launch(
      client, histogram_kernel(histogram),
      {.groups = count_groups(device, x, shared_bytes), .units = Histogram::units, .shared_bytes = shared_bytes},
      arguments);
  if (is_staged) copy(client, counts, out);
}

}  // namespace

void histogram_into(const ComputeClient& client, const DeviceTensor& x, f64 low, f64 high, const DeviceTensor& counts) {
  require_reals(client, "histogram", "x", x);
  const usize bins = require_counts(client, "histogram", x, counts);
  if (bins == 0) refuse("histogram", "there cannot be 0 bins");
  if (!std::isfinite(high - low) || low >= high)
    refuse("histogram", format("the range from {} to {} must rise and be finite", low, high));
  const Histogram even{Bins::even, x.dtype()};
  require_distinct_edges(even.compared(), bins, low, high);
  count(client, even, x, counts, {low, high});
}

void histogram_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& edges,
                    const DeviceTensor& counts) {
  require_reals(client, "histogram", "x", x);
  require_edges(client, edges);
  if (require_counts(client, "histogram", x, counts) != edges.element_count() - 1)
    refuse("histogram",
           format("counts is {}, but must be one shorter than the edges, {}", to_string(counts), to_string(edges)));
  require_apart("histogram", "counts", counts, "edges", edges);
  count(client, {Bins::between_edges, x.dtype(), edges.dtype()}, x, counts, {.edges = edges});
}

void bincount_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& counts) {
  require_on(client, "bincount", "x", x);
  if (!is_integer(x.dtype()) && x.dtype() != DType::boolean)
    refuse("bincount", format("x is {}, but must hold integers", to_string(x)));
  require_counts(client, "bincount", x, counts);
  count(client, {Bins::indexed, x.dtype()}, x, counts, {});
}

DeviceTensor histogram(const ComputeClient& client, const DeviceTensor& x, ruda::detail::WideInteger bins, f64 low,
                       f64 high) {
  DeviceTensor counts = empty_counts(client, "histogram", bins);
  histogram_into(client, x, low, high, counts);
  return counts;
}

DeviceTensor histogram(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& edges) {
  require_edges(client, edges);
  DeviceTensor counts = empty_counts(client, "histogram", edges.element_count() - 1);
  histogram_into(client, x, edges, counts);
  return counts;
}

DeviceTensor bincount(const ComputeClient& client, const DeviceTensor& x, ruda::detail::WideInteger bins) {
  DeviceTensor counts = empty_counts(client, "bincount", bins);
  bincount_into(client, x, counts);
  return counts;
}

}  // namespace ruda::prim
