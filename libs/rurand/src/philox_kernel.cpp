#include <ruda/rurand/philox.hpp>

#include <bit>
#include <cmath>

#include <ruda/dsl/dsl.hpp>

namespace ruda::prng {
namespace {

template <class T>
using WordOf = std::conditional_t<sizeof(T) == 4, u32, u64>;

template <class T>
using SignedOf = std::make_signed_t<WordOf<T>>;

/// `coefficients[0] + coefficients[1] * x` and so on.
template <class T>
Val<T> polynomial(const Val<T>& x, const std::vector<f64>& coefficients) {
  Var<T> sum = coefficients.back();
  for (usize i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// The series of `cos(x)` from `first` 0, or of `sin(x) / x` from 1, in powers of `x * x`.
std::vector<f64> circular_series(int first, usize terms) {
  std::vector<f64> series{1};
  for (int n = first; series.size() < terms; n += 2) series.push_back(-series.back() / ((n + 1) * (n + 2)));
  return series;
}

// The math library's functions differ between devices in their last bits, so these are made of exact operations.

/// The point at `radius` and at the angle that is `word` over 2^32 or 2^64 of a turn.
template <class T>
std::pair<Val<T>, Val<T>> from_polar(const Val<T>& radius, const Val<WordOf<T>>& word) {
  using Word = WordOf<T>;
  constexpr Word quarter = Word{1} << (8 * sizeof(T) - 2);
  // Those for `f32` are fitted to a quarter of a turn, where they are within 6e-8.
  const std::vector<f64> cosine =
      sizeof(T) == 4 ? std::vector{1.0, -0.4999993, 0.041663967, -0.0013855756, 2.3190452e-05} : circular_series(0, 11);
  const std::vector<f64> sine = sizeof(T) == 4
                                    ? std::vector{1.0, -0.16666657, 0.008333009, -0.00019806012, 2.598743e-06}
                                    : circular_series(1, 11);
  // The left half of the plane is the right half with a negative radius.
  const Val<T> angle = cast<T>(bit_cast<SignedOf<T>>(word << 1)) * (std::numbers::pi / 4 / static_cast<f64>(quarter));
  const Val<T> length = bit_cast<T>(bit_cast<Word>(radius) ^ ((word + quarter) & (2 * quarter)));
  const Val<T> square = angle * angle;
  return {polynomial<T>(square, cosine) * length, polynomial<T>(square, sine) * (angle * length)};
}

/// `-2 * log(x)` of a positive number that is not subnormal. `near_one` gives that from sqrt(1/2) to sqrt(2).
template <class T, class Function>
Val<T> minus_twice_log(const Val<T>& x, const Function& near_one) {
  using Signed = SignedOf<T>;
  constexpr Signed one = Signed{1} << (std::numeric_limits<T>::digits - 1);
  const Val<Signed> exponent = (bit_cast<Signed>(x) - std::bit_cast<Signed>(std::numbers::sqrt2_v<T> / 2)) & -one;
  return fma(cast<T>(exponent), -2 * std::numbers::ln2 / one, near_one(bit_cast<T>(bit_cast<Signed>(x) - exponent)));
}

Val<f64> minus_twice_log(const Val<f64>& x) {
  std::vector<f64> atanh_series;
  for (int n = 1; n <= 21; n += 2) atanh_series.push_back(-4.0 / n);
  return minus_twice_log(x, [&](const Val<f64>& y) -> Val<f64> {
    const Val<f64> ratio = (y - 1) / (y + 1);
    return ratio * polynomial<f64>(ratio * ratio, atanh_series);
  });
}

/// Within 2e-7 of its value, and cheaper than `log`, which must also serve zeros, subnormals and infinity.
Val<f32> minus_twice_log(const Val<f32>& x) {
  const std::vector fitted{-2.0, 1.0000057, -0.6667018, 0.49946895, -0.39788094, 0.34401923, -0.3255703, 0.20698342};
  return minus_twice_log(x, [&](const Val<f32>& y) -> Val<f32> {
    const Val<f32> rest = y - 1;
    return rest * polynomial<f32>(rest, fitted);
  });
}

Val<f64> root(const Val<f64>& x) { return sqrt(x); }

/// `sqrt` of 0 or a number from 2^-100 up. A GPU rounds those correctly by one Newton step, and this leaves out its
/// branch for all others.
Val<f32> root(const Val<f32>& x) {
  Var<f32> result;
  if_target(Feature::inline_ptx, [&] {
    const Val<f32> inverse = fast::rsqrt(max(x, 0x1p-100));
    const Val<f32> guess = x * inverse;
    result = fma(fma(-guess, guess, x), inverse * 0.5, guess);
  }).else_([&] { result = sqrt(x); });
  return result;
}

using Halves = Vector<u32, 2>;

/// The low half and the high one. From `*` and `mul_hi`, a GPU would make some of them apart.
Val<Halves> wide_product(const Val<u32>& x, u32 factor) { return bit_cast<Halves>(cast<u64>(x) * factor); }

}  // namespace

Val<Block> random_block(const Val<u64>& seed, const Val<u64>& offset, const Val<u64>& subsequence) {
  const auto low = [](const Val<u64>& bits) { return cast<u32>(bits); };
  const auto high = [](const Val<u64>& bits) { return cast<u32>(bits >> 32); };
  const auto [first_factor, second_factor] = detail::philox_factors;
  Var<Block> x{low(offset), high(offset), low(subsequence), high(subsequence)};
  for (u32 round = 0; round < detail::philox_rounds; ++round) {
    const Val<u32> first_key = low(seed) + round * detail::philox_key_steps[0];
    const Val<u32> second_key = high(seed) + round * detail::philox_key_steps[1];
    const Val<Halves> first = wide_product(x[0], first_factor);
    const Val<Halves> second = wide_product(x[2], second_factor);
    x = {second[1] ^ x[1] ^ first_key, second[0], first[1] ^ x[3] ^ second_key, first[0]};
  }
  return x;
}

template <detail::Real T>
Val<Draws<T>> to_uniform(const Val<Block>& bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return cast<T>(bit_cast<Draws<WordOf<T>>>(bits) >> (8 * sizeof(T) - digits)) * std::ldexp(1.0, -digits);
}

template <detail::Real T>
Val<Draws<T>> to_normal(const Val<Block>& bits) {
  const f64 step = std::ldexp(1.0, -8 * static_cast<int>(sizeof(T)));
  const Val<Draws<WordOf<T>>> words = bit_cast<Draws<WordOf<T>>>(bits);
  Var<Draws<T>> normals;
  for (usize lane = 0; lane < Draws<T>::size(); lane += 2) {
    // Small words convert exactly, so the tails keep every bit.
    const Val<T> radius = root(minus_twice_log(Val<T>(fma(cast<T>(words[lane]), step, step / 2))));
    const auto [x, y] = from_polar<T>(radius, words[lane + 1]);
    normals[lane] = x;
    normals[lane + 1] = y;
  }
  return normals;
}

Val<Vector<bool, 4>> to_bernoulli(const Val<Block>& bits, const Val<f32>& probability) {
  return (bits >> 8) < cast<u32>(ceil(probability * 0x1p24));
}

// Lemire's method: the high half of `word * bound`, unless the low half is below 2^32 or 2^64 modulo the bound.
template <detail::Word T>
Val<Draws<T>> random_below(const Val<u64>& seed, const Val<u64>& offset, const Val<std::type_identity_t<T>>& bound) {
  const Val<T> excess = (0 - bound) % bound;
  Var<Draws<T>> words = bit_cast<Draws<T>>(random_block(seed, offset));
  Var<u64> subsequence;
  while_([&] { return (words * bound < excess).any(); }, [&] {
    words = select(words * bound < excess, bit_cast<Draws<T>>(random_block(seed, offset, --subsequence)), words);
  });
  return mul_hi(words, bound);
}

template Val<Draws<f32>> to_uniform<f32>(const Val<Block>&);
template Val<Draws<f64>> to_uniform<f64>(const Val<Block>&);
template Val<Draws<f32>> to_normal<f32>(const Val<Block>&);
template Val<Draws<f64>> to_normal<f64>(const Val<Block>&);
template Val<Draws<u32>> random_below<u32>(const Val<u64>&, const Val<u64>&, const Val<u32>&);
template Val<Draws<u64>> random_below<u64>(const Val<u64>&, const Val<u64>&, const Val<u64>&);

}  // namespace ruda::prng
