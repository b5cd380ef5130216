#pragma once

#include <optional>

#include <ruda/runtime/device_tensor.hpp>

#include "common/checks.hpp"

namespace ruda::tensors {

using namespace common;

/// A bit for each axis.
using AxisSet = u32;

constexpr bool has(AxisSet axes, usize axis) { return (axes >> axis & 1) != 0; }

/// Axes by their numbers, of which the first so many count.
using AxisOrder = std::array<u8, ir::max_rank>;

/// Where each element of a shape lies in a storage that need not exist yet. No two are in one place, except along axes
/// with a stride of zero, which all those with one element have.
struct Layout {
  Shape shape{};
  std::array<i64, ir::max_rank> strides{};
  i64 offset = 0;

  static Layout row_major(const Shape& shape);
  static Layout of(const DeviceTensor& tensor);

  /// With no gaps, and with the axes in `order` from the outermost in.
  static Layout dense(const Shape& shape, const AxisOrder& order);

  usize rank() const { return shape.rank(); }
  usize extent(usize axis) const { return shape.begin()[axis]; }
  usize count() const { return shape.element_count(); }

  void push_back(usize extent, i64 stride);

  /// Those with several elements in one place.
  AxisSet repeated_axes() const;

  /// From the longest stride to the shortest. Axes with none stay where they are.
  AxisOrder order() const;

  /// The lowest place, and the one after the highest.
  std::array<i64, 2> reach() const;

  bool is_row_major() const;

  /// Whether some order of its axes is row-major.
  bool is_dense() const { return permuted(order()).is_row_major(); }

  Layout permuted(const AxisOrder& order) const;

  /// To a shape that it broadcasts to.
  Layout expanded(const Shape& to) const;

  /// With only the first element along some axes.
  Layout collapsed(AxisSet axes) const;

  /// Libraries tell a matrix's orientation by its strides, so here an axis with one element has a row-major one.
  Strides device_strides() const;

  DeviceTensor on(const RawBuffer& storage, DType dtype) const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// Takes the places of `outer` as row-major indices into `inner`, if strides can express the result.
std::optional<Layout> compose(const Layout& outer, const Layout& inner);

/// Whether `parts` of a dense `whole` are known to have each of its elements once. It knows those that were cut
/// along one axis.
bool tile(std::vector<Layout> parts, const Layout& whole);

/// The shape to which both broadcast, if there is one.
std::optional<Shape> broadcast(const Shape& a, const Shape& b);

inline bool broadcasts_to(const Shape& from, const Shape& to) { return broadcast(from, to) == to; }

}  // namespace ruda::tensors
