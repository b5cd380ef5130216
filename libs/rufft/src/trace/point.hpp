#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include <ruda/dsl/dsl.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// A traced complex number. `Val<Complex<T>>` is packed and unpacked around each operation, which would make a
/// transform's thousands of them slow to compile.
template <class T>
struct Point {
  static Point zero() { return {T{0}, T{0}}; }

  Point operator+(const Point& other) const { return {re + other.re, im + other.im}; }
  Point operator-(const Point& other) const { return {re - other.re, im - other.im}; }
  Point operator*(const Point& other) const { return {re * other.re - im * other.im, re * other.im + im * other.re}; }
  Point conjugate() const { return {re, -im}; }
  Point times_minus_i() const { return {im, -re}; }
  Point or_zero_unless(const Val<bool>& keep) const { return {select(keep, re, T{0}), select(keep, im, T{0})}; }

  Val<T> re;
  Val<T> im;
};

template <class T>
using Points = std::vector<Point<T>>;

/// `index` counts complex numbers.
template <class T, class Index>
Point<T> load_point(const Array<T>& reals, const Index& index) {
  const Val<Vector<T, 2>> parts = reals.template load<2>(index * 2);
  return {parts[0], parts[1]};
}

template <class T, class Index>
void store_point(Array<T>& reals, const Index& index, const Point<T>& point) {
  reals.store(index * 2, Val<Vector<T, 2>>{point.re, point.im});
}

}  // namespace ruda::fft
#pragma GCC visibility pop
