#pragma once

#include <ruda/runtime/program.hpp>

// An optimiser's kernels. Each launch serves several parameters of one type, which are its slots.
namespace ruda::optim {

/// A launch proves its first 64 arguments aligned, and a slot takes two of them.
inline constexpr usize max_slots = 29;

/// A group updates one chunk. In the moments and the master weights, each parameter is padded to whole chunks.
inline constexpr u32 chunk_units = 256;
inline constexpr u32 unit_elements = 4;
inline constexpr usize chunk_elements = usize{chunk_units} * unit_elements;

enum class Formula : u8 { sgd, adam, rms_prop, ada_grad };

/// What decides the code of an update.
struct Method {
  Formula formula = Formula::sgd;
  bool has_momentum = false;  ///< For SGD and RMSProp.
  bool is_variant = false;    ///< Nesterov's momentum, AMSGrad, or centred RMSProp.
  bool decays = false;
  bool decouples_decay = false;
  bool clamps = false;

  /// PyTorch's names for the moments, in the order of the kernel's parameters.
  std::vector<std::string> moments() const;

  friend auto operator<=>(const Method&, const Method&) = default;
};

/// A rule's numbers.
struct Constants {
  f64 first = 0;   ///< The momentum, `beta1`, or the decay of AdaGrad's rate.
  f64 second = 0;  ///< The dampening, `beta2` or `alpha`.
  f64 epsilon = 0;
};

/// How many `f64` the first kernel writes for each parameter.
inline constexpr usize coefficient_count = 4;

/// Counts the step of each parameter that has a gradient, and works out what its elements share.
/// Takes `has_gradient`, `rate_factors`, `decays`, `rate`, `gradient_scale`, `first`, `second`, `steps`,
/// `coefficients`.
const Program& coefficients_program(const Method& method);

/// Takes each slot's parameter and gradient, which is empty if there is none; then the moments, any master weights and
/// the coefficients; each slot's first chunk as `u32`; and the constants and the largest gradient.
const Program& update_program(const Method& method, DType dtype, usize slots);

/// Each unit sums the squares of its share of every gradient. Takes the gradients and the sums, which are `f64`.
const Program& squares_program(DType dtype, usize slots);

}  // namespace ruda::optim
