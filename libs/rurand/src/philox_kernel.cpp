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

/// The cosine and sine of the angle that is `word` over 2^32 or 2^64 of a turn.
template <class T>
std::pair<Val<T>, Val<T>> point_on_circle(const Val<WordOf<T>>& word) {
  using Word = WordOf<T>;
  constexpr Word eighth = Word{1} << (8 * sizeof(T) - 3);
  constexpr Word sign = 4 * eighth;
  constexpr usize terms = sizeof(T) == 4 ? 5 : 9;
  // The angle from the nearest axis is at most an eighth of a turn.
  const Val<T> angle = cast<T>(bit_cast<SignedOf<T>>(word << 2)) * (std::numbers::pi / 4 / static_cast<f64>(sign));
  const Val<T> square = angle * angle;
  const Val<T> along = polynomial<T>(square, circular_series(0, terms));
  const Val<T> across = polynomial<T>(square, circular_series(1, terms)) * angle;
  const Val<bool> is_upright = ((word + eighth) & (2 * eighth)) != 0;
  const auto with_sign = [&](const Val<T>& x, const Val<Word>& turned) {
    return bit_cast<T>(bit_cast<Word>(x) ^ (turned & sign));
  };
  return {with_sign(select(is_upright, across, along), word + 3 * eighth),
          with_sign(select(is_upright, along, across), word + eighth)};
}

/// For a normal number above 0.
Val<f64> logarithm(const Val<f64>& x) {
  constexpr int fraction_bits = 52;
  const Val<i64> exponent = (bit_cast<i64>(x) - std::bit_cast<i64>(std::numbers::sqrt2 / 2)) >> fraction_bits;
  const Val<f64> near_one = bit_cast<f64>(bit_cast<i64>(x) - (exponent << fraction_bits));
  const Val<f64> ratio = (near_one - 1) / (near_one + 1);
  std::vector<f64> atanh_series;
  for (int n = 1; n <= 21; n += 2) atanh_series.push_back(2.0 / n);
  return fma(cast<f64>(cast<i32>(exponent)), std::numbers::ln2, ratio * polynomial<f64>(ratio * ratio, atanh_series));
}

Val<f32> logarithm(const Val<f32>& x) { return log(x); }

}  // namespace

Val<Block> random_block(const Val<u64>& seed, const Val<u64>& offset, const Val<u64>& subsequence) {
  const auto low = [](const Val<u64>& bits) { return cast<u32>(bits); };
  const auto high = [](const Val<u64>& bits) { return cast<u32>(bits >> 32); };
  const auto [first_factor, second_factor] = detail::philox_factors;
  Var<Block> x{low(offset), high(offset), low(subsequence), high(subsequence)};
  for (u32 round = 0; round < detail::philox_rounds; ++round) {
    const Val<u32> first_key = low(seed) + round * detail::philox_key_steps[0];
    const Val<u32> second_key = high(seed) + round * detail::philox_key_steps[1];
    x = {mul_hi(x[2], second_factor) ^ x[1] ^ first_key, x[2] * second_factor,
         mul_hi(x[0], first_factor) ^ x[3] ^ second_key, x[0] * first_factor};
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
    const Val<T> radius = sqrt(-2 * logarithm(fma(cast<T>(words[lane]), step, step / 2)));
    const auto [x, y] = point_on_circle<T>(words[lane + 1]);
    normals[lane] = radius * x;
    normals[lane + 1] = radius * y;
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
