#pragma once

#include <ruda/rudnn/norm.hpp>

#include "rows/operands.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::norm {

using Optional = std::optional<DeviceTensor>;

constexpr bool is_over_last_axes(Norm norm) { return norm == Norm::layer || norm == Norm::rms; }

/// Which elements of a norm's input share statistics, and which share parameters.
struct Geometry {
  /// `count` is that of the normalised axes, or of the groups. Refuses one that does not suit `x`.
  Geometry(std::string_view op, Norm norm, const DeviceTensor& x, usize count);

  /// The elements that share statistics.
  usize length() const { return rows::without(shape, ~axes).element_count(); }

  // A user's tensors, with the rank of `shape`.
  Optional whole(const Optional& tensor) const { return rows::reshaped(tensor, shape); }
  Optional per_row(const Optional& tensor) const { return rows::reshaped(tensor, rows::collapsed(shape, axes)); }
  Optional parameter(const Optional& tensor) const { return rows::reshaped(tensor, rows::collapsed(shape, spread)); }

  Shape shape;           ///< That of `x`, but a group norm's channels are two axes.
  rows::AxisSet axes;    ///< Along which statistics are taken.
  rows::AxisSet spread;  ///< Along which a parameter repeats.

  // As the user sees them.
  Shape statistics_shape;
  Shape parameter_shape;
};

}  // namespace ruda::dnn::norm
#pragma GCC visibility pop
