#pragma once

#include <concepts>
#include <string_view>

#include <ruda/tensor/matmul.hpp>

namespace ruda {

/// Sums of products, as in `einsum("bij,bjk->bik", a, b)`. A letter names an axis, and `...` any number of them. Those
/// that are not after the arrow are summed over, and one that an operand repeats is its diagonal. With no arrow, the
/// result has the `...` and then the letters that occur once, in the order of ASCII. Axes of one element broadcast, and
/// types promote. Where it only rearranges one operand, the result is a view.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands, const MatmulOptions& options = {});

template <std::same_as<Tensor>... Others>
Tensor einsum(std::string_view equation, const Tensor& first, const Others&... others) {
  return einsum(equation, std::vector<Tensor>{first, others...});
}

}  // namespace ruda
