#pragma once

#include <ruda/ruprim/axes.hpp>
#include <ruda/tensor/tensor.hpp>

// Reductions over some axes, by default all. With `keep_axes`, each of those stays with one element. They fuse with the
// elementwise ops before and after them, and halves accumulate in `f32`.
namespace ruda {

/// Integers and bools give `i64`.
Tensor sum(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);
Tensor product(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);

/// Integers and bools give `f32`. A variance divides by the count less `correction`.
Tensor mean(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);
Tensor variance(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false, f64 correction = 1);
Tensor standard_deviation(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false, f64 correction = 1);
Tensor logsumexp(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);

/// NaN if any element is. Equal elements share the gradient. The elementwise ops are `minimum` and `maximum`.
Tensor min(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);
Tensor max(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);

/// Where the first such element is, as an `i64` that counts along the reduced axes in row-major order.
Tensor argmin(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);
Tensor argmax(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);

/// Whether any or all are not zero.
Tensor any(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);
Tensor all(Tensor x, const prim::Axes& axes = {}, bool keep_axes = false);

}  // namespace ruda
