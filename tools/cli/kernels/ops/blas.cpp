#include <ruda/rublas/matmul.hpp>
#include <ruda/rublas/triangular.hpp>
#include <ruda/rublas/vector.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

std::vector<Builtin> blas_ops() {
  using enum DType;
  const std::vector factors{bf16, f16, tf32, f32, f64, e4m3, e5m2, i8, i32};
  const std::vector floats{f32, f16, bf16, f64};
  const std::vector numbers{f32, f16, bf16, f64, i32};
  const std::vector<Extent> product{{"M", 4096}, {"N", 4096}, {"K", 4096}};
  const std::vector<Extent> matrix{{"M", 4096}, {"N", 4096}};
  const std::vector<Extent> vector{{"N", 1 << 24}};
  return {
      {"blas.matmul", "a[M, K] * b[K, N]", factors, product,
       [](Operands& with) { blas::matmul(with.client, with("a", "MK"), with("b", "KN")); }},
      {"blas.gemm", "c[M, N] = alpha * a[M, K] * b[K, N] + beta * c", numbers, product,
       [](Operands& with) { blas::gemm(with.client, 2, with("a", "MK"), with("b", "KN"), 3, with("c", "MN")); }},
      {"blas.grouped_matmul",
       "G groups of the rows of a[M, K], each by its b[K, N]",
       factors,
       {{"M", 4096}, {"N", 4096}, {"K", 4096}, {"G", 8}},
       [](Operands& with) {
    blas::grouped_matmul(with.client, with("a", "MK"), with("b", "GKN"), with("counts", "G", i32));
  }},
      {"blas.gemv", "y[M] = alpha * a[M, N] * x[N] + beta * y", numbers, matrix,
       [](Operands& with) { blas::gemv(with.client, 2, with("a", "MN"), with("x", "N"), 3, with("y", "M")); }},
      {"blas.ger", "a[M, N] += alpha * x[M] * y[N]", numbers, matrix,
       [](Operands& with) { blas::ger(with.client, 2, with("x", "M"), with("y", "N"), with("a", "MN")); }},
      {"blas.axpy", "y[N] += alpha * x[N]", numbers, vector,
       [](Operands& with) { blas::axpy(with.client, 2, with("x", "N"), with("y", "N")); }},
      {"blas.scal", "x[N] *= alpha", numbers, vector,
       [](Operands& with) { blas::scal(with.client, 2, with("x", "N")); }},
      {"blas.dot", "The sum of x[N] * y[N]", numbers, vector,
       [](Operands& with) { blas::dot(with.client, with("x", "N"), with("y", "N")); }},
      {"blas.nrm2", "The Euclidean norm of x[N]", floats, vector,
       [](Operands& with) { blas::nrm2(with.client, with("x", "N")); }},
      {"blas.asum", "The sum of the magnitudes in x[N]", numbers, vector,
       [](Operands& with) { blas::asum(with.client, with("x", "N")); }},
      {"blas.iamax", "The index of the largest magnitude in x[N]", numbers, vector,
       [](Operands& with) { blas::iamax(with.client, with("x", "N")); }},
      {"blas.cross",
       "The cross products of a[N, 3] and b[N, 3]",
       numbers,
       {{"N", 1 << 20}},
       [](Operands& with) { blas::cross(with.client, with("a", "N3"), with("b", "N3")); }},
      {"blas.syrk",
       "The lower triangle of c[N, N] from a[N, K]",
       numbers,
       {{"N", 4096}, {"K", 4096}},
       [](Operands& with) { blas::syrk(with.client, blas::Triangle::lower, 2, with("a", "NK"), 3, with("c", "NN")); }},
      {"blas.trsm", "Solves a lower a[M, M] * x = alpha * b[M, N]", floats, matrix,
       [](Operands& with) {
    blas::trsm(with.client, blas::Side::left, blas::Triangle::lower, blas::Diagonal::stored, 2, with("a", "MM"),
               with("b", "MN"));
  }},
  };
}

const RegisterOps registered(blas_ops);

}  // namespace
}  // namespace ruda::cli
