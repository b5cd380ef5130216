#pragma once

#include <ruda/rublas/triangular.hpp>
#include <ruda/ruprim/axes.hpp>
#include <ruda/tensor/tensor.hpp>

// Products and norms of vectors, and triangular matrices. Halves are computed in `f32`, and rounded once.
namespace ruda {

namespace blas {

/// Of two vectors of one length and type. Neither is conjugated.
Tensor dot(const Tensor& x, const Tensor& y);

/// The Euclidean norm of a vector of floats. It overflows or underflows only if the result itself does.
Tensor nrm2(const Tensor& x);

/// Along the last axis, which has three real elements. The other axes broadcast.
Tensor cross(const Tensor& a, const Tensor& b);

/// One triangle of `a * a^T`, and zeros in the other, for a matrix of floats or `i32`.
Tensor syrk(const Tensor& a, Triangle triangle);

}  // namespace blas

/// The matrix of `x[i] * y[j]`. It fuses.
Tensor outer_product(Tensor x, Tensor y);

/// `sum(abs(x)^order)^(1 / order)` over some axes, by default all. An infinite order gives the largest or least
/// magnitude, and 0 counts what is not zero. It fuses, and its gradient at zero is zero.
Tensor vector_norm(Tensor x, f64 order = 2, const prim::Axes& axes = {}, bool keep_axes = false);

/// The `x` that solves `a * x = b`, or on the right `x * a = b`, for matrices of one float type whose batches
/// broadcast. Only one triangle of `a` is read. A zero on its diagonal gives infinities or NaNs, and no error.
Tensor solve_triangular(const Tensor& a, const Tensor& b, blas::Triangle triangle, blas::Side side = blas::Side::left,
                        blas::Diagonal diagonal = blas::Diagonal::stored);

}  // namespace ruda
