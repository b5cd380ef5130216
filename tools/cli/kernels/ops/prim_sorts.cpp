#include <ruda/ruprim/sort.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

std::vector<Builtin> sorts() {
  using enum DType;
  const std::vector keys{u32, i32, f32, f16, bf16, f64, u8, i64};
  const std::vector<Extent> rows{{"M", 1}, {"N", 1 << 24}};
  return {
      {"prim.sort", "Each row of keys[M, N] in order", keys, rows,
       [](Operands& with) { prim::sort(with.client, with("keys", "MN")); }},
      {"prim.sort_pairs", "The same, moving values[M, N] with the keys", keys, rows,
       [](Operands& with) { prim::sort_pairs(with.client, with("keys", "MN"), with("values", "MN")); }},
      {"prim.argsort", "The indices that sort each row of keys[M, N]", keys, rows,
       [](Operands& with) { prim::argsort(with.client, with("keys", "MN")); }},
      {"prim.sort_segments",
       "keys[N] in order between each two of offsets[S]",
       keys,
       {{"N", 1 << 24}, {"S", 1 << 16}},
       [](Operands& with) { prim::sort(with.client, with("keys", "N"), {.segments = with("offsets", "S", i32)}); }},
      {"prim.top_k",
       "The largest 8 in each row of keys[M, N]",
       keys,
       {{"M", 256}, {"N", 1 << 16}},
       [](Operands& with) { prim::top_k(with.client, with("keys", "MN"), 8); }},
  };
}

const RegisterOps registered(sorts);

}  // namespace
}  // namespace ruda::cli
