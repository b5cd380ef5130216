#pragma once

#include <algorithm>
#include <random>

#include <boost/hana/define_struct.hpp>
#include <ruda/ruda.hpp>

namespace ruda::test {

/// The map `x -> scale * x + shift`. Composing them is exact and associative, and does not commute. It has padding.
struct Affine {
  BOOST_HANA_DEFINE_STRUCT(Affine, (u16, scale), (u32, shift));

  friend bool operator==(const Affine&, const Affine&) = default;
};

/// Both work modulo 2^16.
inline Affine compose(const Affine& a, const Affine& b) {
  return {static_cast<u16>(u32{a.scale} * b.scale), (a.shift * b.scale + b.shift) & 0xffff};
}

inline Val<Affine> compose_traced(const Val<Affine>& a, const Val<Affine>& b) {
  const Val<u16> scale = b[&Affine::scale];
  return {a[&Affine::scale] * scale, (a[&Affine::shift] * scale + b[&Affine::shift]) & 0xffff};
}

/// An odd scale forgets nothing, so every element shows in all later results.
inline std::vector<Affine> random_affines(usize count, u32 seed = 1) {
  std::mt19937 random(seed);
  std::vector<Affine> values(count);
  for (Affine& value : values) value = {static_cast<u16>(random() | 1), static_cast<u32>(random() & 0xffff)};
  return values;
}

inline constexpr usize no_mismatch = ~usize{0};

/// Where two vectors first differ, which says more than printing them.
template <class T>
usize first_mismatch(const std::vector<T>& got, const std::vector<T>& expected) {
  const auto found = std::mismatch(got.begin(), got.end(), expected.begin(), expected.end());
  return found.first == got.end() && found.second == expected.end() ? no_mismatch
                                                                    : static_cast<usize>(found.first - got.begin());
}

}  // namespace ruda::test
