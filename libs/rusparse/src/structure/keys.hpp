#pragma once

#include "structure/results.hpp"

// Entries as integer keys with values, which ruPRIM can sort and add up.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

struct Keyed {
  DeviceTensor keys;
  DeviceTensor values;
};

/// Keys with a place's row in the upper bits and its column in the lower ones, so that they sort by rows.
struct Packing {
  explicit Packing(const Shape& matrix_shape);

  usize row_weight() const { return usize{1} << shift; }

  /// Sorts by the bits from `first_bit` on. The keys are sorted in place, and the values into `room`, which may be
  /// they.
  Keyed sort(const ComputeClient& client, const Keyed& entries, const DeviceTensor& room, u32 first_bit = 0) const;

  /// Writes the offsets, which start at `first_offset`, and the columns of sorted keys.
  void unpack_into(const ComputeClient& client, const DeviceTensor& keys, usize first_offset,
                   const DeviceTensor& offsets, const DeviceTensor& indices) const;

  CsrMatrix unpack(const ComputeClient& client, const Keyed& sorted, const IndexTypes& types) const;

  Shape shape;
  u32 shift;
  u32 bits;
  DType dtype;
};

/// One entry for each run of equal keys, with its sum. It waits.
Keyed sum_runs(const ComputeClient& client, const Keyed& sorted);

}  // namespace ruda::sparse
#pragma GCC visibility pop
