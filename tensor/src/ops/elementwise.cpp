#include "ops/elementwise.hpp"

#include <algorithm>
#include <map>

#include <ruda/dsl/derivative.hpp>
#include <ruda/tensor/math.hpp>

#include "autodiff/step.hpp"

namespace ruda {
namespace tensors {
namespace {

using Operand = Tensor::Operand;

bool is_tensor(const Operand& operand) { return !Access::number(operand); }

/// The gradient of one operand, from the operands and then the result's gradient.
struct Pullback {
  Formula formula;
  u32 needs = 0;  ///< A bit for each operand that it reads.
};

/// A bit for each parameter whose fields the code uses.
u32 used_parameters(const TracedFunction& function) {
  std::vector<u32> bits;
  for (usize i = 0; i < function.parameter_types().size(); ++i)
    bits.insert(bits.end(), function.parameter_types()[i].fields().size(), 1U << i);
  u32 used = 0;
  for (const ir::Inst& inst : function.program().function().insts) {
    for (const ir::Id operand : inst.operands) used |= operand < bits.size() ? bits[operand] : 0;
  }
  return used;
}

/// `types` ends with that of the result's gradient.
Pullback make_pullback(const Formula& formula, const std::vector<DType>& types, usize i) {
  const std::vector<ItemType> parameters(types.begin(), types.end());
  const auto forward = [&](const std::vector<AnyItem>& x) { return std::vector{formula.body(x)}; };
  std::optional<TracedFunction> derived;
  if (!formula.pullback)
    derived = with_derivatives({formula.name, std::span(parameters).first(types.size() - 1), forward}, i);
  const TracedFunction function(formula.name, parameters, [&](const std::vector<AnyItem>& all) {
    const std::vector<AnyItem> x(all.begin(), all.end() - 1);
    if (!derived) return std::vector{formula.pullback(x, all.back(), i)};
    return std::vector<AnyItem>{real(all.back()) * real(derived->call(x).back()).to(types.back())};
  });
  return {{formula.name + "_backward", [function](Items x) { return function.call({x.begin(), x.end()})[0]; }},
          used_parameters(function)};
}

const Pullback& pullback_of(const Formula& formula, const std::vector<DType>& types, usize i) {
  static auto& known = *new std::map<std::tuple<const Formula*, usize, std::vector<DType>>, Pullback>;
  const GraphLock lock;
  auto found = known.find({&formula, i, types});
  if (found == known.end())
    found = known.emplace(std::tuple(&formula, i, types), make_pullback(formula, types, i)).first;
  return found->second;
}

/// What a step needs to know of an op, from before its operands are released.
class History {
 public:
  History(const Formula& formula, std::span<Operand> operands, std::span<const DType> as, DType dtype)
      : name_(formula.name), types_(as.begin(), as.end()) {
    types_.push_back(widened(dtype));
    u32 needs = 0;
    for (usize i = 0; i < operands.size(); ++i) {
      const Tensor& tensor = Access::tensor(operands[i]);
      const bool flows = is_tensor(operands[i]) && tensor.requires_grad() && has_gradient(widened(as[i]));
      const bool passes = (formula.passes >> i & 1) != 0;
      inputs_.push_back(flows ? tensor : Tensor());
      pullbacks_.push_back(flows && !passes ? &pullback_of(formula, types_, i) : nullptr);
      needs |= pullbacks_[i] != nullptr ? pullbacks_[i]->needs : 0;
      numbers_.push_back(Access::number(operands[i]).value_or(0));
      const bool is_wider = flows && (is_complex(as[i]) || size_of(tensor.dtype()) > size_of(dtype));
      gradient_types_.push_back(is_wider ? widened(as[i]) : dtype);
    }
    for (usize i = 0; i < operands.size(); ++i)
      saved_.push_back((needs >> i & 1) != 0 ? Access::tensor(operands[i]) : Tensor());
  }

  Tensor add_to(const Tensor& result) && {
    const std::vector<Tensor> inputs = std::move(inputs_);
    const std::vector<Tensor> saved = std::move(saved_);
    std::string name = std::move(name_);
    return with_gradient(std::move(name), result, inputs, saved, std::move(*this));
  }

  std::vector<Tensor> operator()(const Backward& backward) const {
    std::vector<Tensor> gradients(pullbacks_.size(), backward.gradient());
    for (usize i = 0; i < gradients.size(); ++i) {
      if (pullbacks_[i] == nullptr) continue;
      std::vector<Operand> operands;
      for (usize j = 0; j < gradients.size(); ++j) {
        const bool is_read = (pullbacks_[i]->needs >> j & 1) != 0 && backward.saved[j].is_defined();
        operands.push_back(is_read ? Operand(backward.saved[j]) : numbers_[j]);
      }
      operands.emplace_back(backward.gradient());
      gradients[i] = apply_as(pullbacks_[i]->formula, operands, types_, gradient_types_[i]);
    }
    return gradients;
  }

 private:
  std::string name_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> saved_;
  std::vector<DType> types_;
  std::vector<DType> gradient_types_;
  std::vector<const Pullback*> pullbacks_;
  std::vector<Tensor::Number> numbers_;
};

/// Also refuses tensors that are not together. It gives the first, and the shape to which all broadcast.
std::pair<const Tensor*, Shape> shape_of(std::string_view op, std::span<Operand> operands) {
  const Tensor* first = nullptr;
  Shape shape;
  for (Operand& operand : operands) {
    if (!is_tensor(operand)) continue;
    const Tensor& tensor = Access::tensor(operand);
    const std::optional<Shape> both = broadcast(shape, tensor.shape());
    if (!both) refuse(op, format("cannot broadcast {} with {}", to_string(shape), to_string(tensor.shape())));
    if (first != nullptr) require_together(op, *first, tensor);
    first = first != nullptr ? first : &tensor;
    shape = *both;
  }
  if (first == nullptr) refuse(op, "one of its operands must be a Tensor");
  return {first, shape};
}

/// That of the first operand that is not broadcast.
AxisOrder order_for(const Shape& shape, std::span<Operand> operands) {
  for (Operand& operand : operands) {
    if (!is_tensor(operand)) continue;
    const Layout& layout = layout_of(Access::tensor(operand));
    if (layout.shape == shape && layout.repeated_axes() == 0) return layout.order();
  }
  return Layout{}.order();
}

}  // namespace

Tensor apply_as(const Formula& formula, std::span<Operand> operands, std::span<const DType> as, DType dtype,
                const std::optional<AxisOrder>& order) {
  const auto [first, shape] = shape_of(formula.name, operands);
  require_size(formula.name, shape, dtype);
  const ComputeClient client = placed_of(*first).node->client;
  const AxisOrder axes = order ? *order : order_for(shape, operands);
  const auto needs = [](Operand& operand) { return is_tensor(operand) && Access::tensor(operand).requires_grad(); };
  std::optional<History> history;
  if (has_gradient(dtype) && std::ranges::any_of(operands, needs) && is_grad_enabled())
    history.emplace(formula, operands, as, dtype);

  Work work{Work::Kind::formula, {}, &formula};
  work.sources.reserve(operands.size());
  for (usize i = 0; i < operands.size(); ++i) {
    if (const std::optional<Tensor::Number>& number = Access::number(operands[i])) {
      work.sources.emplace_back(value_as(formula.name, *number, as[i]), as[i]);
      continue;
    }
    Layout& layout = work.sources.emplace_back(release(Access::tensor(operands[i])), as[i]).layout;
    layout = layout.expanded(shape).permuted(axes);
  }
  const Layout layout = Layout::dense(shape, axes);
  Tensor result = defer(client, dtype, layout.permuted(axes).shape, std::move(work), layout);
  return history ? std::move(*history).add_to(result) : result;
}

Tensor apply(const Formula& formula, const Typing& typing, std::span<Operand> operands) {
  using Result = Typing::Result;
  DType common = common_type(formula.name, operands);
  if (kind_of(common) < typing.lowest && typing.lowest == Kind::real) common = DType::f32;
  if (kind_of(common) < typing.lowest || kind_of(common) > typing.highest)
    refuse(formula.name, format("it is not for {}", name_of(common)));
  std::array<DType, max_operands> as{};
  as.fill(widened(common));
  DType dtype = typing.result == Result::real ? real_dtype(common) : common;
  if (typing.result == Result::boolean) dtype = DType::boolean;
  if (typing.result == Result::complex) dtype = common == DType::f64 ? DType::complex128 : DType::complex64;
  return apply_as(formula, operands, std::span(as).first(operands.size()), dtype);
}

Tensor copied(std::string_view op, Tensor tensor, DType dtype, const AxisOrder& order) {
  require_converts(op, tensor, dtype);
  std::array<Operand, 1> operands{std::move(tensor)};
  return apply_as(copy_formula(), operands, std::array{dtype}, dtype, order);
}

AnyVal emit(ir::Op op, std::initializer_list<AnyVal> operands) {
  std::vector<detail::Handle> handles;
  for (const AnyVal& operand : operands) handles.push_back(operand.handle());
  const DType dtype = operands.begin()->dtype();
  return {detail::Adopt{}, detail::trace::emit(op, ir::Type::of(dtype), handles, {}), dtype};
}

}  // namespace tensors

Tensor elementwise(const TracedFunction& function, std::vector<Tensor::Operand> operands) {
  using namespace tensors;
  const std::string& name = function.program().name();
  const auto is_number = [](const ItemType& type) { return type.is_scalar(); };
  if (operands.size() != function.parameter_types().size() || operands.size() >= max_operands)
    refuse(name, format("it takes {} operands, at most 8, but is given {}", function.parameter_types().size(),
                        operands.size()));
  if (function.results().size() != 1 || !std::ranges::all_of(function.parameter_types(), is_number))
    refuse(name, "as an op, it must take real numbers and give one");
  for (Tensor::Operand& operand : operands) {
    if (is_tensor(operand)) require_converts(name, Access::tensor(operand), DType::f32);
  }
  const Formula& formula = [&]() -> const Formula& {
    static auto& known = *new std::map<std::pair<ir::Hash, std::string>, Formula>;
    const auto body = [function](Items x) { return function.call({x.begin(), x.end()})[0]; };
    const GraphLock lock;
    return known.try_emplace({function.hash(), name}, Formula{name, body}).first->second;
  }();
  return apply_as(formula, operands, function.parameters(), function.results()[0]);
}

}  // namespace ruda
