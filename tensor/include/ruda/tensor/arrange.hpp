#pragma once

#include <ruda/ruprim/arrange.hpp>
#include <ruda/tensor/tensor.hpp>

// Joining, cutting, padding and repeating tensors, and the parts of matrices.
namespace ruda {

/// Joins tensors whose shapes differ only along `axis`. Their types promote.
Tensor concatenate(const std::vector<Tensor>& parts, int axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, int axis = 0);

/// Views of `size` elements along an axis. The last may have fewer.
std::vector<Tensor> split(const Tensor& x, detail::WideInteger size, int axis = 0);

/// Views with these sizes, which add up to the axis's.
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<usize>& sizes, int axis = 0);

/// `split` with the least size that gives at most `count` views.
std::vector<Tensor> chunk(const Tensor& x, detail::WideInteger count, int axis = 0);

/// A view for each index along an axis, without that axis.
std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

namespace prim {

/// `padding` is for the last axes, in their order. A negative one cuts elements off, after the others have been added.
Tensor pad(const Tensor& x, const std::vector<Padding>& padding, const PadOptions& options = {});

/// The whole tensor `counts[i]` times along each axis: `1 2 1 2`. The shorter of the two shapes starts with ones.
Tensor tile(const Tensor& x, const Shape& counts);

}  // namespace prim

/// Each element `count` times along an axis: `1 1 2 2`.
Tensor repeat_interleave(const Tensor& x, i64 count, int axis);

/// The same with a vector of integers, one for each index along the axis. It waits.
Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis);

/// Moves the elements `shift` places up an axis. Those that leave it come back at the other end.
Tensor roll(const Tensor& x, i64 shift, int axis);

// Diagonals count from the main one towards the upper right.

/// Zeros above or below a diagonal of the last two axes. They fuse.
Tensor tril(Tensor x, i64 diagonal = 0);
Tensor triu(Tensor x, i64 diagonal = 0);

/// A view without the axes `rows` and `columns`, and with a diagonal of theirs as its last.
Tensor diagonal(const Tensor& x, i64 offset = 0, int rows = -2, int columns = -1);

/// Square matrices with the last axis of `x` on a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& x, i64 offset = 0);

/// The identity matrix.
Tensor eye(const ComputeClient& client, detail::WideInteger size, DType dtype = DType::f32);

}  // namespace ruda
