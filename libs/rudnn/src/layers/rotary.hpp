#pragma once

#include <optional>

#include <ruda/runtime/program.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::dnn::layers {

/// A unit turns a run of pairs at one position, in several heads, which share its sines and cosines.
struct Rotation {
  DType dtype;
  u32 pairs;
  u32 run;
  u32 heads;
  bool interleaved;
  std::optional<DType> frequency_dtype{};
  std::optional<DType> position_dtype{};

  friend auto operator<=>(const Rotation&, const Rotation&) = default;
};

inline constexpr u32 rotary_units = 128;

/// Takes `x, out`, as `f64` the ratio between neighbouring frequencies and the direction, as `i64` the offset and the
/// step from one position to the next, and then any frequencies and any `[batch, length]` to add to the positions.
const Program& rotary_kernel(const Rotation& rotation);

}  // namespace ruda::dnn::layers
#pragma GCC visibility pop
