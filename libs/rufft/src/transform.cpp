#include <ruda/rufft/transform.hpp>

#include <algorithm>
#include <cmath>

#include "axes.hpp"
#include "common/checks.hpp"
#include "launch.hpp"
#include "scratch.hpp"

namespace ruda::fft {
namespace {

/// More than any memory holds, and little enough that a pass can count its axes and nothing overflows.
constexpr usize max_length = usize{1} << 38;

/// A call whose options have been checked.
class Request {
 public:
  /// `target` is the shape of the output, if there is one yet.
  Request(const ComputeClient& client, Kind kind, const DeviceTensor& x, const Options& options, const Shape* target)
      : client_(client),
        kind_(kind),
        op_(std::array{"fft", "ifft", "rfft", "irfft"}.at(static_cast<usize>(kind))),
        x_(x),
        options_(options),
        shape_(x.shape()) {
    require_on(client, op_, "x", x);
    check_type();
    check_options();
    AxisSet named;
    for (usize i = 0; i < options.axes.size(); ++i) {
      const usize axis = require_axis(op_, x, options.axes[i]);
      if (named[axis]) refuse(op_, format("axis {} of {} is named twice", axis, to_string(x)));
      named.set(axis);
      const bool is_real = (kind == Kind::rfft || kind == Kind::irfft) && i + 1 == options.axes.size();
      const usize length = options.lengths.empty() ? usual_length(axis, is_real, target) : options.lengths[i];
      if (length == 0 || length > max_length) {
        refuse(op_, format("cannot transform {} points along axis {} of {}: a length is from 1 to 2^38", length, axis,
                           to_string(x)));
      }
      const bool is_inverse = kind == Kind::ifft || kind == Kind::irfft;
      steps_.push_back({is_real ? kind : (is_inverse ? Kind::ifft : Kind::fft), axis, length});
      shape_ = with_extent(shape_, axis, is_real && kind == Kind::rfft ? length / 2 + 1 : length);
    }
    order_steps();
    steps_.back().scale = scale();
  }

  DeviceTensor into_new() const {
    DeviceTensor out = client_.empty_tensor(shape_, result_dtype());
    run(out);
    return out;
  }

  void into(const DeviceTensor& out) const {
    if (out.shape() != shape_ || out.dtype() != result_dtype()) {
      refuse(op_, format("the transform of {} is {}{}, but out is {}", to_string(x_), name_of(result_dtype()),
                         to_string(shape_), to_string(out)));
    }
    require_output(client_, op_, "out", out);
    if (!library::is_same_view(x_, out)) require_apart(op_, "out", out, "x", x_);
    run(out);
  }

 private:
  DType result_dtype() const { return kind_ == Kind::irfft ? real_dtype(x_.dtype()) : complex_of(x_.dtype()); }

  void check_type() const {
    const DType real = real_dtype(x_.dtype());
    const bool takes_real = kind_ != Kind::irfft;
    const bool takes_complex = kind_ != Kind::rfft;
    if ((real == DType::f32 || real == DType::f64) && (is_complex(x_.dtype()) ? takes_complex : takes_real)) return;
    refuse(op_, format("x is {}, but must hold {}", to_string(x_),
                       !takes_real ? "complex64 or complex128"
                                   : (takes_complex ? "f32, f64, complex64 or complex128" : "f32 or f64")));
  }

  void check_options() const {
    const auto& [axes, lengths, norm, tiling] = options_;
    if (axes.empty()) refuse(op_, format("no axis of {} is named", to_string(x_)));
    if (!lengths.empty() && lengths.size() != axes.size())
      refuse(op_, format("there are {} lengths for {} axes", lengths.size(), axes.size()));
    if (norm > Norm::forward) refuse(op_, format("{} is not a Norm", static_cast<int>(norm)));
    if (tiling.radix == 1 || tiling.radix > 64)
      refuse(op_, format("tiling.radix is {}, but must be from 2 to 64", tiling.radix));
    if (tiling.points != 0 && tiling.points < 64)
      refuse(op_, format("tiling.points is {}, but must be at least 64", tiling.points));
  }

  usize usual_length(usize axis, bool is_real, const Shape* target) const {
    const usize extent = x_.shape()[axis];
    if (kind_ != Kind::irfft || !is_real || extent == 0) return extent;
    const bool is_odd = target != nullptr && target->rank() == x_.rank() && (*target)[axis] == 2 * extent - 1;
    return 2 * (extent - 1) + (is_odd ? 1 : 0);
  }

  /// Only the first step reads one tensor and writes another, and so needs no scratch however long it is.
  void order_steps() {
    std::ranges::sort(steps_, {}, [](const AxisTransform& step) {
      return std::tuple(step.kind != Kind::rfft, step.kind == Kind::irfft, ~step.length, ~step.axis);
    });
  }

  f64 scale() const {
    f64 points = 1;
    for (const AxisTransform& step : steps_) points *= static_cast<f64>(step.length);
    if (options_.norm == Norm::ortho) return 1 / std::sqrt(points);
    return (options_.norm == Norm::forward) == (kind_ == Kind::fft || kind_ == Kind::rfft) ? 1 / points : 1;
  }

  /// `x`, cut to the lengths. If that leaves nothing, zeros.
  DeviceTensor input() const {
    DeviceTensor cut = x_;
    for (const AxisTransform& step : steps_) {
      const usize used = step.kind == Kind::irfft ? step.length / 2 + 1 : step.length;
      if (used < cut.shape()[step.axis]) cut = cut.slice(static_cast<int>(step.axis), 0, used);
    }
    if (cut.element_count() != 0) return cut;
    Shape shape = cut.shape();
    for (const AxisTransform& step : steps_) shape = with_extent(shape, step.axis, 1);
    const DeviceTensor zero = client_.empty_tensor({}, cut.dtype());
    client_.fill_bytes(zero.storage(), 0);
    return zero.expand(shape);
  }

  void run(const DeviceTensor& out) const {
    if (out.element_count() == 0) return;
    Launcher launcher(client_, options_.tiling);
    transform_axes(launcher, input(), out, steps_);
  }

  const ComputeClient& client_;
  Kind kind_;
  std::string_view op_;
  const DeviceTensor& x_;
  const Options& options_;
  Shape shape_;  ///< Of the result.
  std::vector<AxisTransform> steps_;
};

}  // namespace

DeviceTensor fft(const ComputeClient& client, const DeviceTensor& x, const Options& options) {
  return Request(client, Kind::fft, x, options, nullptr).into_new();
}

DeviceTensor ifft(const ComputeClient& client, const DeviceTensor& x, const Options& options) {
  return Request(client, Kind::ifft, x, options, nullptr).into_new();
}

DeviceTensor rfft(const ComputeClient& client, const DeviceTensor& x, const Options& options) {
  return Request(client, Kind::rfft, x, options, nullptr).into_new();
}

DeviceTensor irfft(const ComputeClient& client, const DeviceTensor& x, const Options& options) {
  return Request(client, Kind::irfft, x, options, nullptr).into_new();
}

void fft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Options& options) {
  Request(client, Kind::fft, x, options, &out.shape()).into(out);
}

void ifft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Options& options) {
  Request(client, Kind::ifft, x, options, &out.shape()).into(out);
}

void rfft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Options& options) {
  Request(client, Kind::rfft, x, options, &out.shape()).into(out);
}

void irfft_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out, const Options& options) {
  Request(client, Kind::irfft, x, options, &out.shape()).into(out);
}

void clear_plans() {
  clear_kernels();
  clear_chirps();
}

}  // namespace ruda::fft
