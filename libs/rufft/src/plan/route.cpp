#include "plan/route.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/checks.hpp"
#include "plan/factors.hpp"
#include "plan/tile.hpp"

namespace ruda::fft {
namespace {

/// A group can transform a line of `whole` points in one pass, and lines of `column` points in each of several.
Route route_within(u64 points, u32 largest_prime, u32 whole, u32 column) {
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

}  // namespace

Route choose_route(const Batch& batch, const Tiling& tiling, const DeviceInfo& device) {
  const auto longest = [&](bool is_across) {
    const u32 fits = longest_line(batch.real, is_across, device.max_shared_bytes);
    return tiling.points != 0 ? std::min(tiling.points, fits) : fits;
  };
  const u32 column = longest(true);
  Route usual = route_within(batch.points, largest_prime(batch.real), longest(batch.is_across), column);
  if (!device.is_gpu() || tiling.radix != 0) return usual;

  // One unit takes a prime's square of steps for its butterfly. A small batch has nothing to do meanwhile, and ends
  // sooner with a short convolution, which is more work but has many units to do it.
  const f64 points_each = static_cast<f64>(batch.points) * static_cast<f64>(batch.count) / device.multiprocessors;
  const f64 affordable = std::max(std::sqrt(points_each / 2), 19.0);
  if (affordable >= largest_prime(batch.real)) return usual;
  Route spread = route_within(batch.points, static_cast<u32>(affordable), column, column);
  const bool is_short = spread.digits.size() == 1 || spread.convolved <= 512;
  return spread.convolved != 0 && is_short ? spread : usual;
}

u64 convolution_length(u64 points) {
  // So few lengths share few kernels, and still waste at most a third.
  const u64 least = 2 * points - 1;
  const auto times_power_of_two = [&](u64 odd) { return odd * std::bit_ceil(divide_up(least, odd)); };
  return std::min({times_power_of_two(1), times_power_of_two(3), times_power_of_two(5)});
}

}  // namespace ruda::fft
