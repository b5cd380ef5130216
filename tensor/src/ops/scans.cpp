#include <limits>

#include <ruda/ruprim/scan.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/scans.hpp>

#include "autodiff/step.hpp"
#include "ops/indexing.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

using prim::Operator;

DType exact_type(const Tensor& x) { return kind_of(x.dtype()) <= Kind::integer ? DType::i64 : x.dtype(); }
DType inexact_type(const Tensor& x) { return kind_of(x.dtype()) <= Kind::integer ? DType::f32 : x.dtype(); }

Tensor wide(const Tensor& x) { return x.to(widened(x.dtype())); }

void require_real(std::string_view op, const Tensor& x) {
  if (is_complex(x.dtype())) refuse(op, format("{} is not real", describe(x)));
}

void require_offsets(std::string_view op, const Tensor& x, const Tensor& offsets) {
  require_together(op, x, offsets);
  if (offsets.rank() != 1 || offsets.element_count() == 0 || !is_integer(offsets.dtype())) {
    refuse(op, format("the offsets are {}, but must be a vector of integers, one more than there are segments",
                      describe(offsets)));
  }
}

/// Scans that all go one way, with no history.
struct Scan {
  Tensor operator()(Operator::Kind kind, const Tensor& x, std::optional<DType> dtype = {}) const {
    Tensor out = Tensor::empty(x.client(), x.shape(), dtype.value_or(x.dtype()));
    prim::ScanOptions how{.axis = axis, .reverse = options.reverse};
    if (options.segments.is_defined()) how.segments = options.segments.device_tensor();
    const auto call = options.exclusive ? prim::exclusive_scan_into : prim::inclusive_scan_into;
    call(x.client(), x.device_tensor(), out.device_tensor(), kind, how);
    return out;
  }

  /// Each of its results has the elements whose own results here have that one.
  Scan back() const { return {axis, {!options.reverse, options.exclusive, options.segments}}; }

  Scan inclusive() const { return {axis, {options.reverse, false, options.segments}}; }

  int axis;
  CumulativeOptions options;
};

Scan checked_scan(std::string_view op, const Tensor& x, int axis, const CumulativeOptions& options) {
  require_arithmetic(op, x);
  axis_in(op, x, axis);
  if (options.segments.is_defined()) require_offsets(op, x, options.segments);
  return {axis, options};
}

/// `pullback(scan, gradient, saved)` gives the gradient of `x`.
template <class Pullback>
Tensor with_scan_gradient(const char* op, const Scan& scan, const Tensor& result, const Tensor& x, const Tensor& saved,
                          Pullback pullback) {
  const Scan bare{scan.axis, {scan.options.reverse, scan.options.exclusive}};
  return with_gradient(op, result, {x}, {saved, scan.options.segments}, [bare, pullback](const Backward& backward) {
    Scan same = bare;
    same.options.segments = backward.saved[1];
    return std::vector{pullback(same, backward.gradient(), backward.saved[0])};
  });
}

/// Before the first zero, a result over an element is the product of the others. That zero has the products that would
/// be without it, and what comes after it changes nothing.
Tensor cumprod_gradient(const Scan& scan, const Tensor& g, const Tensor& x) {
  const Tensor is_zero = x == 0;
  const Tensor zeros = scan.inclusive()(Operator::sum, is_zero, DType::i64);
  const Tensor is_first_zero = is_zero & (zeros == 1);
  const Tensor terms = wide(g) * conj(scan(Operator::product, where(is_first_zero, 1, x), widened(x.dtype())));
  const Tensor has_no_zero = scan.options.exclusive ? zeros == is_zero : zeros == 0;
  const Tensor before = scan.back()(Operator::sum, where(has_no_zero, terms, 0));
  return where(zeros == 0, before / conj(x), where(is_first_zero, scan.back()(Operator::sum, terms), 0));
}

/// The sum of `g[j] * exp(x[i] - y[j])`, as a scan of logarithms for each sign of `g`.
Tensor logcumsumexp_gradient(const Scan& scan, const Tensor& g, const Tensor& x) {
  constexpr f64 lowest = -std::numeric_limits<f64>::infinity();
  const Tensor y = scan(Operator::logsumexp, x, widened(x.dtype()));
  const auto positive_part = [&](const Tensor& weights) {
    return exp(x + scan.back()(Operator::logsumexp, where((weights <= 0) | (y == lowest), lowest, log(weights) - y)));
  };
  return positive_part(wide(g)) - positive_part(-wide(g));
}

IndexedValues running_extreme(const char* op, Operator::Kind kind, const Tensor& x, int axis,
                              const CumulativeOptions& options) {
  const Scan scan = checked_scan(op, x, axis, options);
  require_real(op, x);
  if (options.exclusive) refuse(op, "it cannot be exclusive, since the first result would have no index");
  const Tensor values = scan(kind, x);
  const Tensor others = Tensor::full(x.client(), {}, options.reverse ? std::numeric_limits<i64>::max() : 0);
  const Tensor records = where((x == values) | (x != x), positions_along(x, axis_in(op, x, axis)), others);
  const Tensor indices = scan(options.reverse ? Operator::min : Operator::max, records);
  const auto pullback = [](const Scan& same, const Tensor& g, const Tensor& places) {
    Tensor total = Tensor::zeros(g.client(), g.shape(), widened(g.dtype()));
    prim::scatter_add_into(total, same.axis, places, g, {.deterministic = true});
    return total;
  };
  return {with_scan_gradient(op, scan, values, x, indices, pullback), indices};
}

/// The segments of one axis. Its functions make no history.
struct Segments {
  Tensor reduce(Operator::Kind kind, const Tensor& x, DType dtype) const {
    Tensor out = Tensor::empty(x.client(), with_extent(x.shape(), axis, offsets.element_count() - 1), dtype);
    prim::segmented_reduce_into(x.client(), x.device_tensor(), offsets.device_tensor(), out.device_tensor(), kind,
                                static_cast<int>(axis));
    return out;
  }

  /// A function that gives each element what its segment has.
  auto spreader() const {
    return [at = static_cast<int>(axis), owners = segment_of_each(ends(), length)](const Tensor& each) {
      return index_select(each, at, owners);
    };
  }

  Tensor sizes(usize rank) const { return along(ends() - offsets.slice(0, 0, -1), axis, rank); }
  Tensor ends() const { return offsets.slice(0, 1, offsets.element_count()); }

  usize axis;
  usize length;
  Tensor offsets;
};

Segments checked_segments(std::string_view op, const Tensor& x, const Tensor& offsets, int axis) {
  require_arithmetic(op, x);
  require_offsets(op, x, offsets);
  const usize at = axis_in(op, x, axis);
  return {at, x.shape()[at], offsets};
}

/// `pullback(segments, backward)` gives the gradient of `x`.
template <class Pullback>
Tensor with_segment_gradient(const char* op, const Segments& segments, const Tensor& result, const Tensor& x,
                             std::vector<Tensor> saved, Pullback pullback) {
  saved.push_back(segments.offsets);
  return with_gradient(op, result, {x}, saved,
                       [axis = segments.axis, length = segments.length, pullback](const Backward& backward) {
    return std::vector{pullback(Segments{axis, length, backward.saved.back()}, backward)};
  });
}

Tensor segment_extreme(const char* op, Operator::Kind kind, const Tensor& x, const Tensor& offsets, int axis) {
  const Segments segments = checked_segments(op, x, offsets, axis);
  require_real(op, x);
  const Tensor result = segments.reduce(kind, x, x.dtype());
  return with_segment_gradient(op, segments, result, x, {x, result},
                               [](const Segments& same, const Backward& backward) {
    const auto spread = same.spreader();
    const Tensor is_it = (backward.saved[0] == spread(backward.saved[1])) | is_nan(backward.saved[0]);
    return where(is_it, spread(wide(backward.gradient()) / same.reduce(Operator::sum, is_it, DType::i64)), 0);
  });
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor cumsum(const Tensor& x, int axis, const CumulativeOptions& options) {
  const Scan scan = checked_scan("cumsum", x, axis, options);
  const auto pullback = [](const Scan& same, const Tensor& g, const Tensor&) { return same.back()(Operator::sum, g); };
  return with_scan_gradient("cumsum", scan, scan(Operator::sum, x, exact_type(x)), x, {}, pullback);
}

Tensor cumprod(const Tensor& x, int axis, const CumulativeOptions& options) {
  const Scan scan = checked_scan("cumprod", x, axis, options);
  return with_scan_gradient("cumprod", scan, scan(Operator::product, x, exact_type(x)), x, x, cumprod_gradient);
}

Tensor logcumsumexp(const Tensor& x, int axis, const CumulativeOptions& options) {
  constexpr const char* op = "logcumsumexp";
  const Scan scan = checked_scan(op, x, axis, options);
  require_real(op, x);
  return with_scan_gradient(op, scan, scan(Operator::logsumexp, x, inexact_type(x)), x, x, logcumsumexp_gradient);
}

IndexedValues cummin(const Tensor& x, int axis, const CumulativeOptions& options) {
  return running_extreme("cummin", Operator::min, x, axis, options);
}

IndexedValues cummax(const Tensor& x, int axis, const CumulativeOptions& options) {
  return running_extreme("cummax", Operator::max, x, axis, options);
}

Tensor segment_sum(const Tensor& x, const Tensor& offsets, int axis) {
  const Segments segments = checked_segments("segment_sum", x, offsets, axis);
  const auto pullback = [](const Segments& same, const Backward& backward) {
    return same.spreader()(backward.gradient());
  };
  const Tensor result = segments.reduce(Operator::sum, x, exact_type(x));
  return with_segment_gradient("segment_sum", segments, result, x, {}, pullback);
}

Tensor segment_product(const Tensor& x, const Tensor& offsets, int axis) {
  const Segments segments = checked_segments("segment_product", x, offsets, axis);
  // Each element's is the product of the others, which only a lone zero among them does not make zero.
  const auto pullback = [](const Segments& same, const Backward& backward) {
    const auto spread = same.spreader();
    const Tensor is_zero = backward.saved[0] == 0;
    const Tensor others = where(is_zero, 1, backward.saved[0]);
    const Tensor all = backward.gradient() * conj(same.reduce(Operator::product, others, widened(others.dtype())));
    return where(spread(same.reduce(Operator::sum, is_zero, DType::i64)) == is_zero, spread(all) / conj(others), 0);
  };
  const Tensor result = segments.reduce(Operator::product, x, exact_type(x));
  return with_segment_gradient("segment_product", segments, result, x, {x}, pullback);
}

Tensor segment_mean(const Tensor& x, const Tensor& offsets, int axis) {
  const Segments segments = checked_segments("segment_mean", x, offsets, axis);
  const auto pullback = [](const Segments& same, const Backward& backward) {
    const Tensor& g = backward.gradient();
    return same.spreader()((wide(g) / same.sizes(g.rank())).to(g.dtype()));
  };
  const Tensor result = segments.reduce(Operator::sum, x, widened(inexact_type(x))) / segments.sizes(x.rank());
  return with_segment_gradient("segment_mean", segments, result.to(inexact_type(x)), x, {}, pullback);
}

Tensor segment_min(const Tensor& x, const Tensor& offsets, int axis) {
  return segment_extreme("segment_min", Operator::min, x, offsets, axis);
}

Tensor segment_max(const Tensor& x, const Tensor& offsets, int axis) {
  return segment_extreme("segment_max", Operator::max, x, offsets, axis);
}

}  // namespace ruda
