#pragma once

#include <optional>
#include <vector>

#include <ruda/rufft/transform.hpp>

#include "pass.hpp"
#include "plan/chirp.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::fft {

/// Where points lie. Distances count reals.
struct Place {
  DeviceTensor memory;  ///< Flat reals.
  i64 offset;
  i64 step;                ///< Between the points of a line.
  i64 unit;                ///< Between points whose indices differ by one.
  std::optional<i64> gap;  ///< From a real part to its imaginary part, if it has one.
  u64 count;
  u64 imaginary_count;
};

/// One of the axes that count a pass's lines.
struct LineAxis {
  u64 extent;
  i64 in;
  i64 out;
  u64 weight;
  std::optional<usize> of_tensor{};  ///< Which of the tensor's axes it is, unless it is a digit.
};

/// A pass as its caller knows it. Launching finds the `Access`es and the number of axes. See `Geometry` for the rest.
struct Launch {
  Pass pass;
  Place in;
  Place out;
  std::vector<LineAxis> axes;
  u64 point_weight = 1;
  u64 points = 1;
  u64 twiddle_length = 1;
  f64 sign = 1;
  f64 real_scale = 1;
  f64 imaginary_scale = 1;
  std::optional<Chirp> chirp{};
};

/// Launches passes in order, each of which reads what the one before it wrote. It holds one back, in case the next can
/// share its launch.
class Launcher {
 public:
  Launcher(const ComputeClient& on, const Tiling& with) : client(on), tiling(with) {}

  void add(Launch launch);

  /// Launches `untangle_kernel` on `launch.out`.
  void untangle(Launch launch);

  /// Launches what was held back.
  void flush();

  const ComputeClient& client;
  const Tiling tiling;

 private:
  std::optional<Launch> held_;
};

void clear_kernels();

}  // namespace ruda::fft
#pragma GCC visibility pop
