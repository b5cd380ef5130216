#pragma once

#include <ruda/ruprim/index.hpp>
#include <ruda/tensor/tensor.hpp>

// Reading and writing at indices, which are as in <ruda/ruprim/index.hpp>, and through masks of `bool`.
//
// What is written is a number, or a tensor that broadcasts to the places and is not of a higher kind. A write gives a
// changed copy, but one that ends in `_into` changes the tensor itself. Of several values for one element an assignment
// keeps one, and only that gets a gradient. The options of a read are for the sums in its gradient.
namespace ruda {

namespace prim {

/// For axis 1 of three, `result[i, j, k] = x[i, index[i, j, k], k]`.
Tensor gather(const Tensor& x, int axis, const Tensor& index, const ScatterOptions& options = {});

/// They write where `gather` reads. Of `values` that are longer than `index`, the first are used.
Tensor scatter(const Tensor& x, int axis, const Tensor& index, Tensor::Operand values,
               const ScatterOptions& options = {});
Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, Tensor::Operand values,
                   const ScatterOptions& options = {});
void scatter_into(const Tensor& to, int axis, const Tensor& index, Tensor::Operand values,
                  const ScatterOptions& options = {});
void scatter_add_into(const Tensor& to, int axis, const Tensor& index, Tensor::Operand values,
                      const ScatterOptions& options = {});

}  // namespace prim

/// For axis 1 of three, `result[i, j..., k] = x[i, index[j...], k]`.
Tensor index_select(const Tensor& x, int axis, const Tensor& index, const prim::ScatterOptions& options = {});

/// They write where `index_select` reads.
Tensor index_assign(const Tensor& x, int axis, const Tensor& index, Tensor::Operand values,
                    const prim::ScatterOptions& options = {});
Tensor index_add(const Tensor& x, int axis, const Tensor& index, Tensor::Operand values,
                 const prim::ScatterOptions& options = {});
void index_assign_into(const Tensor& to, int axis, const Tensor& index, Tensor::Operand values,
                       const prim::ScatterOptions& options = {});
void index_add_into(const Tensor& to, int axis, const Tensor& index, Tensor::Operand values,
                    const prim::ScatterOptions& options = {});

/// `result[j..., k...] = x[index[j..., 0], index[j..., 1], ..., k...]`.
Tensor gather_nd(const Tensor& x, const Tensor& index, const prim::ScatterOptions& options = {});

/// They write where `gather_nd` reads.
Tensor scatter_nd(const Tensor& x, const Tensor& index, Tensor::Operand values,
                  const prim::ScatterOptions& options = {});
Tensor scatter_nd_add(const Tensor& x, const Tensor& index, Tensor::Operand values,
                      const prim::ScatterOptions& options = {});
void scatter_nd_into(const Tensor& to, const Tensor& index, Tensor::Operand values,
                     const prim::ScatterOptions& options = {});
void scatter_nd_add_into(const Tensor& to, const Tensor& index, Tensor::Operand values,
                         const prim::ScatterOptions& options = {});

/// Adds a last axis of `classes` elements, which are zero but for a one at the index.
Tensor one_hot(const Tensor& index, detail::WideInteger classes, DType dtype = DType::i64);

/// `value` where `mask` holds, and else `x`, to which both broadcast. It fuses.
Tensor masked_fill(Tensor x, Tensor mask, Tensor::Operand value);

/// A vector of the elements where `mask` holds, in row-major order. The two broadcast. It waits.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// `x`, but with the elements of `source` in turn where `mask` holds. Too few make the next wait throw.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);

/// The `i64` indices of the elements that are not zero, one in each row. It waits.
Tensor nonzero(const Tensor& x);

}  // namespace ruda
