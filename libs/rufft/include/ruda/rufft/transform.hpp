#pragma once

#include <vector>

#include <ruda/runtime/client.hpp>

// Discrete Fourier transforms of any length, with the meanings that `numpy.fft` gives them. Tensors hold `f32`, `f64`,
// `complex64` or `complex128` with any strides, and a result has its input's precision. Each call is queued on the
// client's stream, and changes nothing but its output. Each throws `ArgumentError`, with nothing written, if axes,
// lengths, shapes, types or devices do not suit it, or if the output overlaps the input.
namespace ruda::fft {

/// Which direction divides by the number of points. With `ortho`, both divide by its square root.
enum class Norm : u8 { backward, ortho, forward };

/// How the work is cut up, for tuning. A zero leaves the choice to the library.
struct Tiling {
  u32 radix = 0;   ///< The most points that a unit combines at once, from 2 to 64, unless a prime factor is larger.
  u32 lines = 0;   ///< The most transforms for one group.
  u32 points = 0;  ///< The longest transform for one group, from 64. A longer one takes several passes over memory.
  u32 slab = 0;    ///< Runs two passes in one launch, and takes so many of the batch through both at a time.
};

struct Options {
  /// The axes to transform. A negative one counts from the end, and all others are batches.
  std::vector<int> axes{-1};

  /// None, or the number of points along each of `axes`: NumPy's `n` or `s`. The input is cut short, or continued with
  /// zeros, to suit.
  std::vector<usize> lengths{};

  Norm norm = Norm::backward;
  Tiling tiling{};
};

/// The complex `y[k] = Σ x[j] exp(-2πi j k / n)` along each axis, of a real or complex `x`.
DeviceTensor fft(const ComputeClient& client, const DeviceTensor& x, const Options& options = {});

/// The inverse of `fft`.
DeviceTensor ifft(const ComputeClient& client, const DeviceTensor& x, const Options& options = {});

/// The `fft` of a real `x`, with only the first `n / 2 + 1` elements along the last of `axes`. The others are their
/// conjugates.
DeviceTensor rfft(const ComputeClient& client, const DeviceTensor& x, const Options& options = {});

/// The inverse of `rfft`, of a complex `x`. Unless `lengths` says otherwise, `m` elements along the last of `axes` give
/// `2 * (m - 1)` points, so an odd length must be named.
DeviceTensor irfft(const ComputeClient& client, const DeviceTensor& x, const Options& options = {});

/// As above, into a tensor of the result's shape and type. In these two, `out` may be `x` itself.
void fft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Options& options = {});
void ifft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
               const Options& options = {});

void rfft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
               const Options& options = {});

/// Without `lengths`, the shape of `out` says whether the length is even or odd.
void irfft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                const Options& options = {});

/// The least length from `length` on whose prime factors are at most 7. Those are the fastest.
usize next_fast_length(usize length);

/// Forgets the plans of earlier calls, and returns their tables to the pool. Queued work and graphs are not affected.
void clear_plans();

}  // namespace ruda::fft
