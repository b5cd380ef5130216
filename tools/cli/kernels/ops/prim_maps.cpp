#include <ruda/ruprim/arrange.hpp>
#include <ruda/ruprim/copy.hpp>
#include <ruda/ruprim/index.hpp>
#include <ruda/ruprim/reduce.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

using enum DType;

std::vector<DType> numbers() { return {f32, f16, bf16, f64, i32, i64}; }

/// An op that only moves elements has one kernel for all types of a size.
std::vector<DType> words() { return {u32, u8, u16, u64}; }

std::vector<Extent> matrix() { return {{"M", 4096}, {"N", 4096}}; }

std::vector<Builtin> maps() {
  return {
      {"prim.copy", "to[M, N] = from[M, N]", words(), matrix(),
       [](Operands& with) { prim::copy(with.client, with("from", "MN"), with("to", "MN")); }},
      {"prim.convert",
       "x[M, N] as f32",
       {bf16, f16, f64, e4m3, e5m2, i8, u8, i32, i64},
       matrix(),
       [](Operands& with) { prim::convert(with.client, with("x", "MN"), f32); }},
      {"prim.fill", "to[M, N] = a value", words(), matrix(),
       [](Operands& with) { prim::fill(with.client, with("to", "MN"), 1); }},
      {"prim.where", "a[M, N] where mask[M, N], else b[N]", numbers(), matrix(),
       [](Operands& with) { prim::where(with.client, with("mask", "MN", boolean), with("a", "MN"), with("b", "N")); }},
      {"prim.clamp", "x[M, N] between two values", numbers(), matrix(),
       [](Operands& with) { prim::clamp(with.client, with("x", "MN"), 0, 6); }},
      {"prim.pad", "x[M, N] within a border of zeros", words(), matrix(),
       [](Operands& with) { prim::pad(with.client, with("x", "MN"), {{1, 1}, {1, 1}}); }},
      {"prim.concatenate", "a[M, N] beside b[M, N]", words(), matrix(),
       [](Operands& with) { prim::concatenate(with.client, {with("a", "MN"), with("b", "MN")}, 1); }},
  };
}

template <auto op>
Builtin reduction(std::string_view name, std::string_view summary) {
  return {name, summary, numbers(), matrix(), [](Operands& with) { op(with.client, with("x", "MN"), 1, {}); }};
}

std::vector<Builtin> reductions() {
  return {
      reduction<prim::sum>("prim.sum", "The sum of each row of x[M, N]"),
      reduction<prim::product>("prim.product", "The product of each row of x[M, N]"),
      reduction<prim::mean>("prim.mean", "The mean of each row of x[M, N]"),
      reduction<prim::variance>("prim.variance", "The variance of each row of x[M, N]"),
      reduction<prim::min>("prim.min", "The smallest in each row of x[M, N]"),
      reduction<prim::max>("prim.max", "The largest in each row of x[M, N]"),
      reduction<prim::argmin>("prim.argmin", "Where the smallest is in each row of x[M, N]"),
      reduction<prim::argmax>("prim.argmax", "Where the largest is in each row of x[M, N]"),
      reduction<prim::any>("prim.any", "Whether any in each row of x[M, N] is not zero"),
      reduction<prim::all>("prim.all", "Whether all in each row of x[M, N] are not zero"),
  };
}

std::vector<Builtin> indexing() {
  const std::vector<Extent> sizes{{"M", 4096}, {"N", 4096}, {"K", 1024}};
  return {
      {"prim.gather", "Elements of each row of x[M, N], by index[M, K]", words(), sizes,
       [](Operands& with) { prim::gather(with.client, with("x", "MN"), 1, with("index", "MK", i64)); }},
      {"prim.scatter", "values[M, K] into the rows of to[M, N], by index[M, K]", words(), sizes,
       [](Operands& with) {
    prim::scatter(with.client, with("to", "MN"), 1, with("index", "MK", i64), with("values", "MK"));
  }},
      {"prim.scatter_add",
       "values[M, K] added to the rows of to[M, N], by index[M, K]",
       {f32, f16, bf16, f64, u32, u64},
       sizes,
       [](Operands& with) {
    prim::scatter_add(with.client, with("to", "MN"), 1, with("index", "MK", i64), with("values", "MK"));
  }},
      {"prim.index_select",
       "The rows index[K] of x[M, N]",
       {u32, u64},
       sizes,
       [](Operands& with) { prim::index_select(with.client, with("x", "MN"), 0, with("index", "K", i64)); }},
      {"prim.index_assign",
       "The rows index[K] of to[M, N] = values[K, N]",
       {u32, u64},
       sizes,
       [](Operands& with) {
    prim::index_assign(with.client, with("to", "MN"), 0, with("index", "K", i64), with("values", "KN"));
  }},
      {"prim.index_add",
       "The rows index[K] of to[M, N] += values[K, N]",
       {f32, f16, bf16, f64, u32, u64},
       sizes,
       [](Operands& with) {
    prim::index_add(with.client, with("to", "MN"), 0, with("index", "K", i64), with("values", "KN"));
  }},
  };
}

const RegisterOps registered_maps(maps);
const RegisterOps registered_reductions(reductions);
const RegisterOps registered_indexing(indexing);

}  // namespace
}  // namespace ruda::cli
