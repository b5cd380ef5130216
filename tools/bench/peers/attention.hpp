#pragma once

#include <array>

namespace bench::peers {

/// One head of attention in double precision, from dense `[length, size]` matrices of bf16: q, k, v and the output's
/// gradient. It writes the output and the gradients of q, k and v, and waits.
void attention_reference(const std::array<const void*, 4>& given, const std::array<double*, 4>& results, int length,
                         int size, bool causal);

}  // namespace bench::peers
