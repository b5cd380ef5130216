#pragma once

#include <bit>
#include <optional>

#include "trace/point.hpp"

// Roots of unity are computed where they are used. There is arithmetic to spare while memory is busy, and so a plan
// needs no table on the device. A phase is a fraction of a turn in 64 bits, which whole numbers reduce exactly.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// The phase of `k` times the `Turn` with these halves. The low half is far below the precision of `f32`.
template <class T>
Val<u64> phase_of(const Val<u64>& k, const Val<u64>& high, const Val<u64>& low) {
  if constexpr (std::is_same_v<T, f32>) return k * high;
  return k * high + mul_hi(k, low);
}

/// The coefficient of `t` to a power in the series for the sine or the cosine of `t` quarter turns.
constexpr long double series_coefficient(int power) {
  long double coefficient = power % 4 < 2 ? 1 : -1;
  for (int i = 1; i <= power; ++i) coefficient *= std::numbers::pi_v<long double> / 2 / i;
  return coefficient;
}

/// The terms from `power` on, in steps of two, over `t` to that power. It ends where they vanish for `t` up to a half.
template <class T>
Val<T> series_from(int power, const Val<T>& square) {
  const auto coefficient = static_cast<T>(series_coefficient(power));
  if (power >= (std::is_same_v<T, f32> ? 9 : 16)) return coefficient;
  return series_from<T>(power + 2, square) * square + coefficient;
}

/// `exp(-2πi phase)`.
template <class T>
Point<T> root(const Val<u64>& phase) {
  using Bits = std::conditional_t<std::is_same_v<T, f32>, u32, u64>;
  constexpr int width = 8 * sizeof(Bits);
  const Val<Bits> bits = cast<Bits>(phase >> (64 - width));
  const Val<T> t = cast<T>(cast<std::make_signed_t<Bits>>(bits << 2)) * std::ldexp(T{1}, -width);
  const Val<T> square = t * t;

  // What rounding takes from the first coefficient would be an error of one sign in every root.
  const auto slope = static_cast<T>(series_coefficient(1));
  const Val<T> rest = t * (series_from<T>(3, square) * square + static_cast<T>(series_coefficient(1) - slope));
  const Val<T> sine = t * slope + rest;
  const Val<T> cosine = series_from<T>(0, square);

  const Val<u32> quarter = cast<u32>(phase >> 32) + (1U << 29);  // The nearest, in the two highest bits.
  const Val<bool> is_odd = (quarter & 1U << 30) != 0;
  const Val<T> re = select(is_odd, -sine, cosine);
  const Val<T> im = select(is_odd, cosine, sine);
  const Val<bool> is_opposite = cast<i32>(quarter) < 0;
  return {select(is_opposite, -re, re), select(is_opposite, im, -im)};
}

/// Multiplies point `m` by the root of `first + m * step`. Each is a product of one root for each bit of `m`, so its
/// error does not grow with `m` as that of a power would.
template <class T>
Points<T> twiddled(const Points<T>& points, const std::optional<Val<u64>>& first, const Val<u64>& step) {
  Points<T> doublings;
  for (usize bit = 1; bit < points.size(); bit *= 2) doublings.push_back(root<T>(step * bit));
  Points<T> roots{first ? root<T>(*first) : Point<T>{T{1}, T{0}}};
  Points<T> result{first ? points[0] * roots[0] : points[0]};
  for (usize m = 1; m < points.size(); ++m) {
    const Point<T>& lowest = doublings[std::countr_zero(m)];
    roots.push_back(!first && std::has_single_bit(m) ? lowest : roots[m & (m - 1)] * lowest);
    result.push_back(points[m] * roots[m]);
  }
  return result;
}

}  // namespace ruda::fft
#pragma GCC visibility pop
