#include <map>
#include <unordered_set>

#include <ruda/runtime/detail/deferral.hpp>

#include "autodiff/gradient_sum.hpp"
#include "ops/elementwise.hpp"

namespace ruda {
namespace tensors {
namespace {

/// Finds what would stop the pass, before any gradient has changed.
void check_history(const Step& last) {
  std::unordered_set<const Step*> seen{&last};
  for (std::vector<const Step*> waiting{&last}; !waiting.empty();) {
    const Step& step = *waiting.back();
    waiting.pop_back();
    if (!step.is_leaf() && !step.gradient)
      refuse("backward", format("an earlier backward has freed {}; give that one keeps_history", step.name));
    for (const Saved& saved : step.saved) saved.check(step.name);
    for (const Edge& input : step.inputs) {
      if (input.step && seen.insert(input.step.get()).second) waiting.push_back(input.step.get());
    }
  }
}

/// It runs at once, so that what the gradient was made from can go.
void add_to_leaf(Step& leaf, Tensor gradient) {
  if (!gradient.is_defined()) return;
  if (leaf.total.is_defined()) {
    leaf.total += std::move(gradient);
    return;
  }
  const Layout& layout = leaf.results[0].layout;
  if (!is_own(gradient, Layout::dense(layout.shape, layout.order())))
    gradient = copied("backward", std::move(gradient), leaf.results[0].dtype, layout.order());
  leaf.total = tensor_of(release(gradient)).evaluate();
}

class Pass {
 public:
  explicit Pass(bool keeps_history) : keeps_history_(keeps_history) {}

  void add(const Edge& edge, Tensor gradient) {
    Step& step = *edge.step;
    Waiting& waiting = waiting_[step.number];
    if (!waiting.step) {
      waiting.step = edge.step;
      for (const Step::Result& result : step.results) waiting.sums.emplace_back(result);
    }
    waiting.sums[edge.result].add(edge.layout, std::move(gradient));
    if (step.is_leaf()) add_to_leaf(step, waiting.sums[0].take_whole());
  }

  /// A step comes before all that were made before it, and so after all that used its results.
  void run() {
    while (!waiting_.empty()) {
      Waiting next = std::move(waiting_.extract(waiting_.begin()).mapped());
      Step& step = *next.step;
      if (step.is_leaf()) {
        add_to_leaf(step, next.sums[0].take());
        continue;
      }
      std::vector<Tensor> gradients = differentiate(step, next.sums);
      for (usize i = 0; i < gradients.size(); ++i) {
        if (step.inputs[i].step && gradients[i].is_defined()) add(step.inputs[i], std::move(gradients[i]));
      }
    }
  }

 private:
  struct Waiting {
    std::shared_ptr<Step> step;
    std::vector<GradientSum> sums;
  };

  std::vector<Tensor> differentiate(Step& step, std::vector<GradientSum>& sums) const {
    Backward backward;
    for (usize i = 0; i < sums.size(); ++i) {
      const Tensor sum = sums[i].take();
      const Step::Result& result = step.results[i];
      backward.gradients.push_back(sum.is_defined() ? sum
                                                    : Tensor::zeros(step.client, result.layout.shape, result.dtype));
    }
    for (const Saved& saved : step.saved) backward.saved.push_back(saved.get(step.name));
    for (const Edge& input : step.inputs) backward.needs.push_back(input.step != nullptr);
    std::vector<Tensor> gradients = step.gradient(backward);
    check(step, gradients);
    if (!keeps_history_) {
      step.saved.clear();
      step.gradient = nullptr;
    }
    return gradients;
  }

  static void check(const Step& step, const std::vector<Tensor>& gradients) {
    if (gradients.size() != step.inputs.size())
      refuse("backward", format("{} gave {} gradients for {} inputs", step.name, gradients.size(), step.inputs.size()));
    for (usize i = 0; i < gradients.size(); ++i) {
      const Edge& input = step.inputs[i];
      if (!input.step || !gradients[i].is_defined()) continue;
      const bool is_there = detail::stream_of(gradients[i].client()) == detail::stream_of(input.step->client);
      if (is_there && broadcasts_to(input.layout.shape, gradients[i].shape())) continue;
      refuse("backward", format("{} gave {} on {} as the gradient of input {}, which is {} on {}", step.name,
                                describe(gradients[i]), gradients[i].device().id, i, to_string(input.layout.shape),
                                input.step->client.device().id));
    }
  }

  bool keeps_history_;
  std::map<u64, Waiting, std::greater<>> waiting_;
};

}  // namespace
}  // namespace tensors

void Tensor::backward(const Tensor& gradient, bool keeps_history) const {
  using namespace tensors;
  if (!requires_grad())
    refuse("backward", format("{} does not come from any tensor that requires a gradient", describe(*this)));
  if (gradient.is_defined()) {
    require_together("backward", *this, gradient);
    if (gradient.shape() != shape())
      refuse("backward", format("{} cannot be the gradient of {}", describe(gradient), describe(*this)));
  } else if (element_count() != 1 || is_complex(dtype())) {
    refuse("backward", format("{} is not one real number, so it needs a gradient to start from", describe(*this)));
  }
  const Edge edge = edge_of(*this);
  check_history(*edge.step);
  const NoGrad no_history;
  // The loss would else keep its inputs alive throughout.
  evaluate();
  Pass pass(keeps_history);
  pass.add(edge, gradient.is_defined() ? gradient.detach() : ones(client(), shape(), dtype()));
  pass.run();
}

}  // namespace ruda
