#pragma once

#include "common/checks.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

/// How a value finds its bin.
enum class Bins : u8 { indexed, even, between_edges };

/// Where a group counts.
enum class Counters : u8 {
  of_bytes,  ///< One for each byte and lane in shared memory. Bins are looked for only at the end, for the 256 values.
  shared,    ///< One for each bin, in as many copies as fit. Lanes with their own copies never meet in a bank.
  global,
};

struct Histogram {
  static constexpr u32 units = 512;

  /// The values in the widest access.
  u32 run() const { return static_cast<u32>(codegen::vector_alignment / size_of(dtype)); }

  /// The type in which a value meets an edge. As in NumPy, even edges are rounded to the values' precision.
  DType compared() const {
    if (bins == Bins::even)
      return dtype == DType::f64 || is_integer(dtype) || dtype == DType::boolean ? DType::f64 : DType::f32;
    if (dtype == edges && (is_integer(dtype) || dtype == DType::f32)) return dtype;
    return is_integer(dtype) && is_integer(edges) && dtype != DType::u64 && edges != DType::u64 ? DType::i64
                                                                                                : DType::f64;
  }

  friend auto operator<=>(const Histogram&, const Histogram&) = default;

  Bins bins;
  DType dtype;
  DType edges = DType::f64;
  Counters counters = Counters::global;
};

/// Takes `x`, the whole runs in it from its first aligned value on, the index of that, the counts, the copies in shared
/// memory, `low`, `high` and the edges.
const Program& histogram_kernel(const Histogram& histogram);

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
