#include "convolution/shapes.hpp"

#include <numeric>

namespace ruda::dnn::conv {
namespace {

/// Checks one call, and names its shapes when it refuses.
struct Checker {
  [[noreturn]] void refuse(const std::string& why) const {
    common::refuse(op, format("cannot convolve {} with a {}weight of {}: {}", to_string(x),
                              options.transposed ? "transposed " : "", to_string(weight), why));
  }

  /// The product of `factors` must be a count that the kernels can hold.
  void require_count(std::string_view what, usize first, std::span<const usize> factors = {}) const {
    usize product = std::min(first, max_count);
    for (const usize factor : factors) product = std::min(product * std::min(factor, max_count), max_count);
    if (product == max_count) refuse(format("{} must be below 2^30", what));
  }

  usize setting(std::string_view name, const Shape& values, usize axis, usize usual, usize least) const {
    if (values.empty()) return usual;
    if (values.size() != 1 && values.size() != x.rank() - 2) {
      refuse(format("the {} {} has neither one number nor one for each of the {} spatial axes", name, to_string(values),
                    x.rank() - 2));
    }
    const usize value = values[values.size() == 1 ? 0 : axis];
    if (value < least || value >= max_count)
      refuse(format("the {} {} must be from {} to below 2^30", name, to_string(values), least));
    return value;
  }

  usize output_channels() const {
    const usize groups = options.groups;
    if (groups == 0 || groups >= max_count || weight[0] % groups != 0)
      refuse(format("the weight's first size, {}, cannot be cut into {} groups", weight[0], groups));
    require_count("the count of channels", std::max(weight[1], usize{1}), {&groups, 1});
    require_count("the count of filters", weight[0]);
    const usize channels = options.transposed ? weight[0] : weight[1] * groups;
    if (x[1] != channels) {
      refuse(format("x has {} channels, but the weight takes {}{}", x[1], channels,
                    groups == 1 ? "" : format(" in its {} groups", groups)));
    }
    return options.transposed ? weight[1] * groups : weight[0];
  }

  std::string_view op;
  const Shape& x;
  const Shape& weight;
  const ConvolutionOptions& options;
};

std::span<const usize> spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

}  // namespace

Shapes::Shapes(std::string_view op, const Shape& x, const Shape& weight, const ConvolutionOptions& options) {
  const Checker check{op, x, weight, options};
  if (x.rank() < 3 || x.rank() > max_rank + 2 || weight.rank() != x.rank())
    check.refuse("both have two axes, and then the same number of spatial ones, from 1 to 3");
  output_ = {x[0], check.output_channels()};
  // Rows are padded to whole chunks.
  check.require_count("the count of terms of a sum", std::max(weight[0] / options.groups, weight[1]) + 7,
                      spatial(weight));
  check.require_count("the count of pixels of x", std::max(x[0], usize{1}), spatial(x));

  for (usize axis = 0; axis + 2 < x.rank(); ++axis) {
    const usize given = x[axis + 2];
    const usize taps = weight[axis + 2];
    const usize stride = check.setting("stride", options.stride, axis, 1, 1);
    const usize dilation = check.setting("dilation", options.dilation, axis, 1, 1);
    const usize before = check.setting("padding", options.padding, axis, 0, 0);
    const usize padding = before + check.setting("padding_after", options.padding_after, axis, before, 0);
    const usize extra = check.setting("output_padding", options.output_padding, axis, 0, 0);
    if (given == 0 || taps == 0) check.refuse(format("spatial axis {} is empty", axis));
    if (extra != 0 && !options.transposed) check.refuse("only a transposed convolution has an output_padding");
    if (extra >= std::max(stride, dilation)) {
      check.refuse(format("the output_padding {} of spatial axis {} must be less than its stride {} or its dilation {}",
                          extra, axis, stride, dilation));
    }
    const usize window = (taps - 1) * dilation + 1;
    const usize padded = options.transposed ? (given - 1) * stride + window + extra : given + padding;
    check.require_count("a padded spatial size", padded);
    if (options.transposed && padded <= padding) {
      check.refuse(format("along spatial axis {}, a padding of {} in all leaves nothing of the output's {}", axis,
                          padding, padded));
    }
    if (window > padded) {
      check.refuse(format("along spatial axis {}, the window of {} is larger than the padded input of {}", axis, window,
                          padded));
    }
    const usize made = options.transposed ? padded - padding : (padded - window) / stride + 1;
    output_.push_back(made);
    slides_.push_back(
        {options.transposed ? made : given, options.transposed ? given : made, taps, stride, dilation, before});
  }
  check.require_count("the count of pixels of the output", std::max(x[0], usize{1}), spatial(output_));
}

Phase Shapes::sliding() const {
  Phase phase;
  for (const Slide& slide : slides_) {
    phase.push_back({slide.sums,
                     {.count = slide.sums},
                     {.count = slide.taps},
                     -static_cast<i64>(slide.padding),
                     slide.stride,
                     static_cast<i64>(slide.dilation)});
  }
  return phase;
}

/// Element `i` of the source met tap `t` in sum `(i + padding - t * dilation) / stride`, if that is whole. Which taps
/// make it whole depends only on `i % stride`, and for each remainder they lie evenly.
std::vector<Phase> Shapes::spreading() const {
  std::vector<Phase> phases{{}};
  for (const Slide& slide : slides_) {
    const auto stride = static_cast<i64>(slide.stride);
    const usize common = std::gcd(slide.stride, slide.dilation);
    const usize tap_step = slide.stride / common;
    std::vector<Phase> longer;
    for (usize remainder = 0; remainder < std::min(slide.stride, slide.source); ++remainder) {
      Axis axis{slide.source,
                {remainder, slide.stride, divide_up(slide.source - remainder, slide.stride)},
                {},
                0,
                1,
                -static_cast<i64>(slide.dilation / common)};
      for (usize tap = 0; tap < std::min(tap_step, slide.taps); ++tap) {
        const i64 reach = static_cast<i64>(remainder + slide.padding) - static_cast<i64>(tap * slide.dilation);
        if (reach % stride != 0) continue;
        axis.taps = {tap, tap_step, divide_up(slide.taps - tap, tap_step)};
        axis.first = reach / stride;
      }
      for (const Phase& phase : phases) longer.emplace_back(phase).push_back(axis);
    }
    phases = std::move(longer);
  }
  return phases;
}

}  // namespace ruda::dnn::conv
