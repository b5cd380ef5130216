#pragma once

#include "fusion/region.hpp"

// A kernel for reductions whose results flow back into their rows. It passes over each row once for each reduction and
// once for the outputs, and all but the first pass find the row in a cache.
namespace ruda::tensors {

/// Whether its reductions are of floats, and its rows are contiguous, and either short or many.
bool suits_rows(const Region& region);

/// `outputs` span the domain.
void run_rows(const ComputeClient& client, const Region& region, const std::vector<DeviceTensor>& outputs);

/// What decides the code besides the terms. Each tensor is a view whose last axis is the row.
struct RowsKernel {
  u32 units_per_row;
  u32 lanes;
  u32 row_axes;
  Selection outputs;
  Selection varying;  ///< The tensors and outputs with more than one element in a row.

  u32 units() const { return std::max(units_per_row, 256U); }

  friend auto operator<=>(const RowsKernel&, const RowsKernel&) = default;
};

/// Its parameters are the outputs, then for each term its tensor, number or divisor, and then the rows and the columns.
Program trace_rows(const Terms& terms, const RowsKernel& kernel);

}  // namespace ruda::tensors
