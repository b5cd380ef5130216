// Updates in place. They run at once, with the pending work of their operand fused in.
#include "autodiff/step.hpp"
#include "fusion/evaluate.hpp"
#include "ops/elementwise.hpp"

namespace ruda {

using namespace tensors;

namespace {

bool makes_history(const Tensor& target, const Tensor& source) {
  return is_grad_enabled() && has_gradient(target.dtype()) &&
         (target.requires_grad() || (source.is_defined() && source.requires_grad()));
}

void require_writable(std::string_view op, const Tensor& target, const Tensor& source) {
  const State& whole = *whole_of(target);
  if (layout_of(target).repeated_axes() != 0 ||
      (makes_history(target, source) && whole.placed.layout.repeated_axes() != 0))
    refuse(op, format("{} is expanded, so several of its elements are one; clone it first", describe(target)));
  if (is_grad_enabled() && whole.step && whole.step->is_leaf())
    refuse(op,
           format("{} is a leaf that requires a gradient, or a view of one; update it under NoGrad", describe(target)));
  if (!source.is_defined()) return;
  require_together(op, target, source);
  if (!broadcasts_to(source.shape(), target.shape()))
    refuse(op, format("cannot broadcast {} to {}", describe(source), describe(target)));
}

/// The history of the whole, once `target` has the elements of `source`.
std::shared_ptr<Step> step_for(std::string_view op, const Tensor& target, const Tensor& source) {
  Tensor whole;
  Access::state(whole) = whole_of(target);
  const Layout& outer = layout_of(whole);
  const Layout& part = layout_of(target);
  if (part == outer) {
    return make_step(std::string(op), {whole}, {source}, {},
                     [](const Backward& backward) { return std::vector{backward.gradient()}; });
  }
  return make_step(std::string(op), {whole}, {source, whole}, {}, [outer, part](const Backward& backward) {
    const Tensor rest = empty_with(backward.gradient().client(), outer, backward.gradient().dtype());
    const Tensor written = part_of(rest.copy_from(backward.gradient()), outer, part);
    std::vector gradients{written.clone(), rest};
    written.fill(0);
    return gradients;
  });
}

void write(const Placed& destination, Source source, const Formula& formula) {
  Node& target = *destination.node;
  const AxisOrder order = destination.layout.order();
  const Placed permuted{destination.node, destination.layout.permuted(order)};
  source.layout = source.layout.expanded(destination.layout.shape).permuted(order);
  Work work{Work::Kind::formula, {}, &formula};
  work.sources.push_back(std::move(source));
  const GraphLock lock;
  const std::shared_ptr<Node> node = pending_node(target.client, target.dtype, permuted.layout.shape, std::move(work));
  const bool is_unread = target.is_pending() && target.readers.empty();
  if (is_unread && permuted.layout.count() == target.shape.element_count()) target.store(allocate_for(target));
  evaluate(target);
  evaluate_into(*node, permuted);
}

void assign(std::string_view op, const Tensor& target, Tensor::Operand operand) {
  Tensor& source = Access::tensor(operand);
  const std::optional<Tensor::Number>& number = Access::number(operand);
  if (!number) require_converts(op, source, target.dtype());
  require_writable(op, target, source);
  const std::shared_ptr<Step> step = makes_history(target, source) ? step_for(op, target, source) : nullptr;
  if (number) {
    write(placed_of(target), {value_as(op, *number, target.dtype()), target.dtype()}, fill_formula());
  } else {
    Source elements(release(source), target.dtype());
    write(placed_of(target), std::move(elements), copy_formula());
  }
  if (!step) return;
  whole_of(target)->step = step;
  whole_of(target)->result = 0;
}

template <class Operate>
void update(std::string_view op, const Tensor& target, Tensor::Operand other, Operate operate) {
  require_writable(op, target, Access::tensor(other));
  // A gradient may need the elements as they were.
  Tensor old = makes_history(target, Access::tensor(other)) ? target.clone() : target;
  Tensor result = operate(std::move(old), std::move(other));
  if (kind_of(result.dtype()) > kind_of(target.dtype()))
    refuse(op, format("{} cannot hold the result, which is {}", describe(target), describe(result)));
  assign(op, target, std::move(result));
}

}  // namespace

const Tensor& Tensor::copy_from(Operand source) const {
  assign("copy_from", *this, std::move(source));
  return *this;
}

const Tensor& Tensor::fill(const Number& value) const {
  assign("fill", *this, value);
  return *this;
}

#define RUDA_UPDATE(assignment, operation)                                           \
  const Tensor& Tensor::operator assignment(Operand other) const {                   \
    update(#assignment, *this, std::move(other),                                     \
           [](Tensor a, Operand b) { return std::move(a) operation std::move(b); }); \
    return *this;                                                                    \
  }
RUDA_UPDATE(+=, +)
RUDA_UPDATE(-=, -)
RUDA_UPDATE(*=, *)
RUDA_UPDATE(/=, /)
#undef RUDA_UPDATE

}  // namespace ruda
