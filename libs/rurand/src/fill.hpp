#pragma once

#include <ruda/rurand/state.hpp>

#include "common/checks.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prng {

enum class Distribution : u8 { bits, uniform, normal, bernoulli, bernoulli_each, integers };

/// What decides the code that fills a tensor.
struct Fill {
  Distribution distribution;
  DType dtype;
  bool is_wide = false;  ///< Its draws have 64 bits.
  DType probability_dtype = DType::f32;
  usize rank = 1;
  bool has_base = false;

  constexpr u32 lanes() const { return is_wide ? 2 : 4; }

  /// Whether a block's elements are more than one store can write.
  constexpr bool has_long_blocks() const { return rank == 1 && lanes() * size_of(dtype) > 16; }

  /// A unit draws several blocks, so that it derives the rounds' keys only once.
  constexpr u32 blocks_per_unit() const { return rank == 1 ? 4 : 1; }

  friend auto operator<=>(const Fill&, const Fill&) = default;
};

inline constexpr u32 fill_units = 256;

/// Takes `out, seed, offset`, the base if there is one, and then the distribution's own: two `f64`s for `uniform` and
/// `normal`, an `f32` or a tensor for Bernoulli's, and the lowest integer and their count as `u64`s.
const Program& fill_kernel(const Fill& fill);

/// Takes `base, offset`.
const Program& advance_kernel();

void require_floats(std::string_view op, std::string_view name, const DeviceTensor& tensor);

/// The state is good, and `out` can be filled from it.
void require_destination(const ComputeClient& client, std::string_view op, const State& state, const DeviceTensor& out);

}  // namespace ruda::prng
#pragma GCC visibility pop
