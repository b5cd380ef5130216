#include <algorithm>
#include <numeric>

#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/indexing.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/reductions.hpp>
#include <ruda/tensor/scans.hpp>

#include "autodiff/step.hpp"
#include "ops/indexing.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

using detail::WideInteger;

usize magnitude(i64 value) { return value < 0 ? 0 - static_cast<usize>(value) : static_cast<usize>(value); }

usize total_of(std::string_view op, const std::vector<usize>& sizes) {
  i64 total = 0;
  for (const usize size : sizes) {
    if (__builtin_add_overflow(total, size, &total)) refuse(op, "the sizes add up to more than 63 bits can count");
  }
  return static_cast<usize>(total);
}

/// With no history. ruPRIM copies several stored parts in one launch, but pending ones are best computed in place.
Tensor joined(const std::vector<Tensor>& parts, int axis, const Shape& shape, DType dtype) {
  const ComputeClient& client = parts[0].client();
  const auto is_ready = [&](const Tensor& part) {
    const GraphLock lock;
    return part.dtype() == dtype && !placed_of(part).node->is_pending();
  };
  if (std::ranges::all_of(parts, is_ready)) {
    std::vector<DeviceTensor> stored;
    stored.reserve(parts.size());
    for (const Tensor& part : parts) stored.push_back(part.device_tensor());
    return {client, prim::concatenate(client, stored, axis)};
  }
  Tensor result = Tensor::empty(client, shape, dtype);
  usize end = 0;
  for (const Tensor& part : parts) {
    const usize begin = std::exchange(end, end + part.shape()[axis]);
    result.slice(axis, begin, end).copy_from(part.detach());
  }
  return result;
}

Tensor concatenated(const char* op, const std::vector<Tensor>& parts, int axis) {
  const Tensor& first = parts[0];
  const usize at = axis_in(op, first, axis);
  DType dtype = first.dtype();
  std::vector<usize> sizes;
  for (const Tensor& part : parts) {
    require_together(op, first, part);
    if (with_extent(part.shape(), at, 0) != with_extent(first.shape(), at, 0))
      refuse(op, format("cannot join {} and {} along axis {}", describe(first), describe(part), axis));
    if (part.dtype() != first.dtype()) {
      require_arithmetic(op, first);
      require_arithmetic(op, part);
    }
    dtype = promoted(op, dtype, part.dtype());
    sizes.push_back(part.shape()[at]);
  }
  const Shape shape = with_extent(first.shape(), at, total_of(op, sizes));
  require_size(op, shape, dtype);
  return with_gradient(op, joined(parts, axis, shape, dtype), parts, {}, [sizes, axis](const Backward& backward) {
    return split_with_sizes(backward.gradient(), sizes, axis);
  });
}

/// The gradient before one axis was padded. Each added element's goes to the element that it repeats.
Tensor unpadded(const Tensor& g, int axis, prim::Padding padding, prim::PadMode mode) {
  const auto length = static_cast<i64>(g.shape()[axis]);
  const i64 end = length - padding.after;
  const Tensor inner = g.slice(axis, padding.before, end);
  if (mode == prim::PadMode::constant || end - padding.before == length) return inner;
  const Tensor sources = prim::pad(Tensor::arange(g.client(), end - padding.before), {padding}, {.mode = mode});
  const DType wide = widened(g.dtype());
  Tensor total = g.dtype() == wide ? inner.clone() : inner.to(wide);
  for (const auto& [from, to] : {std::pair(i64{0}, padding.before), std::pair(end, length)})
    index_add_into(total, axis, sources.slice(0, from, to), g.slice(axis, from, to), {.deterministic = true});
  return total;
}

/// Takes an axis as `first` runs of `second` elements, and sums over one of the two.
Tensor folded(const Tensor& g, usize axis, std::array<usize, 2> runs, usize summed) {
  const std::span<const usize> extents = g.shape();
  const Shape apart{Shape(extents.first(axis)).element_count(), runs[0], runs[1],
                    Shape(extents.subspan(axis + 1)).element_count()};
  const Tensor total = sum(g.to(widened(g.dtype())).reshape(apart), static_cast<int>(summed) + 1);
  return total.reshape(with_extent(g.shape(), axis, runs.at(1 - summed)));
}

void require_matrices(std::string_view op, const Tensor& x) {
  if (x.rank() < 2) refuse(op, format("{} has fewer than two axes", describe(x)));
}

/// Which diagonal each element of a matrix is on.
Tensor diagonals_of(std::string_view op, const Tensor& x) {
  require_matrices(op, x);
  require_arithmetic(op, x);
  return positions_along(x, x.rank() - 1) - positions_along(x, x.rank() - 2);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor concatenate(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) refuse("concatenate", "it needs at least one tensor");
  return concatenated("concatenate", parts, axis);
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) refuse("stack", "it needs at least one tensor");
  axis_in("stack", parts[0], axis, 1);
  std::vector<Tensor> layers;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      refuse("stack", format("the shapes of {} and {} differ", describe(parts[0]), describe(part)));
    layers.push_back(part.unsqueeze(axis));
  }
  return concatenated("stack", layers, axis);
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<usize>& sizes, int axis) {
  constexpr std::string_view op = "split_with_sizes";
  if (total_of(op, sizes) != x.shape()[axis_in(op, x, axis)])
    refuse(op, format("[{}] do not add up to axis {} of {}", detail::join(sizes), axis, describe(x)));
  std::vector<Tensor> parts;
  usize end = 0;
  for (const usize size : sizes) {
    const usize begin = std::exchange(end, end + size);
    parts.push_back(x.slice(axis, begin, end));
  }
  return parts;
}

std::vector<Tensor> split(const Tensor& x, WideInteger size, int axis) {
  const usize extent = x.shape()[axis_in("split", x, axis)];
  const usize each = count_of("split", "the size", size);
  if (extent == 0) return split_with_sizes(x, {0}, axis);
  if (each == 0) refuse("split", format("cannot cut {} into parts of no elements", describe(x)));
  std::vector<usize> sizes(extent / each, each);
  if (extent % each != 0) sizes.push_back(extent % each);
  return split_with_sizes(x, sizes, axis);
}

std::vector<Tensor> chunk(const Tensor& x, WideInteger count, int axis) {
  const usize extent = x.shape()[axis_in("chunk", x, axis)];
  if (count_of("chunk", "the count", count) == 0) refuse("chunk", format("cannot cut {} into no parts", describe(x)));
  return split(x, extent == 0 ? 0 : (extent - 1) / count.bits + 1, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  std::vector<Tensor> parts(x.shape()[axis_in("unbind", x, axis)]);
  for (usize i = 0; i < parts.size(); ++i) parts[i] = x.select(axis, i);
  return parts;
}

Tensor prim::pad(const Tensor& x, const std::vector<Padding>& padding, const PadOptions& options) {
  if (padding.size() > x.rank()) refuse("pad", format("{} has fewer than {} axes", describe(x), padding.size()));
  std::vector<Padding> added(x.rank() - padding.size());
  for (const auto& [before, after] : padding) added.push_back({std::max<i64>(before, 0), std::max<i64>(after, 0)});
  const Tensor padded(x.client(), pad(x.client(), x.device_tensor(), added, options));
  Tensor result = with_gradient("pad", padded, {x}, {}, [added, mode = options.mode](const Backward& backward) {
    Tensor g = backward.gradient();
    for (usize axis = 0; axis < added.size(); ++axis) g = unpadded(g, static_cast<int>(axis), added[axis], mode);
    return std::vector{g};
  });
  int axis = -static_cast<int>(padding.size());
  for (const auto& [before, after] : padding) {
    const usize extent = result.shape()[axis];
    const std::array cut{magnitude(std::min<i64>(before, 0)), magnitude(std::min<i64>(after, 0))};
    if (cut[0] > extent || cut[1] > extent - cut[0])
      refuse("pad",
             format("a padding of {} and {} cuts off more than axis {} of {}", before, after, axis, describe(x)));
    result = result.slice(axis++, cut[0], extent - cut[1]);
  }
  return result;
}

Tensor prim::tile(const Tensor& x, const Shape& counts) {
  const Tensor tiled(x.client(), prim::tile(x.client(), x.device_tensor(), counts));
  return with_gradient("tile", tiled, {x}, {}, [counts, shape = x.shape()](const Backward& backward) {
    Tensor g = backward.gradient();
    for (int axis = -static_cast<int>(counts.rank()); axis < 0; ++axis) {
      const usize extent = magnitude(axis) > shape.rank() ? 1 : shape[axis];
      if (counts[axis] != 1) g = folded(g, g.rank() - magnitude(axis), {counts[axis], extent}, 0);
    }
    return std::vector{g};
  });
}

Tensor repeat_interleave(const Tensor& x, i64 count, int axis) {
  constexpr const char* op = "repeat_interleave";
  const usize at = axis_in(op, x, axis);
  const std::array runs{x.shape()[at], count_of(op, "the count", count)};
  const Tensor repeated(x.client(), prim::repeat(x.client(), x.device_tensor(), count, axis));
  return with_gradient(op, repeated, {x}, {}, [at, runs](const Backward& backward) {
    return std::vector{folded(backward.gradient(), at, runs, 1)};
  });
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis) {
  constexpr std::string_view op = "repeat_interleave";
  const usize extent = x.shape()[axis_in(op, x, axis)];
  require_together(op, x, counts);
  if (!is_integer(counts.dtype()) || !broadcasts_to(counts.shape(), {extent})) {
    refuse(op, format("the counts are {}, but must be an integer for each index along axis {} of {}", describe(counts),
                      axis, describe(x)));
  }
  if (extent == 0) return x.clone();
  const Tensor each = counts.to(DType::i64).expand({extent});
  const Tensor ends = cumsum(each, 0);
  const auto read = to_vectors<i64>({min(each), min(ends), ends[-1]});
  count_of(op, "a count", read[0][0]);
  if (read[1][0] < 0) refuse(op, "the counts add up to more than 63 bits can count");
  return index_select(x, axis, segment_of_each(ends, static_cast<usize>(read[2][0])), {.deterministic = true});
}

Tensor roll(const Tensor& x, i64 shift, int axis) {
  const auto extent = static_cast<i64>(x.shape()[axis_in("roll", x, axis)]);
  const i64 back = extent == 0 ? 0 : -(shift % extent);
  return concatenated("roll", {x.slice(axis, back, extent), x.slice(axis, 0, back)}, axis);
}

Tensor tril(Tensor x, i64 diagonal) {
  Tensor is_kept = diagonals_of("tril", x) <= diagonal;
  return where(std::move(is_kept), std::move(x), false);
}

Tensor triu(Tensor x, i64 diagonal) {
  Tensor is_kept = diagonals_of("triu", x) >= diagonal;
  return where(std::move(is_kept), std::move(x), false);
}

Tensor diagonal(const Tensor& x, i64 offset, int rows, int columns) {
  require_matrices("diagonal", x);
  const usize down = axis_in("diagonal", x, rows);
  const usize across = axis_in("diagonal", x, columns);
  if (down == across) refuse("diagonal", format("axis {} of {} is named twice", down, describe(x)));
  const int shifted = offset < 0 ? rows : columns;
  const Layout corner = layout_of(x.slice(shifted, magnitude(offset), x.shape()[shifted]));
  Layout layout{.offset = corner.offset};
  for (usize axis = 0; axis < corner.rank(); ++axis) {
    if (axis != down && axis != across) layout.push_back(corner.extent(axis), corner.strides[axis]);
  }
  layout.push_back(std::min(corner.extent(down), corner.extent(across)), corner.strides[down] + corner.strides[across]);
  return view_of(x, layout);
}

Tensor diag_embed(const Tensor& x, i64 offset) {
  constexpr const char* op = "diag_embed";
  const usize last = axis_in(op, x, -1);
  const usize side = total_of(op, {x.shape()[last], magnitude(offset)});
  Shape shape = with_extent(x.shape(), last, side);
  shape.push_back(side);
  const Tensor matrices = Tensor::zeros(x.client(), shape, x.dtype());
  diagonal(matrices, offset).copy_from(x.detach());
  return with_gradient(op, matrices, {x}, {}, [offset](const Backward& backward) {
    return std::vector{diagonal(backward.gradient(), offset)};
  });
}

Tensor eye(const ComputeClient& client, WideInteger size, DType dtype) {
  const Tensor positions = Tensor::arange(client, count_of("eye", "the size", size));
  return (positions.unsqueeze(1) == positions).to(dtype);
}

}  // namespace ruda
