#include <ruda/ruprim/histogram.hpp>
#include <ruda/ruprim/search.hpp>
#include <ruda/ruprim/select.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

std::vector<Builtin> scan_ops() {
  using enum DType;
  const std::vector numbers{f32, f16, bf16, f64, i32, u32, i64, u8};
  const std::vector integers{i32, i64, u8};
  const std::vector<Extent> vector{{"N", 1 << 24}};
  return {
      {"prim.scan",
       "The inclusive sums along the middle axis of x[B, N, C]",
       numbers,
       {{"B", 1}, {"N", 1 << 24}, {"C", 1}},
       [](Operands& with) {
    prim::inclusive_scan_into(with.client, with("x", "BNC"), with("out", "BNC"), prim::Operator::sum, {.axis = 1});
  }},
      {"prim.segmented_reduce",
       "The sums of x[N] between S offsets",
       numbers,
       {{"N", 1 << 24}, {"S", 1 << 14}},
       [](Operands& with) { prim::segmented_reduce(with.client, with("x", "N"), with("offsets", "S", i32)); }},
      {"prim.select", "The elements of x[N] where a mask is true", numbers, vector,
       [](Operands& with) {
    prim::select_into(with.client, with("x", "N"), with("mask", "N", boolean), with("out", "N"));
  }},
      {"prim.partition", "Those, and the others apart", numbers, vector,
       [](Operands& with) {
    prim::partition_into(with.client, with("x", "N"), with("mask", "N", boolean), with("selected", "N"),
                         with("rejected", "N"));
  }},
      {"prim.nonzero", "The indices of the elements of x[N] that are not zero", numbers, vector,
       [](Operands& with) { prim::nonzero_into(with.client, with("x", "N"), with("out", "N1", i64)); }},
      {"prim.unique_consecutive", "The first element of each run in x[N]", numbers, vector,
       [](Operands& with) { prim::unique_consecutive_into(with.client, with("x", "N"), with("out", "N")); }},
      {"prim.run_length_encode", "Those, and the lengths of the runs", numbers, vector,
       [](Operands& with) {
    prim::run_length_encode_into(with.client, with("x", "N"), with("keys", "N"), with("lengths", "N", i64));
  }},
      {"prim.reduce_by_key", "The sums of values[N] over the runs of i32 keys", numbers, vector,
       [](Operands& with) {
    prim::reduce_by_key_into(with.client, with("keys", "N", i32), with("values", "N"), with("out_keys", "N", i32),
                             with("sums", "N"));
  }},
      {"prim.histogram",
       "The counts of x[N] in B even bins",
       numbers,
       {{"N", 1 << 24}, {"B", 256}},
       [](Operands& with) { prim::histogram_into(with.client, with("x", "N"), 0, 1, with("counts", "B", i64)); }},
      {"prim.bincount",
       "How often each integer below B occurs in x[N]",
       integers,
       {{"N", 1 << 24}, {"B", 256}},
       [](Operands& with) { prim::bincount_into(with.client, with("x", "N"), with("counts", "B", i64)); }},
      {"prim.search_sorted",
       "Where each of values[N] belongs in sorted[M]",
       numbers,
       {{"M", 1 << 20}, {"N", 1 << 24}},
       [](Operands& with) { prim::search_sorted(with.client, with("sorted", "M"), with("values", "N")); }},
  };
}

const RegisterOps registered(scan_ops);

}  // namespace
}  // namespace ruda::cli
