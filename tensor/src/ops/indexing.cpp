#include "ops/indexing.hpp"

#include <ruda/ruprim/select.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/scans.hpp>
#include <ruda/tensor/sorting.hpp>

#include "autodiff/step.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {

Shape with_extent(const Shape& shape, usize axis, usize extent) {
  Shape changed;
  for (usize i = 0; i < shape.rank(); ++i) changed.push_back(i == axis ? extent : shape[i]);
  return changed;
}

Tensor along(const Tensor& vector, usize axis, usize rank) {
  return vector.reshape(with_extent(Shape(std::vector<usize>(rank - axis, 1)), 0, vector.element_count()));
}

Tensor positions_along(const Tensor& x, usize axis) {
  return along(Tensor::arange(x.client(), x.shape()[axis]), axis, x.rank());
}

Tensor segment_of_each(const Tensor& ends, usize count) {
  return search_sorted(ends.to(DType::i64), Tensor::arange(ends.client(), count), /*right=*/true);
}

usize count_of(std::string_view op, std::string_view name, detail::WideInteger count) {
  if (count.negative) refuse(op, format("{} is {}, but must not be negative", name, static_cast<i64>(count.bits)));
  return count.bits;
}

namespace {

using Operand = Tensor::Operand;
using prim::ScatterOptions;

/// What is to be written to `x`, with its type.
Tensor values_for(std::string_view op, const Tensor& x, Operand values) {
  if (const std::optional<Tensor::Number>& number = Access::number(values)) {
    value_as(op, *number, x.dtype());  // for an error that names this op
    return Tensor::full(x.client(), {}, *number, x.dtype());
  }
  const Tensor& tensor = Access::tensor(values);
  require_together(op, x, tensor);
  if (kind_of(tensor.dtype()) > kind_of(x.dtype()))
    refuse(op, format("{} cannot hold {}; convert one with to", describe(x), describe(tensor)));
  return tensor.to(x.dtype());
}

/// How an index names places in a tensor. Its functions make no history.
struct Addressing {
  enum class Way : u8 { elements, slices, points };

  Tensor read(const Tensor& x, const Tensor& index) const {
    const ComputeClient& client = x.client();
    if (way == Way::points) return {client, prim::gather_nd(client, x.device_tensor(), index.device_tensor())};
    const auto call = way == Way::elements ? Read{prim::gather} : Read{prim::index_select};
    return {client, call(client, x.device_tensor(), axis, index.device_tensor())};
  }

  const Tensor& assign(const Tensor& to, const Tensor& index, const Tensor& values) const {
    return write(to, index, values, {prim::scatter, prim::index_assign}, prim::scatter_nd);
  }

  const Tensor& add(const Tensor& to, const Tensor& index, const Tensor& values) const {
    return write(to, index, values, {prim::scatter_add, prim::index_add}, prim::scatter_nd_add);
  }

  /// Whether a deterministic assignment to `x` keeps the value for each place. It broadcasts to the places.
  Tensor is_kept(const Tensor& x, const Tensor& index) const {
    Shape table = x.shape();
    Shape places = index.shape();
    if (way != Way::elements) {
      // Slices are written whole, so one element stands for each.
      const usize first = way == Way::points ? 0 : axis_in("", x, axis);
      const usize past = way == Way::points ? index.shape()[-1] : first + 1;
      if (way == Way::points) places = Shape(std::span(places.begin(), places.rank() - 1));
      for (usize i = 0; i < x.rank(); ++i) {
        if (i < first || i >= past) table = with_extent(table, i, 1);
        if (i >= past) places.push_back(1);
      }
    }
    const Tensor numbers = Tensor::arange(x.client(), places.element_count()).reshape(places);
    return read(assign(Tensor::empty(x.client(), table, DType::i64), index, numbers), index) == numbers;
  }

  Way way;
  int axis;
  ScatterOptions options;

 private:
  using Given = const DeviceTensor&;
  using Read = DeviceTensor (*)(const ComputeClient&, Given, int, Given);
  using WriteAlong = void (*)(const ComputeClient&, Given, int, Given, Given, const ScatterOptions&);
  using WritePoints = void (*)(const ComputeClient&, Given, Given, Given, const ScatterOptions&);

  const Tensor& write(const Tensor& to, const Tensor& index, const Tensor& values, std::array<WriteAlong, 2> along,
                      WritePoints at_points) const {
    const DeviceTensor places = index.device_tensor();
    const DeviceTensor source = values.device_tensor();
    way == Way::points
        ? at_points(to.client(), to.device_tensor(), places, source, options)
        : along.at(static_cast<usize>(way))(to.client(), to.device_tensor(), axis, places, source, options);
    return to;
  }
};

using Way = Addressing::Way;

Tensor read_op(const char* op, const Addressing& addressing, const Tensor& x, const Tensor& index) {
  require_together(op, x, index);
  return with_gradient(op, addressing.read(x, index), {x}, {index},
                       [addressing, shape = x.shape()](const Backward& backward) {
    // A sum of halves would stop growing long before a frequent index had all its terms.
    const Tensor g = backward.gradient().to(widened(backward.gradient().dtype()));
    return std::vector{addressing.add(Tensor::zeros(g.client(), shape, g.dtype()), backward.saved[0], g)};
  });
}

/// A call that writes, checked.
class Write {
 public:
  enum class Kind : u8 { assignment, addition };

  Write(const char* op, Kind kind, const Addressing& addressing, Tensor x, Tensor index, Operand values)
      : op_(op),
        adds_(kind == Kind::addition),
        addressing_(addressing),
        x_(std::move(x)),
        index_(std::move(index)),
        values_(values_for(op, x_, std::move(values))) {
    require_together(op, x_, index_);
    if (addressing.way == Way::elements && values_.rank() == index_.rank()) {
      for (usize axis = 0; axis < index_.rank(); ++axis)
        values_ = values_.slice(static_cast<int>(axis), 0, index_.shape()[axis]);
    }
    // The gradient must know which of several values was kept.
    if (!adds_ && needs_gradient({values_})) addressing_.options.deterministic = true;
  }

  Tensor to_copy() const {
    const auto gradient = [addressing = addressing_, adds = adds_](const Backward& backward) {
      const Tensor& g = backward.gradient();
      const Tensor& index = backward.saved[0];
      std::vector<Tensor> gradients{g, backward.needs[1] ? addressing.read(g, index) : Tensor()};
      if (adds) return gradients;
      if (backward.needs[0]) {
        const Addressing in_any_order{addressing.way, addressing.axis, {}};
        gradients[0] = in_any_order.assign(g.clone(), index, Tensor::zeros(g.client(), {}, g.dtype()));
      }
      if (backward.needs[1]) gradients[1] = where(addressing.is_kept(g, index), std::move(gradients[1]), 0);
      return gradients;
    };
    return with_gradient(op_, run(x_.detach().clone()), {x_, values_}, {index_}, gradient);
  }

  void in_place() const { needs_gradient({x_, values_}) ? x_.copy_from(to_copy()) : run(x_); }

 private:
  const Tensor& run(const Tensor& to) const {
    return adds_ ? addressing_.add(to, index_, values_) : addressing_.assign(to, index_, values_);
  }

  const char* op_;
  bool adds_;
  Addressing addressing_;
  Tensor x_;
  Tensor index_;
  Tensor values_;
};

void require_mask(std::string_view op, const Tensor& x, const Tensor& mask) {
  require_together(op, x, mask);
  if (mask.dtype() != DType::boolean)
    refuse(op, format("the mask is {}, not of bool; compare it with 0", describe(mask)));
}

void require_broadcasts(std::string_view op, const Tensor& from, const Tensor& to) {
  if (!broadcasts_to(from.shape(), to.shape()))
    refuse(op, format("cannot broadcast {} to {}", describe(from), describe(to)));
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor prim::gather(const Tensor& x, int axis, const Tensor& index, const ScatterOptions& options) {
  return read_op("gather", {Way::elements, axis, options}, x, index);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& index, const ScatterOptions& options) {
  return read_op("index_select", {Way::slices, axis, options}, x, index);
}

Tensor gather_nd(const Tensor& x, const Tensor& index, const ScatterOptions& options) {
  return read_op("gather_nd", {Way::points, 0, options}, x, index);
}

#define RUDA_WRITE_ALONG(scope, name, kind, way)                                                                     \
  Tensor scope name(const Tensor& x, int axis, const Tensor& index, Operand values, const ScatterOptions& options) { \
    return Write(#name, Write::Kind::kind, {Way::way, axis, options}, x, index, std::move(values)).to_copy();        \
  }                                                                                                                  \
  void scope name##_into(const Tensor& to, int axis, const Tensor& index, Operand values,                            \
                         const ScatterOptions& options) {                                                            \
    Write(#name, Write::Kind::kind, {Way::way, axis, options}, to, index, std::move(values)).in_place();             \
  }
RUDA_WRITE_ALONG(prim::, scatter, assignment, elements)
RUDA_WRITE_ALONG(prim::, scatter_add, addition, elements)
RUDA_WRITE_ALONG(, index_assign, assignment, slices)
RUDA_WRITE_ALONG(, index_add, addition, slices)
#undef RUDA_WRITE_ALONG

#define RUDA_WRITE_POINTS(name, kind)                                                                         \
  Tensor name(const Tensor& x, const Tensor& index, Operand values, const ScatterOptions& options) {          \
    return Write(#name, Write::Kind::kind, {Way::points, 0, options}, x, index, std::move(values)).to_copy(); \
  }                                                                                                           \
  void name##_into(const Tensor& to, const Tensor& index, Operand values, const ScatterOptions& options) {    \
    Write(#name, Write::Kind::kind, {Way::points, 0, options}, to, index, std::move(values)).in_place();      \
  }
RUDA_WRITE_POINTS(scatter_nd, assignment)
RUDA_WRITE_POINTS(scatter_nd_add, addition)
#undef RUDA_WRITE_POINTS

Tensor one_hot(const Tensor& index, detail::WideInteger classes, DType dtype) {
  if (!is_integer(index.dtype())) refuse("one_hot", format("the index is {}, but must hold integers", describe(index)));
  const Tensor column = index.unsqueeze(-1);
  const Shape shape = with_extent(column.shape(), index.rank(), count_of("one_hot", "the number of classes", classes));
  Tensor result = Tensor::zeros(index.client(), shape, dtype);
  prim::scatter_into(result, -1, column, 1);
  return result;
}

Tensor masked_fill(Tensor x, Tensor mask, Operand value) {
  constexpr std::string_view op = "masked_fill";
  require_mask(op, x, mask);
  Tensor filler = values_for(op, x, std::move(value));
  require_broadcasts(op, mask, x);
  require_broadcasts(op, filler, x);
  return where(std::move(mask), std::move(filler), std::move(x));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  require_mask("masked_select", x, mask);
  const std::optional<Shape> shape = broadcast(x.shape(), mask.shape());
  if (!shape) refuse("masked_select", format("cannot broadcast {} with {}", describe(x), describe(mask)));
  const Tensor kept(x.client(), prim::select(x.client(), x.expand(*shape).device_tensor(), mask.device_tensor()));
  return with_gradient("masked_select", kept, {x}, {mask}, [shape = *shape](const Backward& backward) {
    const Tensor& g = backward.gradient();
    const Tensor zeros = Tensor::zeros(g.client(), shape, g.dtype());
    return std::vector{g.element_count() == 0 ? zeros : masked_scatter(zeros, backward.saved[0], g)};
  });
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  constexpr const char* op = "masked_scatter";
  require_mask(op, x, mask);
  require_broadcasts(op, mask, x);
  const Tensor values = values_for(op, x, source).flatten();
  const Tensor everywhere = mask.expand(x.shape());
  if (values.element_count() == 0) {
    if (nonzero(everywhere).shape()[0] != 0) refuse(op, format("the source {} has no elements", describe(source)));
    return x.clone();
  }
  const Tensor turns = cumsum(everywhere.flatten(), 0, {.exclusive = true}).reshape(x.shape());
  const Tensor spread = index_select(values.detach(), 0, where(mask, turns, 0));
  return with_gradient(op, where(mask, spread, x.detach()), {x, values}, {everywhere},
                       [shape = values.shape()](const Backward& backward) {
    const Tensor& g = backward.gradient();
    std::vector<Tensor> gradients{where(backward.saved[0], 0, g), {}};
    if (backward.needs[1]) {
      gradients[1] = Tensor::zeros(g.client(), shape, g.dtype());
      prim::select_into(g.client(), g.device_tensor(), backward.saved[0].device_tensor(), gradients[1].device_tensor());
    }
    return gradients;
  });
}

Tensor nonzero(const Tensor& x) { return {x.client(), prim::nonzero(x.client(), x.device_tensor())}; }

}  // namespace ruda
