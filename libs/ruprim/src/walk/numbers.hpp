#pragma once

#include "walk/operands.hpp"

// NumPy's meanings, for traced numbers of any type.
#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

inline Val<bool> is_nonzero(const AnyItem& number) {
  const Val<bool> first = number.fields()[0].to<bool>();
  return number.fields().size() == 1 ? first : Val<bool>(first | number.fields()[1].to<bool>());
}

/// Whether `b` takes the place of `a` as the largest, or else the smallest, so far. The first NaN beats everything.
inline Val<bool> beats(const AnyVal& b, const AnyVal& a, bool is_largest) {
  const Val<bool> is_number = a == a;  // NOLINT(misc-redundant-expression)
  return is_number & !(is_largest ? b <= a : b >= a);
}

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
