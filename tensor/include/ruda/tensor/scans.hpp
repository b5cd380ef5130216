#pragma once

#include <ruda/tensor/tensor.hpp>

// Running results along an axis, and reductions of its segments. Halves accumulate in `f32`.
//
// Offsets are a vector of integers that rise or stay, from 0 to the axis's length. Segment `s` is from `offsets[s]` up
// to `offsets[s + 1]`. Other offsets make the client's next wait throw `AssertionError`.
namespace ruda {

/// Elements, and as `i64` where each was along an axis.
struct IndexedValues {
  Tensor values;
  Tensor indices;
};

struct CumulativeOptions {
  /// From the last element to the first.
  bool reverse = false;

  /// Leaves each element out of its own result. `cummin` and `cummax` refuse it.
  bool exclusive = false;

  /// Offsets at each of which it starts anew.
  Tensor segments{};
};

/// Integers and bools give `i64`.
Tensor cumsum(const Tensor& x, int axis, const CumulativeOptions& options = {});
Tensor cumprod(const Tensor& x, int axis, const CumulativeOptions& options = {});

/// `log(cumsum(exp(x)))` without the overflow. Integers and bools give `f32`.
Tensor logcumsumexp(const Tensor& x, int axis, const CumulativeOptions& options = {});

/// A NaN stays. The latest of equal elements is the one that is named, and that gets the gradient.
IndexedValues cummin(const Tensor& x, int axis, const CumulativeOptions& options = {});
IndexedValues cummax(const Tensor& x, int axis, const CumulativeOptions& options = {});

/// One result for each segment, with the type and gradient that `sum` and its siblings have. An empty segment gives 0,
/// 1, NaN, and the type's highest and lowest value.
Tensor segment_sum(const Tensor& x, const Tensor& offsets, int axis = 0);
Tensor segment_product(const Tensor& x, const Tensor& offsets, int axis = 0);
Tensor segment_mean(const Tensor& x, const Tensor& offsets, int axis = 0);
Tensor segment_min(const Tensor& x, const Tensor& offsets, int axis = 0);
Tensor segment_max(const Tensor& x, const Tensor& offsets, int axis = 0);

}  // namespace ruda
