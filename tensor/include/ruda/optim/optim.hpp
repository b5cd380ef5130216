#pragma once

#include <ruda/optim/rules.hpp>
#include <ruda/optim/schedules.hpp>
#include <ruda/tensor/named.hpp>

namespace ruda::optim {

/// Parameters that share settings.
struct Group {
  NamedTensors parameters;
  f64 rate_factor = 1;

  /// By default the rule's.
  std::optional<f64> weight_decay{};
};

struct Options {
  Schedule schedule{};

  /// A step takes all gradients as scaled down until their joint length is at most this, and then each element as
  /// clamped to plus or minus that. The gradients themselves stay as they are.
  std::optional<f64> max_gradient_norm{};
  std::optional<f64> max_gradient_value{};
};

/// Updates parameters in place from their gradients, many in each launch. All that changes between steps is on the
/// device, so a graph can capture a step. For `f16` and `bf16` parameters it keeps master weights and moments in `f32`.
class Optimiser {
 public:
  /// The parameters are floats of one client that require gradients. They have different names, and share no elements.
  Optimiser(const NamedTensors& parameters, const Rule& rule, const Options& options = {});
  Optimiser(const std::vector<Group>& groups, const Rule& rule, const Options& options = {});

  Optimiser(Optimiser&&) noexcept;
  Optimiser& operator=(Optimiser&&) noexcept;
  ~Optimiser();

  /// Takes each gradient times `gradient_scale`, such as one over the number of backward passes that have added to it.
  /// A parameter with no gradient stays as it is, and so does its state. It does not wait.
  void step(f64 gradient_scale = 1);

  /// Drops the gradients, to which the next backward pass would else add.
  void clear_gradients();

  /// Replaces the rule's rate, also for graphs that were captured before. A capture would freeze it, and so refuses it.
  void set_rate(f64 rate);

  /// The rate of the next step, with its schedule.
  Tensor rate() const;

  /// The length of the last step's scaled gradients before they were clipped. It needs a `max_gradient_norm`, which may
  /// be infinite.
  Tensor gradient_norm() const;

  /// `step` and `rate`, and for each parameter `NAME.step`, its moments under PyTorch's names, such as `NAME.exp_avg`,
  /// and any `NAME.master`. All exist from the start, and writing to them changes the optimiser.
  NamedTensors state() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace ruda::optim
