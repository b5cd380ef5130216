#include <ruda/rurand/choices.hpp>
#include <ruda/rurand/distributions.hpp>

#include "kernels/operands.hpp"

namespace ruda::cli {
namespace {

std::vector<Builtin> random_ops() {
  using enum DType;
  const std::vector floats{f32, f16, bf16, f64};
  const std::vector<Extent> vector{{"N", 1 << 24}};
  return {
      {"prng.bits",
       "out[N] = the Philox stream",
       {u32, u64},
       vector,
       [](Operands& with) { prng::bits(with.client, {}, with("out", "N")); }},
      {"prng.uniform", "out[N] = floats from 0 up to 1", floats, vector,
       [](Operands& with) { prng::uniform(with.client, {}, with("out", "N")); }},
      {"prng.normal", "out[N] = normal floats", floats, vector,
       [](Operands& with) { prng::normal(with.client, {}, with("out", "N")); }},
      {"prng.bernoulli",
       "out[N] = 1 with a probability, else 0",
       {boolean, u8, f32, bf16},
       vector,
       [](Operands& with) { prng::bernoulli(with.client, {}, with("out", "N"), 0.5); }},
      {"prng.integers",
       "out[N] = integers in a range",
       {i64, i32, u8},
       vector,
       [](Operands& with) { prng::integers(with.client, {}, with("out", "N"), 0, 100); }},
      {"prng.categorical",
       "out[M, S] = indices drawn by weights[M, N]",
       floats,
       {{"M", 256}, {"N", 1 << 16}, {"S", 1}},
       [](Operands& with) { prng::categorical(with.client, {}, with("out", "MS", i64), with("weights", "MN")); }},
      {"prng.permutation",
       "out[N] = its indices, shuffled",
       {i64, i32},
       vector,
       [](Operands& with) { prng::permutation(with.client, {}, with("out", "N")); }},
  };
}

const RegisterOps registered(random_ops);

}  // namespace
}  // namespace ruda::cli
