#include <ruda/rusparse/rusparse.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

/// A matrix of M by `columns`, with E entries.
sparse::CsrMatrix matrix(Operands& with, std::string_view columns) {
  const usize rows = with("rows", "M").element_count();
  return {{rows, with("columns", columns).element_count()},
          with.client.empty_tensor({rows + 1}, DType::i32),
          with("indices", "E", DType::i32),
          with("values", "E")};
}

// The ops that wait are not listed, because the sizes of their launches come from the data.
std::vector<Builtin> sparse_ops() {
  using enum DType;
  const std::vector numbers{f32, f16, bf16, f64, i32};
  const std::vector<Extent> product{{"M", 1 << 16}, {"N", 64}, {"K", 1 << 16}, {"E", 1 << 21}};
  const std::vector<Extent> square{{"M", 1 << 17}, {"N", 1 << 17}, {"E", 1 << 22}};
  return {
      {"sparse.spmv",
       "A CSR a[M, N] of E entries times x[N]",
       numbers,
       {{"M", 1 << 20}, {"N", 1 << 20}, {"E", 1 << 25}},
       [](Operands& with) { sparse::spmv(with.client, matrix(with, "N"), with("x", "N")); }},
      {"sparse.spmm", "A CSR a[M, K] of E entries times b[K, N]", numbers, product,
       [](Operands& with) { sparse::spmm(with.client, matrix(with, "K"), with("b", "KN")); }},
      {"sparse.sddmm",
       "a[M, K] * transpose(b[N, K]) at E places",
       numbers,
       {{"M", 1 << 16}, {"N", 1 << 16}, {"K", 64}, {"E", 1 << 21}},
       [](Operands& with) {
    sparse::sddmm(with.client, with("a", "MK"), with("b", "NK").transpose(), matrix(with, "N"));
  }},
      {"sparse.transpose",
       "The transpose of a CSR a[M, N] of E entries",
       {u32, u16, u64},
       square,
       [](Operands& with) { sparse::transpose(with.client, matrix(with, "N")); }},
      {"sparse.to_coo",
       "The rows of the E entries of a CSR a[M, N]",
       {i32},
       square,
       [](Operands& with) { sparse::to_coo(with.client, matrix(with, "N")); }},
      {"sparse.to_dense",
       "The elements of a CSR a[M, N] of E entries",
       numbers,
       {{"M", 4096}, {"N", 4096}, {"E", 1 << 20}},
       [](Operands& with) { sparse::to_dense(with.client, matrix(with, "N")); }},
  };
}

const RegisterOps registered(sparse_ops);

}  // namespace
}  // namespace ruda::cli
