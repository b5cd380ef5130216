#pragma once

#include <optional>

#include <ruda/rublas/epilogue.hpp>

// Convolutions with PyTorch's meanings and shapes: `x` is `[batch, channels, spatial...]` with one to three spatial
// axes, and `weight` is `[filters, channels / groups, taps...]`. Their strides say whether the channels come first or
// last. Both are `f16`, `bf16` or `f32`, which sum in `f32`, or `f64`. Each call is queued on the client's stream, and
// gives the same bits every time on one device. Each throws `ArgumentError`, with nothing written, if shapes, types or
// devices do not match, or an output overlaps an input.
namespace ruda::dnn {

/// The ways to convolve. Asking for one that the device or the call rules out is an error.
enum class ConvolutionPath : u8 {
  automatic,
  wgmma,     ///< Hopper's tensor cores, fed by bulk copies of patches that several taps share.
  gather,    ///< The target's best tensor cores, or for `f32` none, fed by small copies. It takes any geometry.
  mma_sync,  ///< The same with only what sm_80 has.
  direct,    ///< No matrix product. It suits depthwise convolutions, and takes every call.
};

/// How a path cuts up the work, for tuning. A zero leaves the choice to the library, and a path ignores what it lacks.
struct ConvolutionTiling {
  u32 pixels = 0;  ///< Of a box of the output.
  u32 height = 0;  ///< Of those, along the first spatial axis.
  u32 width = 0;   ///< Along the last, if that is another.
  u32 filters = 0;
  u32 stages = 0;
  u32 cluster = 0;  ///< Groups that share their loads of the weight.
  u32 splits = 0;   ///< Parts of each sum that are added up apart, and then together.
};

struct ConvolutionOptions {
  /// Each has one number for every spatial axis, or one for all. By default they are 1, 0 and 1.
  Shape stride{};
  Shape padding{};
  Shape dilation{};

  /// The padding at the end of each axis, if it is not that at the start.
  Shape padding_after{};

  usize groups = 1;

  /// Spreads each element of `x` over a window of the output, whose edges `padding` then cuts off. The weight is
  /// `[channels, filters / groups, taps...]`.
  bool transposed = false;

  /// Lengthens a transposed convolution's output at the end. It is less than the stride or the dilation.
  Shape output_padding{};

  /// `[filters]`, added to the sums before any epilogue.
  std::optional<DeviceTensor> bias{};

  /// Its tensors broadcast to the output, so one number for each filter of an image is `[filters, 1, 1]`. One may be
  /// the output itself.
  std::optional<blas::EpilogueCall> epilogue{};
  std::optional<DeviceTensor> second_output{};

  ConvolutionPath path = ConvolutionPath::automatic;
  ConvolutionTiling tiling{};
};

/// The shape of the result, `[batch, filters, spatial...]`.
Shape convolution_shape(const Shape& x, const Shape& weight, const ConvolutionOptions& options = {});

/// The result has the type of `x`, and its channels last if `x` has.
DeviceTensor convolution(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                         const ConvolutionOptions& options = {});

/// The same into `out`, which has any strides and any real type.
void convolution_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& weight,
                      const DeviceTensor& out, const ConvolutionOptions& options = {});

// The gradients, given that of the sums and the options of the forward call without its epilogue. That of the bias is
// the sum of `output_gradient` over all axes but the second.

DeviceTensor convolution_backward_data(const ComputeClient& client, const DeviceTensor& output_gradient,
                                       const DeviceTensor& weight, const Shape& x_shape,
                                       const ConvolutionOptions& options = {});
void convolution_backward_data_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                    const DeviceTensor& weight, const DeviceTensor& out,
                                    const ConvolutionOptions& options = {});

DeviceTensor convolution_backward_weight(const ComputeClient& client, const DeviceTensor& output_gradient,
                                         const DeviceTensor& x, const Shape& weight_shape,
                                         const ConvolutionOptions& options = {});
void convolution_backward_weight_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                      const DeviceTensor& x, const DeviceTensor& out,
                                      const ConvolutionOptions& options = {});

}  // namespace ruda::dnn
