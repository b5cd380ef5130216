#include "ops/reductions.hpp"

#include <cmath>

#include <ruda/tensor/math.hpp>
#include <ruda/tensor/reductions.hpp>

#include "autodiff/step.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {

Tensor reduced(Tensor x, const Reducing& reducing) {
  const ComputeClient client = placed_of(x).node->client;
  const Shape shape = layout_of(x).collapsed(reducing.axes).shape;
  Work work{Work::Kind::reduction, {}, nullptr, reducing.reduction, reducing.axes, reducing.correction};
  const DType dtype = x.dtype();
  work.sources.emplace_back(release(x), dtype);
  return defer(client, reducing.dtype, shape, std::move(work), Layout::row_major(shape));
}

AxisSet axis_set(std::string_view op, const Tensor& x, const prim::Axes& axes) {
  const AxisSet all = (1U << x.rank()) - 1;
  if (!axes.chosen()) return all;
  AxisSet set = 0;
  for (const int axis : *axes.chosen()) {
    const usize at = axis_in(op, x, axis, x.rank() == 0 ? 1 : 0);
    if (has(set, at)) refuse(op, format("axis {} of {} is named twice", at, describe(x)));
    set |= 1U << at;
  }
  return set & all;
}

namespace {

using prim::Reduction;

/// A call, checked.
class Call {
 public:
  Call(const char* op, Tensor x, const prim::Axes& axes, bool keep_axes)
      : op_(op), x_(std::move(x)), axes_(axis_set(op, x_, axes)), keeps_axes_(keep_axes) {
    require_arithmetic(op, x_);
    for (usize axis = 0; axis < x_.rank(); ++axis) count *= has(axes_, axis) ? x_.shape()[axis] : 1;
  }

  DType exact_type() const { return kind_of(x_.dtype()) <= Kind::integer ? DType::i64 : x_.dtype(); }
  DType inexact_type() const { return kind_of(x_.dtype()) <= Kind::integer ? DType::f32 : x_.dtype(); }
  DType dtype() const { return x_.dtype(); }
  AxisSet axes() const { return axes_; }

  void require_order() const {
    if (is_complex(dtype())) refuse(op_, format("the elements of {} have no order", describe(x_)));
    if (count == 0) refuse(op_, format("{} has no elements along those axes", describe(x_)));
  }

  /// From the gradient, and if the op saves them, the operand and the result. All have the operand's axes.
  using Pullback = std::function<Tensor(const Tensor& gradient, const Tensor& x, const Tensor& result)>;

  enum class Saves : u8 { nothing, operand, both };

  Tensor run(Reduction reduction, DType dtype, Saves saves = Saves::nothing, Pullback pullback = {},
             f64 correction = 0) {
    const Tensor x = pullback && needs_gradient({x_}) ? x_ : Tensor();
    Tensor result = reduced(std::move(x_), {reduction, axes_, dtype, correction});
    if (x.is_defined()) {
      const std::vector saved{saves != Saves::nothing ? x : Tensor(), saves == Saves::both ? result : Tensor()};
      result = with_gradient(op_, result, {x}, saved, [pullback, shape = x.shape()](const Backward& backward) {
        return std::vector{pullback(backward.gradient(), backward.saved[0], backward.saved[1]).expand(shape)};
      });
    }
    return shaped(result);
  }

  Tensor shaped(const Tensor& kept) const {
    if (keeps_axes_) return kept;
    Shape shape;
    for (usize axis = 0; axis < kept.rank(); ++axis) {
      if (!has(axes_, axis)) shape.push_back(kept.shape()[axis]);
    }
    return kept.reshape(shape);
  }

  usize count = 1;

 private:
  const char* op_;
  Tensor x_;
  AxisSet axes_;
  bool keeps_axes_;
};

using Saves = Call::Saves;

Tensor extreme(Call call, Reduction reduction) {
  call.require_order();
  return call.run(reduction, call.dtype(), Saves::both,
                  [axes = call.axes()](const Tensor& g, const Tensor& x, const Tensor& result) {
    const Tensor is_it = (x == result) | is_nan(x);
    return where(is_it, g / reduced(is_it, {Reduction::sum, axes, widened(x.dtype())}), 0);
  });
}

Tensor index_of_extreme(Call call, Reduction reduction) {
  call.require_order();
  return call.run(reduction, DType::i64);
}

Tensor spread(const char* op, Tensor x, const prim::Axes& axes, bool keep_axes, f64 correction) {
  if (!std::isfinite(correction)) refuse(op, format("the correction is {}", correction));
  Call call(op, std::move(x), axes, keep_axes);
  const f64 factor = 2 / std::max(static_cast<f64>(call.count) - correction, 0.0);
  const auto pullback = [factor, set = call.axes()](const Tensor& g, const Tensor& z, const Tensor&) {
    const DType wide = widened(z.dtype());
    return (z.to(wide) - reduced(z, {Reduction::mean, set, wide})) * (g * factor);
  };
  return call.run(Reduction::variance, real_dtype(call.inexact_type()), Saves::operand, pullback, correction);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor sum(Tensor x, const prim::Axes& axes, bool keep_axes) {
  Call call("sum", std::move(x), axes, keep_axes);
  return call.run(Reduction::sum, call.exact_type(), Saves::nothing, [](const Tensor& g, auto&, auto&) { return g; });
}

Tensor product(Tensor x, const prim::Axes& axes, bool keep_axes) {
  Call call("product", std::move(x), axes, keep_axes);
  // Each element's is the product of the others, which only a lone zero among them does not make zero.
  const auto pullback = [set = call.axes()](const Tensor& g, const Tensor& z, const Tensor&) {
    const Tensor is_zero = z == 0;
    const Tensor others = where(is_zero, 1, z);
    const Tensor rest = reduced(others, {Reduction::product, set, widened(z.dtype())}) / others;
    return where(reduced(is_zero, {Reduction::sum, set, DType::i64}) == is_zero, g * conj(rest), 0);
  };
  return call.run(Reduction::product, call.exact_type(), Saves::operand, pullback);
}

Tensor mean(Tensor x, const prim::Axes& axes, bool keep_axes) {
  Call call("mean", std::move(x), axes, keep_axes);
  return call.run(Reduction::mean, call.inexact_type(), Saves::nothing,
                  [count = call.count](const Tensor& g, auto&, auto&) { return g / count; });
}

Tensor variance(Tensor x, const prim::Axes& axes, bool keep_axes, f64 correction) {
  return spread("variance", std::move(x), axes, keep_axes, correction);
}

Tensor standard_deviation(Tensor x, const prim::Axes& axes, bool keep_axes, f64 correction) {
  const DType dtype = x.dtype();
  // A half's variance may overflow where its deviation does not.
  const Tensor square =
      spread("standard_deviation", is_float(dtype) ? x.to(widened(dtype)) : x, axes, keep_axes, correction);
  const Tensor root = where(square == 0, 0, sqrt(where(square == 0, 1, square)));
  return is_float(dtype) ? root.to(dtype) : root;
}

Tensor logsumexp(Tensor x, const prim::Axes& axes, bool keep_axes) {
  const Call call("logsumexp", x, axes, keep_axes);
  if (is_complex(x.dtype())) refuse("logsumexp", format("{} is not real", describe(x)));
  x = x.to(widened(call.inexact_type()));
  Tensor peak = call.count != 0 ? max(x.detach(), axes, true) : Tensor::zeros(x.client(), {}, x.dtype());
  peak = where(is_finite(peak), peak, 0);
  return call.shaped((log(sum(exp(x - peak), axes, true)) + peak).to(call.inexact_type()));
}

Tensor min(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return extreme({"min", std::move(x), axes, keep_axes}, Reduction::min);
}

Tensor max(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return extreme({"max", std::move(x), axes, keep_axes}, Reduction::max);
}

Tensor argmin(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return index_of_extreme({"argmin", std::move(x), axes, keep_axes}, Reduction::argmin);
}

Tensor argmax(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return index_of_extreme({"argmax", std::move(x), axes, keep_axes}, Reduction::argmax);
}

Tensor any(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return Call("any", std::move(x), axes, keep_axes).run(Reduction::any, DType::boolean);
}

Tensor all(Tensor x, const prim::Axes& axes, bool keep_axes) {
  return Call("all", std::move(x), axes, keep_axes).run(Reduction::all, DType::boolean);
}

}  // namespace ruda
