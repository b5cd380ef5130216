#pragma once

#include <ruda/rudnn/convolution.hpp>

#include "common/finish.hpp"

// A convolution as every path sees it. convolution.cpp checks the user's call and brings it into this form.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// Every count of pixels, channels or terms of a sum is below this.
inline constexpr usize max_count = usize{1} << 30;

inline constexpr usize max_rank = 3;

/// Every `step`th index from `first` on.
struct Progression {
  usize first = 0;
  usize step = 1;
  usize count = 0;
};

/// Along one spatial axis, position `o` of `targets` sums `x[first + o * stride + t * dilation]` times tap `t` of
/// `taps`. What lies outside `x` is zero.
struct Axis {
  usize extent;  ///< Of the whole output.
  Progression targets;
  Progression taps;
  i64 first;
  usize stride;
  i64 dilation;
};

/// What one launch sums. A transposed convolution has one for each remainder of its strides.
using Phase = std::vector<Axis>;

/// The channels of `x` and the filters are those of one group.
struct Problem {
  const ComputeClient& client;
  std::string_view op;
  ConvolutionPath path;
  ConvolutionTiling wanted;
  DeviceTensor x;       ///< `[batch, spatial..., groups, channels]`.
  DeviceTensor weight;  ///< `[groups, filters, taps..., channels]`, or the place for its gradient.

  usize rank() const { return x.rank() - 3; }
  usize batch() const { return x.shape()[0]; }
  usize groups() const { return weight.shape()[0]; }
  usize filters() const { return weight.shape()[1]; }
  usize channels() const { return x.shape()[-1]; }
  const DeviceInfo& device() const { return library::device_of(client); }

  /// With only the taps of a phase, which has some.
  DeviceTensor weight_of(const Phase& phase) const;

  /// `given` unless it is zero. Then `usual`, and else it must be among `possible`.
  u32 choose(std::string_view name, u32 given, std::initializer_list<u32> possible, usize usual) const;
};

usize count_targets(const Phase& phase);
usize count_taps(const Phase& phase);

/// The tensors of `finish` are `[batch, spatial..., groups * filters]`.
void convolve(Problem problem, const std::vector<Phase>& phases, Finish finish);

/// Writes `problem.weight`. `given` is the output's gradient, `[batch, spatial..., groups, filters]`.
void find_weight_gradient(Problem problem, const Phase& phase, const DeviceTensor& given);

// The paths. The tensors of `finish` are `[batch, pixels, groups * filters]`, and nothing is empty. But for the direct
// path, the factors are as `aligned` leaves them. A weight's gradient comes in parts that are yet to be added, each in
// the shape of the weight.

std::string_view why_not_wgmma(const Problem& problem, const Phase& phase, const Finish& finish);
void convolve_by_wgmma(const Problem& problem, const Phase& phase, const Finish& finish);
std::string_view why_no_weight_parts_by_wgmma(const Problem& problem, const Phase& phase);
DeviceTensor weight_parts_by_wgmma(const Problem& problem, const Phase& phase, const DeviceTensor& given);

void convolve_by_gathering(const Problem& problem, const Phase& phase, const Finish& finish);
DeviceTensor weight_parts_by_gathering(const Problem& problem, const Phase& phase, const DeviceTensor& given);

/// This one also takes sums with no terms.
void convolve_directly(const Problem& problem, const Phase& phase, const Finish& finish);
DeviceTensor weight_parts_directly(const Problem& problem, const Phase& phase, const DeviceTensor& given);

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
