#pragma once

#include "rublas/placed.hpp"

// What the host references of the maps, reductions and indexing ops share.
namespace ruda::test {

using Point = std::vector<usize>;

/// The point of a shape that has that index in row-major order, and the inverse.
inline Point point_of(const Shape& shape, usize index) {
  Point point(shape.rank());
  for (usize axis = shape.rank(); axis-- > 0; index /= shape.begin()[axis]) point[axis] = index % shape.begin()[axis];
  return point;
}

inline usize index_of(const Shape& shape, const Point& point) {
  usize index = 0;
  for (usize axis = 0; axis < shape.rank(); ++axis) index = index * shape.begin()[axis] + point[axis];
  return index;
}

inline std::string exact_difference(const ComputeClient& client, const DeviceTensor& got, const Reals& expected) {
  return first_difference(got.dtype(), read_reals(client, got), expected, Reals(expected.size()));
}

}  // namespace ruda::test
