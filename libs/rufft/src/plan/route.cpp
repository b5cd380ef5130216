#include "plan/route.hpp"

#include <algorithm>
#include <bit>

#include "common/checks.hpp"
#include "plan/factors.hpp"

namespace ruda::fft {

Route choose_route(u64 points, u32 largest_prime, u32 whole, u32 column) {
  const u64 rough = without_factors_up_to(points, largest_prime);
  const u64 size = rough == 1 ? points : convolution_length(points);
  const u64 convolved = rough == 1 ? 0 : points;
  if (size <= whole) return {size, {static_cast<u32>(size)}, convolved};
  if (rough == 1 || convolution_length(rough) > column) return {size, balanced_factors(size, column), convolved};

  // Large factors that fit a group are convolved there, so the longer sequence never reaches memory.
  std::vector<u32> digits = balanced_factors(points / rough, column);
  digits.insert(digits.begin(), static_cast<u32>(rough));
  return {points, digits, rough};
}

u64 convolution_length(u64 points) {
  // So few lengths share few kernels, and still waste at most a third.
  const u64 least = 2 * points - 1;
  const auto times_power_of_two = [&](u64 odd) { return odd * std::bit_ceil(divide_up(least, odd)); };
  return std::min({times_power_of_two(1), times_power_of_two(3), times_power_of_two(5)});
}

}  // namespace ruda::fft
