#include <ruda/ruprim/histogram.hpp>
#include <ruda/ruprim/search.hpp>
#include <ruda/ruprim/select.hpp>
#include <ruda/ruprim/sort.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/sorting.hpp>

#include "autodiff/step.hpp"
#include "ops/indexing.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

void require_order(std::string_view op, const Tensor& x) {
  if (is_complex(x.dtype())) refuse(op, format("the elements of {} have no order", describe(x)));
}

/// Elements of `x`, none of which is there twice, with their history.
IndexedValues picked(const char* op, const Tensor& x, int axis, const prim::Ranked<DeviceTensor>& ranked) {
  const Tensor indices(x.client(), ranked.indices);
  const auto gradient = [axis, shape = x.shape()](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const Tensor all = (g.shape() == shape ? Tensor::empty : Tensor::zeros)(g.client(), shape, g.dtype());
    prim::scatter_into(all, axis, backward.saved[0], g);
    return std::vector{all};
  };
  return {with_gradient(op, {x.client(), ranked.keys}, {x}, {indices}, gradient), indices};
}

IndexedValues sorted(const char* op, const Tensor& x, const prim::SortOptions& options) {
  require_order(op, x);
  axis_in(op, x, options.axis);
  return picked(op, x, options.axis, prim::sort_with_indices(x.client(), x.device_tensor(), options));
}

}  // namespace
}  // namespace tensors

using namespace tensors;

IndexedValues prim::sort(const Tensor& x, int axis, bool descending) {
  return tensors::sorted("sort", x, {.axis = axis, .descending = descending});
}

Tensor argsort(const Tensor& x, int axis, bool descending) {
  require_order("argsort", x);
  return {x.client(), prim::argsort(x.client(), x.device_tensor(), {.axis = axis, .descending = descending})};
}

IndexedValues segment_sort(const Tensor& x, const Tensor& offsets, bool descending) {
  require_together("segment_sort", x, offsets);
  const bool is_narrow = is_integer(offsets.dtype()) && size_of(offsets.dtype()) < sizeof(i32);
  const Tensor wide = is_narrow ? offsets.to(DType::i32) : offsets;
  return sorted("segment_sort", x, {.descending = descending, .segments = wide.device_tensor()});
}

IndexedValues top_k(const Tensor& x, detail::WideInteger k, int axis, bool largest) {
  return picked("top_k", x, axis,
                prim::top_k(x.client(), x.device_tensor(), count_of("top_k", "k", k), {axis, largest}));
}

UniqueValues unique_consecutive(const Tensor& x, bool with_inverse) {
  const prim::Runs<DeviceTensor> runs = prim::run_length_encode(x.client(), x.device_tensor());
  UniqueValues result{{x.client(), runs.keys}, {x.client(), runs.values}, {}};
  if (with_inverse) result.inverse = segment_of_each(cumsum(result.counts, 0), x.element_count()).reshape(x.shape());
  return result;
}

UniqueValues unique(const Tensor& x, bool with_inverse) {
  require_order("unique", x);
  const Tensor all = x.detach().flatten();
  if (!with_inverse) return unique_consecutive({x.client(), prim::sort(x.client(), all.device_tensor())});
  const auto [values, indices] = prim::sort(all);
  UniqueValues result = unique_consecutive(values, true);
  const Tensor inverse = Tensor::empty(x.client(), all.shape(), DType::i64);
  index_assign_into(inverse, 0, indices, result.inverse);
  result.inverse = inverse.reshape(x.shape());
  return result;
}

Tensor prim::histogram(const Tensor& x, ruda::detail::WideInteger bins, f64 low, f64 high) {
  return {x.client(), histogram(x.client(), x.device_tensor(), bins, low, high)};
}

Tensor prim::histogram(const Tensor& x, const Tensor& edges) {
  require_together("histogram", x, edges);
  return {x.client(), histogram(x.client(), x.device_tensor(), edges.device_tensor())};
}

Tensor bincount(const Tensor& x, detail::WideInteger bins) {
  return {x.client(), prim::bincount(x.client(), x.device_tensor(), bins)};
}

Tensor search_sorted(const Tensor& sorted, const Tensor& values, bool right) {
  constexpr std::string_view op = "search_sorted";
  require_together(op, sorted, values);
  const DType dtype = promoted(op, sorted.dtype(), values.dtype());
  const auto elements = [&](const Tensor& x) {
    require_order(op, x);
    if (sorted.dtype() != values.dtype()) require_arithmetic(op, x);
    return x.detach().to(dtype).device_tensor();
  };
  return {sorted.client(), prim::search_sorted(sorted.client(), elements(sorted), elements(values), {.right = right})};
}

}  // namespace ruda
