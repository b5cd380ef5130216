#include "plan/factors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <ruda/rufft/transform.hpp>

#include "common/checks.hpp"

namespace ruda::fft {
namespace {

/// Appends `count` factors, the smallest first, or returns false if there are none.
bool split(u64 number, u32 count, u64 limit, std::vector<u32>& factors) {
  if (count == 0) return number == 1;
  const auto least = static_cast<u64>(std::pow(static_cast<f64>(number), 1.0 / count));
  for (u64 largest = least; largest <= std::min(limit, number); ++largest) {
    if (number % largest != 0 || !split(number / largest, count - 1, largest, factors)) continue;
    factors.push_back(static_cast<u32>(largest));
    return true;
  }
  return false;
}

}  // namespace

u64 without_factors_up_to(u64 number, u32 limit) {
  for (u64 divisor = 2; divisor <= limit && number > limit; ++divisor) {
    while (number % divisor == 0) number /= divisor;
  }
  return number <= limit ? 1 : number;
}

std::vector<u32> balanced_factors(u64 number, u32 limit) {
  if (number <= limit) return {static_cast<u32>(number)};
  u64 large = without_factors_up_to(number, limit);
  std::vector<u32> factors;
  for (u32 count = 0; !split(number / large, count, limit, factors);) ++count;
  for (u32 prime = limit + 1; large > 1; ++prime) {
    for (; large % prime == 0; large /= prime) factors.push_back(prime);
  }
  std::ranges::reverse(factors);
  return factors;
}

usize next_fast_length(usize length) {
  if (length > usize{1} << 60) refuse("next_fast_length", format("{} is above 2^60", length));
  usize best = std::bit_ceil(length);
  for (usize sevens = 1; sevens < best; sevens *= 7) {
    for (usize fives = sevens; fives < best; fives *= 5) {
      for (usize odd = fives; odd < best; odd *= 3) best = std::min(best, odd * std::bit_ceil(divide_up(length, odd)));
    }
  }
  return best;
}

}  // namespace ruda::fft
