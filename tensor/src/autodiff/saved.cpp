#include "autodiff/step.hpp"
#include "core/scoped.hpp"

namespace ruda {
namespace tensors {

/// A call of `checkpoint`.
class Recomputation : public std::enable_shared_from_this<Recomputation> {
 public:
  using Function = std::function<Tensor(const std::vector<Tensor>&)>;

  Recomputation(Function function, const std::vector<Tensor>& inputs) : function_(std::move(function)) {
    for (const Tensor& input : inputs) {
      inputs_.emplace_back(input);
      requires_grad_.push_back(input.is_defined() && input.requires_grad());
    }
  }

  /// The innermost one that is running on this thread.
  static inline thread_local Recomputation* running = nullptr;

  Tensor run_first(const std::vector<Tensor>& inputs) {
    outer_ = running;
    const Scoped scope(running, this);
    return function_(inputs);
  }

  bool is_repeating() const { return is_repeating_ || (outer_ != nullptr && outer_->is_repeating()); }

  /// Gives the value's number the first time, and keeps the value when it runs again.
  std::optional<usize> note(const Tensor& value) {
    if (!is_repeating_) {
      values_.emplace_back();
      return values_.size() - 1;
    }
    if (next_value_ == values_.size()) refuse_difference();
    values_[next_value_++] = value;
    return std::nullopt;
  }

  prng::State draw(const std::function<prng::State()>& fresh) {
    if (!is_repeating_) return draws_.emplace_back(outer_ != nullptr ? outer_->draw(fresh) : fresh());
    if (next_draw_ == draws_.size()) refuse_difference();
    return draws_[next_draw_++];
  }

  void check() const {
    for (const Saved& input : inputs_) input.check("checkpoint");
  }

  const Tensor& value(usize index) {
    if (!values_[index].is_defined()) run_again();
    return values_[index];
  }

  void drop(usize index) { values_[index] = {}; }

 private:
  [[noreturn]] static void refuse_difference() {
    refuse("checkpoint", "the function ran other ops the second time than the first");
  }

  void run_again() {
    std::vector<Tensor> inputs;
    for (usize i = 0; i < inputs_.size(); ++i) {
      inputs.push_back(inputs_[i].get("checkpoint"));
      if (!requires_grad_[i]) continue;
      // Any history makes its ops save the same values. Nothing follows this one.
      inputs[i] = inputs[i].detach();
      state_of(inputs[i]).step = make_step("checkpoint", {inputs[i]}, {}, {}, {});
    }
    outer_ = nullptr;
    is_repeating_ = true;
    next_value_ = next_draw_ = 0;
    const Scoped scope(running, this);
    with_grad_enabled([&] { function_(inputs); });
    if (next_value_ != values_.size()) refuse_difference();
  }

  Function function_;
  std::vector<Saved> inputs_;
  std::vector<bool> requires_grad_;
  Recomputation* outer_ = nullptr;  // during the first run
  bool is_repeating_ = false;
  std::vector<Tensor> values_;
  std::vector<prng::State> draws_;
  usize next_value_ = 0;
  usize next_draw_ = 0;
};

Saved::Saved(const Tensor& tensor) {
  if (!tensor.is_defined()) return;
  version_ = placed_of(tensor).node->version;
  tensor_ = tensor.detach();
  Recomputation* running = Recomputation::running;
  if (const std::optional<usize> index = running != nullptr ? running->note(tensor_) : std::nullopt) {
    recomputation_ = running->shared_from_this();
    index_ = *index;
    tensor_ = {};
  }
}

Saved::~Saved() {
  if (recomputation_) recomputation_->drop(index_);
}

void Saved::check(std::string_view op, const Tensor& tensor) const {
  if (!tensor.is_defined() || placed_of(tensor).node->version == version_) return;
  refuse("backward", format("{} saved {} for its gradient, but that has since been changed in place; change a clone",
                            op, describe(tensor)));
}

void Saved::check(std::string_view op) const { recomputation_ ? recomputation_->check() : check(op, tensor_); }

Tensor Saved::get(std::string_view op) const {
  const Tensor& tensor = recomputation_ ? recomputation_->value(index_) : tensor_;
  check(op, tensor);
  return tensor;
}

prng::State repeatable(const std::function<prng::State()>& draw) {
  return Recomputation::running != nullptr ? Recomputation::running->draw(draw) : draw();
}

bool is_recomputing() { return Recomputation::running != nullptr && Recomputation::running->is_repeating(); }

}  // namespace tensors

Tensor checkpoint(std::function<Tensor(const std::vector<Tensor>&)> function, const std::vector<Tensor>& inputs) {
  if (!function) common::refuse("checkpoint", "the function is null");
  if (!is_grad_enabled()) return function(inputs);
  return std::make_shared<tensors::Recomputation>(std::move(function), inputs)->run_first(inputs);
}

}  // namespace ruda
