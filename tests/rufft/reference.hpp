#pragma once

#include <numbers>

#include <ruda/rufft/transform.hpp>

// What NumPy computes, in `long double` on the host, and the way there and back for tensors in awkward layouts.
namespace ruda::test::fourier {

using Real = long double;

struct Number {
  Real re = 0;
  Real im = 0;
};

using Numbers = std::vector<Number>;

enum class Kind : u8 { fft, ifft, rfft, irfft };
inline constexpr std::array kinds{Kind::fft, Kind::ifft, Kind::rfft, Kind::irfft};

/// The definition, applied to one prime factor at a time. `roots` holds the `x.size() * step` roots of unity.
inline Numbers dft(const Numbers& x, const Numbers& roots, usize step = 1) {
  const usize n = x.size();
  if (n == 1) return x;
  usize prime = 2;
  while (n % prime != 0) ++prime;
  const usize rest = n / prime;
  Numbers y(n);
  Numbers part(rest);
  for (usize r = 0; r < prime; ++r) {
    for (usize j = 0; j < rest; ++j) part[j] = x[j * prime + r];
    const Numbers spectrum = dft(part, roots, step * prime);
    // Pointers, because tests are not optimised.
    const Number* from = spectrum.data();
    const Number* root = roots.data();
    Number* to = y.data();
    for (usize k = 0; k < n; ++k) {
      const Number& a = from[k % rest];
      const Number& w = root[r * k % n * step];
      to[k].re += a.re * w.re - a.im * w.im;
      to[k].im += a.re * w.im + a.im * w.re;
    }
  }
  return y;
}

/// Numbers in row-major order.
struct Table {
  std::vector<usize> shape;
  Numbers values;

  /// Unscaled. The input is cut or padded to `n`.
  Table transformed(Kind kind, usize axis, usize n) const {
    const bool is_inverse = kind == Kind::ifft || kind == Kind::irfft;
    Numbers roots(n);
    for (usize k = 0; k < n; ++k) {
      const Real angle = (is_inverse ? 2 : -2) * std::numbers::pi_v<Real> * static_cast<Real>(k) / static_cast<Real>(n);
      roots[k] = {std::cos(angle), std::sin(angle)};
    }
    Table result{shape, {}};
    const usize kept = result.shape[axis] = kind == Kind::rfft ? n / 2 + 1 : n;
    result.values.resize(Shape(result.shape).element_count());
    const auto inner = static_cast<usize>(Shape(result.shape).contiguous_strides()[axis]);
    for (usize line = 0; line < result.values.size() / kept; ++line) {
      Numbers x(n);
      for (usize j = 0; j < std::min(shape[axis], kind == Kind::irfft ? n / 2 + 1 : n); ++j) {
        const Number& value = x[j] = values[(line / inner * shape[axis] + j) * inner + line % inner];
        if (kind == Kind::irfft) x[(n - j) % n] = {value.re, 2 * j % n == 0 ? 0 : -value.im};
      }
      const Numbers y = dft(x, roots);
      for (usize k = 0; k < kept; ++k)
        result.values[(line / inner * kept + k) * inner + line % inner] = {y[k].re, kind == Kind::irfft ? 0 : y[k].im};
    }
    return result;
  }
};

/// `options` names every length.
inline Table expected(Kind kind, Table table, const fft::Options& options) {
  const bool is_inverse = kind == Kind::ifft || kind == Kind::irfft;
  const usize count = options.axes.size();
  Real points = 1;
  for (usize step = 0; step < count; ++step) {
    const usize i = is_inverse ? step : count - 1 - step;
    const usize axis = (options.axes[i] + table.shape.size()) % table.shape.size();
    table = table.transformed(i + 1 == count ? kind : (is_inverse ? Kind::ifft : Kind::fft), axis, options.lengths[i]);
    points *= static_cast<Real>(options.lengths[i]);
  }
  const bool divides = options.norm == (is_inverse ? fft::Norm::backward : fft::Norm::forward);
  const Real divisor = options.norm == fft::Norm::ortho ? std::sqrt(points) : (divides ? points : 1);
  for (Number& value : table.values) value = {value.re / divisor, value.im / divisor};
  return table;
}

/// Numbers from -1 to 1 that `f32` holds exactly.
inline Table random_table(const Shape& shape, DType dtype, std::mt19937& random) {
  std::uniform_real_distribution<f32> uniform(-1, 1);
  Table table{{shape.begin(), shape.end()}, Numbers(shape.element_count())};
  for (Number& value : table.values) value = {uniform(random), is_complex(dtype) ? uniform(random) : 0};
  return table;
}

/// The length of the difference over the length of `wanted`.
inline Real relative_error(const Numbers& got, const Numbers& wanted) {
  Real difference = 0;
  Real size = std::numeric_limits<Real>::min();
  for (usize i = 0; i < wanted.size(); ++i) {
    const Number error{got.at(i).re - wanted[i].re, got[i].im - wanted[i].im};
    difference += error.re * error.re + error.im * error.im;
    size += wanted[i].re * wanted[i].re + wanted[i].im * wanted[i].im;
  }
  return std::sqrt(difference / size);
}

enum class Layout : u8 { dense, offset, spread, reversed, column_major };

/// A tensor whose storage, gaps included, is all NaN.
inline DeviceTensor poisoned(const ComputeClient& client, const Shape& shape, DType dtype, Layout layout) {
  std::vector<i64> strides(shape.rank());
  usize span = layout == Layout::spread ? 3 : 1;
  for (usize i = 0; i < shape.rank(); ++i) {
    const usize axis = layout == Layout::column_major ? i : shape.rank() - 1 - i;
    strides[axis] = static_cast<i64>(span);
    span = span * shape[axis] + (layout == Layout::offset ? 1 : 0);
  }
  const RawBuffer storage = client.empty_bytes((span + 8) * size_of(dtype)).raw();
  client.fill_bytes(storage, 0xff);
  DeviceTensor tensor(storage, dtype, shape, Strides(strides), layout == Layout::offset ? 1 : 4);
  for (int axis = 0; layout == Layout::reversed && axis < static_cast<int>(shape.rank()); ++axis)
    tensor = tensor.flip(axis);
  return tensor;
}

/// Calls `visit(i, real, imaginary)` for each element, with references into a copy of the storage, and returns the
/// copy.
template <class T, class Visit>
std::vector<T> visit_as(const ComputeClient& client, const DeviceTensor& tensor, const Visit& visit) {
  std::vector<T> reals = client.read(Buffer<T>(tensor.storage()));
  const usize* shape = tensor.shape().begin();
  const i64* strides = tensor.strides().begin();
  const usize parts = is_complex(tensor.dtype()) ? 2 : 1;
  const usize rank = tensor.rank();
  const usize count = tensor.element_count();
  for (usize i = 0; i < count; ++i) {
    usize at = tensor.offset();
    for (usize axis = rank, rest = i; axis-- > 0; rest /= shape[axis]) at += rest % shape[axis] * strides[axis];
    T unused = 0;
    visit(i, reals[at * parts], parts == 2 ? reals[at * 2 + 1] : unused);
  }
  return reals;
}

inline DeviceTensor placed(const ComputeClient& client, const Table& table, DType dtype,
                           Layout layout = Layout::dense) {
  DeviceTensor tensor = poisoned(client, Shape(table.shape), dtype, layout);
  const auto fill = [&]<class T>(T) {
    client.write(Buffer<T>(tensor.storage()), visit_as<T>(client, tensor, [&](usize i, T& re, T& im) {
      re = static_cast<T>(table.values[i].re);
      im = static_cast<T>(table.values[i].im);
    }));
  };
  real_dtype(dtype) == DType::f32 ? fill(f32{}) : fill(f64{});
  return tensor;
}

/// The elements, having checked that the rest of the storage is still NaN.
inline Numbers elements_of(const ComputeClient& client, const DeviceTensor& tensor) {
  Numbers values(tensor.element_count());
  const auto take = [&]<class T>(T) {
    const std::vector<T> rest = visit_as<T>(client, tensor, [&](usize i, T& re, T& im) {
      values[i] = {re, im};
      re = im = std::numeric_limits<T>::quiet_NaN();
    });
    CHECK(std::ranges::all_of(rest, [](T gap) { return std::isnan(gap); }));
  };
  real_dtype(tensor.dtype()) == DType::f32 ? take(f32{}) : take(f64{});
  return values;
}

}  // namespace ruda::test::fourier
