#pragma once

#include <ruda/dsl/function.hpp>

#include "fill.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prng {

/// Takes `weight, largest, scale, column`, and gives the weight as a `u64` in which the row's largest is `scale`.
const TracedFunction& weight_to_steps(bool is_wide, bool is_logit);

/// Takes `element, bound, seed, offset, base_seed, base_offset`, and gives that element's 64-bit draw below the bound.
const TracedFunction& draw_below();

/// Takes `keys, order, length, mask, seed, offset` and then any base, with a unit for each key. Shuffles each run of a
/// row of `order` whose keys agree within the mask.
const Program& shuffle_ties_kernel(DType index_dtype, bool has_base);

}  // namespace ruda::prng
#pragma GCC visibility pop
