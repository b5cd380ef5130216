#pragma once

#include <numeric>

#include "trace/point.hpp"

// Transforms of a few points, unrolled in one unit's registers.
#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// The cosine and the sine of `k / n` of a turn.
template <class T>
std::pair<T, T> constant_angle(usize k, usize n) {
  const long double angle = 2 * std::numbers::pi_v<long double> * static_cast<long double>(k % n) / n;
  return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
}

/// `z * exp(-2πi k / n)`.
template <class T>
Point<T> turned(const Point<T>& z, usize k, usize n) {
  if (k == 0) return z;
  if (4 * k >= n) return turned(z, 4 * k - n, 4 * n).times_minus_i();
  const auto [cosine, sine] = constant_angle<T>(k, n);
  return {z.re * cosine + z.im * sine, z.im * cosine - z.re * sine};
}

/// Points `j` and `n - j` meet the same cosines and opposite sines, which saves three quarters of the products.
template <class T>
Points<T> transform_odd(const Points<T>& x) {
  const usize n = x.size();
  Points<T> sums;
  Points<T> differences;
  Points<T> total{x[0]};
  for (usize j = 1; 2 * j < n; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back((x[j] - x[n - j]).times_minus_i());
    total.push_back(total.back() + sums.back());
  }
  Points<T> result{total.back()};
  Points<T> mirrored;
  for (usize k = 1; 2 * k < n; ++k) {
    Points<T> even{x[0]};
    Points<T> odd;
    for (usize j = 1; 2 * j < n; ++j) {
      const auto [cosine, sine] = constant_angle<T>(j * k, n);
      const auto add_to = [](Points<T>& partial, const Point<T>& z, T factor) {
        if (partial.empty()) return partial.push_back({z.re * factor, z.im * factor});
        partial.push_back({z.re * factor + partial.back().re, z.im * factor + partial.back().im});
      };
      add_to(even, sums[j - 1], cosine);
      add_to(odd, differences[j - 1], sine);
    }
    result.push_back(even.back() + odd.back());
    mirrored.push_back(even.back() - odd.back());
  }
  for (usize k = mirrored.size(); k-- > 0;) result.push_back(mirrored[k]);
  return result;
}

/// One of two factors of `n`, or `n` if it is prime. Coprime factors need no twiddles, and four needs no products.
constexpr usize first_factor(usize n) {
  usize prime = 2;
  while (n % prime != 0) ++prime;
  usize power = prime;
  while (n % (power * prime) == 0) power *= prime;
  return power < n ? power : (prime == 2 && n > 4 ? 4 : prime);
}

template <class T>
Points<T> butterfly(const Points<T>& x) {
  const usize n = x.size();
  if (n == 1) return x;
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  const usize a = first_factor(n);
  if (a == n) return transform_odd(x);

  const usize b = n / a;
  const bool are_coprime = std::gcd(a, b) == 1;
  std::vector<Points<T>> rows(a);
  for (usize j = 0; j < b; ++j) {
    Points<T> column;
    for (usize i = 0; i < a; ++i) column.push_back(x[(b * i + (are_coprime ? a : 1) * j) % n]);
    const Points<T> spectrum = butterfly(column);
    for (usize k = 0; k < a; ++k) rows[k].push_back(turned(spectrum[k], are_coprime ? 0 : j * k, n));
  }
  for (Points<T>& row : rows) row = butterfly(row);
  Points<T> result;
  for (usize k = 0; k < n; ++k) result.push_back(rows[k % a][are_coprime ? k % b : k / a]);
  return result;
}

}  // namespace ruda::fft
#pragma GCC visibility pop
