#pragma once

#include <ruda/tensor/scans.hpp>

// Sorting, searching and counting real numbers. Every sort is stable, and takes NaN as above infinity. Sorted values
// have gradients.
namespace ruda {

namespace prim {

IndexedValues sort(const Tensor& x, int axis = -1, bool descending = false);

/// The `i64` counts in `bins` of one width from `low` to `high`. A bin includes its lower edge, and the last also
/// `high`. NaN and what lies outside are not counted.
Tensor histogram(const Tensor& x, ruda::detail::WideInteger bins, f64 low, f64 high);

/// The same for the bins between `edges`, a vector that does not fall.
Tensor histogram(const Tensor& x, const Tensor& edges);

}  // namespace prim

/// The indices of `prim::sort` alone.
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);

/// Sorts each segment of a vector, as in <ruda/tensor/scans.hpp>. The indices count from the vector's start.
IndexedValues segment_sort(const Tensor& x, const Tensor& offsets, bool descending = false);

/// The first `k` of a descending sort, or without `largest` of an ascending one.
IndexedValues top_k(const Tensor& x, detail::WideInteger k, int axis = -1, bool largest = true);

struct UniqueValues {
  Tensor values;   ///< A vector, with no history.
  Tensor counts;   ///< Of each, as `i64`.
  Tensor inverse;  ///< If it was asked for: where in `values` each element of the operand is.
};

/// The different elements, in rising order. No NaN equals another. It waits.
UniqueValues unique(const Tensor& x, bool with_inverse = false);

/// The first of each run of equal elements, in row-major order. It waits.
UniqueValues unique_consecutive(const Tensor& x, bool with_inverse = false);

/// How often each integer from 0 up to `bins` occurs, as `i64`. Any other makes the next wait throw `AssertionError`.
Tensor bincount(const Tensor& x, detail::WideInteger bins);

/// For each of `values`, the `i64` index at which inserting it keeps `sorted` rising: before its equals, or with
/// `right` after them. `sorted` is a vector, or has a row for each row of `values`. The types promote.
Tensor search_sorted(const Tensor& sorted, const Tensor& values, bool right = false);

}  // namespace ruda
