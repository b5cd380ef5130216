#pragma once

#include <ruda/dsl/function.hpp>

#include "spatial/images.hpp"

// Pooling and resizing both give each output a box of inputs, with a weight for each index along each axis. So each
// input has a box of outputs too, and a gradient is a gather like the op itself, with no atomics.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::spatial {

/// Along one axis.
struct Window {
  i32 size = 0;
  i32 stride = 0;
  i32 padding = 0;
  i32 dilation = 0;

  /// The most windows that an input lies between the ends of.
  constexpr i32 overlaps() const { return (size - 1) * dilation / stride + 1; }

  friend auto operator<=>(const Window&, const Window&) = default;
};

enum class Boxes : u8 { windows, adaptive, interpolation };

struct Resampling {
  std::string_view name;
  Layout layout;
  bool is_backward;
  Boxes boxes;
  Interpolation mode = Interpolation::nearest;
  bool takes_maxima = false;
  bool has_indices = false;

  /// Small windows are constants, and are unrolled.
  std::vector<Window> known{};

  friend auto operator<=>(const Resampling&, const Resampling&) = default;
};

/// Takes the image that it reads, the one that it writes, any indices, and then for each axis: for a window, whether
/// padding counts, and unless it is known its four numbers; for an interpolation, two `f64`s, `scale` and `shift`.
/// Output `o` then lies at `scale * (o + shift) - shift`, or for the nearest at `scale * (o + shift)`.
const Program& resample_kernel(const Resampling& form);

/// `x / count`, in the arithmetic type of `dtype`.
const TracedFunction& quotient(DType dtype);

}  // namespace ruda::dnn::spatial
#pragma GCC visibility pop
