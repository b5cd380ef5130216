#include "autodiff/step.hpp"

#include <algorithm>

#include <ruda/runtime/detail/deferral.hpp>

#include "core/scoped.hpp"

namespace ruda {
namespace tensors {
namespace {

thread_local bool makes_history = true;
std::atomic<u64> steps_made = 0;

bool needs(const Tensor& input) { return input.is_defined() && input.requires_grad(); }

}  // namespace

Step::Step(const ComputeClient& on) : client(on), number(++steps_made) {}

Step::~Step() {
  thread_local std::vector<std::shared_ptr<Step>>* ending = nullptr;
  std::vector<std::shared_ptr<Step>> own;
  std::vector<std::shared_ptr<Step>>& waiting = ending != nullptr ? *ending : own;
  for (Edge& input : inputs) waiting.push_back(std::move(input.step));
  if (ending != nullptr) return;
  const Scoped scope(ending, &own);
  while (!own.empty()) {
    const std::shared_ptr<Step> next = std::move(own.back());
    own.pop_back();
  }
}

Edge edge_of(const Tensor& tensor) {
  if (!needs(tensor)) return {};
  return {whole_of(tensor)->step, whole_of(tensor)->result, layout_of(tensor)};
}

std::shared_ptr<Step> make_step(std::string name, const std::vector<Tensor>& results, const std::vector<Tensor>& inputs,
                                const std::vector<Tensor>& saved, GradientFunction gradient) {
  auto step = std::make_shared<Step>(placed_of(results.at(0)).node->client);
  step->name = std::move(name);
  step->gradient = std::move(gradient);
  for (const Tensor& result : results) step->results.push_back({layout_of(result), result.dtype()});
  for (const Tensor& input : inputs) step->inputs.push_back(edge_of(input));
  for (const Tensor& value : saved) step->saved.emplace_back(value);
  return step;
}

Tensor part_of(const Tensor& tensor, const Layout& whole, const Layout& part) {
  const auto& [node, layout] = placed_of(tensor);
  return tensor_of({node, {part.shape, part.strides, part.offset - whole.offset + layout.offset}});
}

std::function<std::vector<Tensor>()> empty_gradients(const std::vector<Tensor>& inputs) {
  const State& whole = *whole_of(inputs.at(0));
  std::vector<Step::Result> forms;
  std::vector<Layout> parts;
  for (const Tensor& input : inputs) {
    forms.push_back({layout_of(input), input.dtype()});
    if (whole_of(input).get() == &whole) parts.push_back(layout_of(input));
  }
  const bool are_tiles = parts.size() == inputs.size() && tile(parts, whole.placed.layout);
  return [client = whole.placed.node->client, outer = whole.placed.layout, forms, are_tiles] {
    const Tensor all = are_tiles ? empty_with(client, outer, forms[0].dtype) : Tensor();
    std::vector<Tensor> gradients;
    for (const auto& [layout, dtype] : forms) {
      gradients.push_back(are_tiles ? part_of(all, outer, layout)
                                    : empty_with(client, Layout::dense(layout.shape, layout.order()), dtype));
    }
    return gradients;
  };
}

bool is_own(const Tensor& tensor, const Layout& wanted) {
  const State& state = state_of(tensor);
  const Node& node = *state.placed.node;
  const GraphLock lock;
  const bool is_whole = node.is_pending() ? node.shape.element_count() == wanted.count()
                                          : node.buffer.size_bytes() == wanted.count() * size_of(node.dtype) &&
                                                detail::is_only_handle(node.buffer);
  const bool is_alone = Access::state(tensor).use_count() == 1 && (!state.base || state.base.use_count() == 1);
  return is_whole && is_alone && state.placed.layout == wanted && node.holders() == (state.base ? 2 : 1);
}

bool needs_gradient(std::initializer_list<Tensor> inputs) {
  return makes_history && std::ranges::any_of(inputs, needs);
}

void with_grad_enabled(const std::function<void()>& calls) {
  const Scoped scope(makes_history, true);
  calls();
}

}  // namespace tensors

using namespace tensors;

NoGrad::NoGrad() : was_enabled_(std::exchange(makes_history, false)) {}

NoGrad::~NoGrad() { makes_history = was_enabled_; }

bool is_grad_enabled() { return makes_history; }

std::vector<Tensor> with_gradients(std::string name, const std::vector<Tensor>& results,
                                   const std::vector<Tensor>& inputs, const std::vector<Tensor>& saved,
                                   GradientFunction gradient) {
  if (name.empty() || results.empty() || !gradient) refuse("with_gradient", "it needs a name, a result and a function");
  std::vector<Tensor> made;
  made.reserve(results.size());
  for (const Tensor& result : results) made.push_back(result.detach());
  if (!makes_history || std::ranges::none_of(inputs, needs)) return made;
  for (Tensor& result : made) {
    const auto shares = [&](const Tensor& input) {
      return needs(input) && placed_of(input).node == placed_of(result).node;
    };
    // An update in place of an alias would pass by the other's history.
    if (layout_of(result).repeated_axes() != 0 || std::ranges::any_of(inputs, shares)) result = result.clone();
  }
  const std::shared_ptr<Step> step = make_step(std::move(name), made, inputs, saved, std::move(gradient));
  for (u32 i = 0; i < made.size(); ++i) {
    if (!has_gradient(made[i].dtype())) continue;
    state_of(made[i]).step = step;
    state_of(made[i]).result = i;
  }
  return made;
}

Tensor with_gradient(std::string name, const Tensor& result, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& saved, GradientFunction gradient) {
  return with_gradients(std::move(name), {result}, inputs, saved, std::move(gradient))[0];
}

bool Tensor::requires_grad() const { return whole_of(*this)->step != nullptr; }

const Tensor& Tensor::set_requires_grad(bool wanted) const {
  constexpr std::string_view op = "set_requires_grad";
  State& state = state_of(*this);
  if (wanted == requires_grad() && (!wanted || (state.step && state.step->is_leaf()))) return *this;
  if (requires_grad() && !(state.step && state.step->is_leaf()))
    refuse(op, format("{} has a history; detach it first", describe(*this)));
  if (wanted && !has_gradient(dtype())) refuse(op, format("{} is neither of floats nor complex", describe(*this)));
  if (wanted && state.placed.layout.repeated_axes() != 0)
    refuse(op, format("{} is expanded, so several of its elements are one; clone it first", describe(*this)));
  state.base = nullptr;
  state.step = wanted ? make_step({}, {*this}, {}, {}, {}) : nullptr;
  state.result = 0;
  return *this;
}

Tensor Tensor::grad() const {
  const std::shared_ptr<Step>& step = state_of(*this).step;
  return step ? step->total : Tensor();
}

void Tensor::set_grad(const Tensor& gradient) const {
  const std::shared_ptr<Step>& step = state_of(*this).step;
  if (gradient.is_defined()) {
    if (!step || !step->is_leaf())
      refuse("set_grad", format("{} is no leaf that requires a gradient", describe(*this)));
    if (gradient.shape() != shape() || gradient.dtype() != dtype())
      refuse("set_grad", format("{} cannot be the gradient of {}", describe(gradient), describe(*this)));
    require_together("set_grad", *this, gradient);
  }
  if (!step) return;
  step->total = gradient.is_defined() ? gradient.detach() : Tensor();
  if (gradient.is_defined() && layout_of(gradient).repeated_axes() != 0) step->total = step->total.clone();
}

Tensor Tensor::detach() const { return tensor_of(placed_of(*this)); }

}  // namespace ruda
