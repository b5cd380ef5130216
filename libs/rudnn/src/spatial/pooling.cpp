#include <ruda/rudnn/pooling.hpp>

#include <algorithm>
#include <utility>

#include <ruda/ruprim/reduce.hpp>

#include "spatial/resample.hpp"

namespace ruda::dnn {
namespace {

using namespace spatial;

constexpr f64 max_unrolled = 32;

/// Options that have been checked against the shape of `x`.
class Pooling {
 public:
  Pooling(std::string_view op, const Shape& x, const PoolOptions& options) : op_(op), x_(x), options_(options) {
    require_image_shape(op, "x", x);
    if (options.window.empty() == options.output_size.empty())
      refuse(op, "it takes a window or an output_size, but only one");
    output_ = {x[0], x[1]};
    if (options.window.empty()) {
      if (!options.stride.empty() || !options.padding.empty() || !options.dilation.empty() || options.rounds_up)
        refuse(op, "with an output_size it takes no stride, padding, dilation or rounds_up");
      for (const usize size : numbers("output_size", options.output_size, 0)) output_.push_back(size);
    } else {
      add_windows();
    }
    require_image_shape(op, "the output", output_);
  }

  const Shape& output() const { return output_; }

  /// Forward, it reads `x`. Backward, it writes the gradient of `x`.
  void run(const ComputeClient& client, bool takes_maxima, bool is_backward, const DeviceTensor& from,
           const DeviceTensor& to, const std::optional<DeviceTensor>& indices = {}) const {
    require_pair(client, op_, is_backward, from, to, output_);
    if (indices) {
      require_tensor(client, op_, "indices", *indices, output_, DType::i32);
      require_apart(op_, "the result", to, "indices", *indices);
    }
    if (indices && !is_backward) {
      require_output(client, op_, "indices", *indices);
      require_apart(op_, "indices", *indices, "x", from);
    }
    if (!takes_maxima && std::ranges::any_of(windows_, [](const Window& window) { return window.dilation != 1; }))
      refuse(op_, format("the dilation is {}, but an average takes none", to_string(options_.dilation)));
    if (to.element_count() == 0) return;
    if (is_global() && !(takes_maxima && is_backward))
      return run_global(client, takes_maxima, is_backward, from, to, indices);

    const Layout layout(is_backward ? to : from);
    Resampling form{op_, layout, is_backward, windows_.empty() ? Boxes::adaptive : Boxes::windows};
    form.takes_maxima = takes_maxima;
    form.has_indices = indices.has_value();
    f64 taps = 1;
    for (const Window& window : windows_) taps *= is_backward ? window.overlaps() : window.size;
    if (taps <= max_unrolled) form.known = windows_;
    ArgumentList arguments;
    arguments.add(layout.arranged(from), layout.arranged(to));
    if (indices) arguments.add(layout.arranged(*indices));
    for (const Window& window : windows_) {
      arguments.add(options_.counts_padding);
      if (form.known.empty()) arguments.add(window.size, window.stride, window.padding, window.dilation);
    }
    library::launch(client, resample_kernel(form), layout.cover(to), arguments);
  }

 private:
  std::vector<usize> numbers(std::string_view name, const Shape& given, usize usual) const {
    return for_each_axis(op_, name, given, x_, usual);
  }

  void add_windows() {
    const std::vector<usize> sizes = numbers("window", options_.window, 0);
    const std::vector<usize> strides = options_.stride.empty() ? sizes : numbers("stride", options_.stride, 0);
    const std::vector<usize> paddings = numbers("padding", options_.padding, 0);
    const std::vector<usize> dilations = numbers("dilation", options_.dilation, 1);
    for (usize axis = 0; axis < sizes.size(); ++axis) {
      const auto [size, stride, padding, dilation] =
          std::array{sizes[axis], strides[axis], paddings[axis], dilations[axis]};
      const usize inputs = x_[axis + 2];
      const auto fail = [&](std::string_view why) {
        refuse(op_, format("cannot pool axis {} of {} by a window of {} with stride {}, padding {} and dilation {}: {}",
                           axis + 2, to_string(x_), sizes[axis], strides[axis], paddings[axis], dilations[axis], why));
      };
      if (std::min({size, stride, dilation}) == 0 || std::max({size, stride, dilation}) >= usize{1} << 29)
        fail("the window, the stride and the dilation must be from 1 up to 2^29");
      if (padding > size / 2) fail("the padding is more than half the window");
      const usize span = (size - 1) * dilation + 1;
      const usize room = inputs + 2 * padding + (options_.rounds_up ? stride - 1 : 0);
      if (span > room) fail(format("it spans {}, but the padded input has only {}", span, inputs + 2 * padding));
      if (span >= usize{1} << 29) fail("it must span less than 2^29");
      const usize steps = (room - span) / stride;
      output_.push_back(options_.rounds_up && steps * stride >= inputs + padding ? steps : steps + 1);
      windows_.push_back(
          {static_cast<i32>(size), static_cast<i32>(stride), static_cast<i32>(padding), static_cast<i32>(dilation)});
    }
  }

  /// One window is the whole input. A unit for each output would leave most of a GPU idle.
  bool is_global() const {
    for (usize axis = 2; axis < x_.rank(); ++axis) {
      if (output_[axis] != 1) return false;
      if (windows_.empty()) continue;
      const Window& window = windows_[axis - 2];
      if (std::cmp_less(window.size, x_[axis]) || window.padding != 0 || window.dilation != 1) return false;
    }
    return true;
  }

  void run_global(const ComputeClient& client, bool takes_maxima, bool is_backward, const DeviceTensor& from,
                  const DeviceTensor& to, const std::optional<DeviceTensor>& indices) const {
    if (is_backward)
      return prim::map_into(client, quotient(to.dtype()), {from, to.element_count() / from.element_count()}, {to});
    std::vector<int> axes;
    for (int axis = 2; axis < static_cast<int>(x_.rank()); ++axis) axes.push_back(axis);
    prim::reduce_into(client, takes_maxima ? prim::Reduction::max : prim::Reduction::mean, {from}, axes, {to});
    if (indices) prim::reduce_into(client, prim::Reduction::argmax, {from}, axes, {*indices});
  }

  std::string_view op_;
  Shape x_;
  const PoolOptions& options_;
  Shape output_;
  std::vector<Window> windows_;
};

/// Checks the gradient before a tensor is made in its likeness.
DeviceTensor empty_gradient(const ComputeClient& client, std::string_view op, const DeviceTensor& output_gradient,
                            const Shape& x, const PoolOptions& options) {
  require_tensor(client, op, "the output's gradient", output_gradient, Pooling(op, x, options).output(),
                 output_gradient.dtype());
  return empty_in_order_of(client, output_gradient, x, output_gradient.dtype());
}

DeviceTensor empty_output(const ComputeClient& client, std::string_view op, const DeviceTensor& x,
                          const PoolOptions& options, DType dtype) {
  return empty_in_order_of(client, x, Pooling(op, x.shape(), options).output(), dtype);
}

}  // namespace

Shape pool_shape(const Shape& x, const PoolOptions& options) { return Pooling("pool_shape", x, options).output(); }

DeviceTensor average_pool(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options) {
  DeviceTensor out = empty_output(client, "average_pool", x, options, x.dtype());
  average_pool_into(client, x, out, options);
  return out;
}

void average_pool_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                       const PoolOptions& options) {
  Pooling("average_pool", x.shape(), options).run(client, false, false, x, out);
}

DeviceTensor average_pool_backward(const ComputeClient& client, const DeviceTensor& output_gradient, const Shape& x,
                                   const PoolOptions& options) {
  DeviceTensor gradient = empty_gradient(client, "average_pool_backward", output_gradient, x, options);
  average_pool_backward_into(client, output_gradient, gradient, options);
  return gradient;
}

void average_pool_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                                const DeviceTensor& gradient, const PoolOptions& options) {
  Pooling("average_pool_backward", gradient.shape(), options).run(client, false, true, output_gradient, gradient);
}

DeviceTensor max_pool(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options) {
  DeviceTensor out = empty_output(client, "max_pool", x, options, x.dtype());
  max_pool_into(client, x, out, {}, options);
  return out;
}

MaxPoolResult max_pool_with_indices(const ComputeClient& client, const DeviceTensor& x, const PoolOptions& options) {
  MaxPoolResult result{empty_output(client, "max_pool", x, options, x.dtype()),
                       empty_output(client, "max_pool", x, options, DType::i32)};
  max_pool_into(client, x, result.output, result.indices, options);
  return result;
}

void max_pool_into(const ComputeClient& client, const DeviceTensor& x, const DeviceTensor& out,
                   const std::optional<DeviceTensor>& indices, const PoolOptions& options) {
  Pooling("max_pool", x.shape(), options).run(client, true, false, x, out, indices);
}

DeviceTensor max_pool_backward(const ComputeClient& client, const DeviceTensor& output_gradient,
                               const DeviceTensor& indices, const Shape& x, const PoolOptions& options) {
  DeviceTensor gradient = empty_gradient(client, "max_pool_backward", output_gradient, x, options);
  max_pool_backward_into(client, output_gradient, indices, gradient, options);
  return gradient;
}

void max_pool_backward_into(const ComputeClient& client, const DeviceTensor& output_gradient,
                            const DeviceTensor& indices, const DeviceTensor& gradient, const PoolOptions& options) {
  Pooling("max_pool_backward", gradient.shape(), options).run(client, true, true, output_gradient, gradient, indices);
}

}  // namespace ruda::dnn
