#pragma once

#include <vector>

#include <ruda/ir/dtype.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// The product of the prime factors of `number` that are above `limit`.
u64 without_factors_up_to(u64 number, u32 limit);

/// The fewest factors of `number` that are at most `limit`, as nearly equal as can be, the largest first. A prime above
/// the limit is a factor by itself, and one is its own factor.
std::vector<u32> balanced_factors(u64 number, u32 limit);

}  // namespace ruda::fft
#pragma GCC visibility pop
