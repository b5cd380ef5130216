#include <ruda/ruprim/reduce.hpp>

#include <algorithm>
#include <cmath>

#include "map/inputs.hpp"
#include "reduce/passes.hpp"

namespace ruda::prim {

using namespace walk;

std::string_view walk::op_of(Reduction reduction) {
  constexpr std::array names{"sum", "product", "mean", "variance", "min", "max", "argmin", "argmax", "any", "all"};
  return names.at(static_cast<usize>(reduction));
}

namespace {

bool is_arithmetic(Reduction reduction) { return reduction <= Reduction::variance; }
bool averages(Reduction reduction) { return reduction == Reduction::mean || reduction == Reduction::variance; }
bool compares(Reduction reduction) { return reduction >= Reduction::min && reduction <= Reduction::argmax; }
bool is_whole(DType dtype) { return is_integer(dtype) || dtype == DType::boolean; }

/// NumPy's type for a result.
DType usual_result(Reduction reduction, DType element) {
  if (finds_index(reduction)) return DType::i64;
  if (compares(reduction)) return element;
  if (!is_arithmetic(reduction)) return DType::boolean;
  if (is_whole(element))
    return averages(reduction) ? DType::f64 : (is_unsigned_integer(element) ? DType::u64 : DType::i64);
  if (is_storage_format(element)) return DType::f32;
  return reduction == Reduction::variance ? real_dtype(element) : element;
}

/// The types of a reduction, and the value that it needs, once its elements are known.
struct Types {
  ItemType state;
  ItemType result;
  std::optional<Value> setting{};
};

Types arithmetic_types(std::string_view op, Reduction reduction, const ReduceOptions& options, DType element,
                       usize count) {
  DType number = options.dtype.value_or(usual_result(reduction, element));
  const bool is_variance = reduction == Reduction::variance;
  if (number == DType::boolean || (averages(reduction) && is_integer(number)) ||
      (is_variance ? is_complex(number) : !converts(element, number))) {
    refuse(op, format("{} cannot hold the {} of {}", name_of(number), op_of(reduction), name_of(element)));
  }
  if (!is_complex(number)) number = comparable(number);
  if (!averages(reduction)) return {number, number};

  if (!std::isfinite(options.correction)) refuse(op, format("the correction is {}", options.correction));
  const f64 divisor = std::max(static_cast<f64>(count) - (is_variance ? options.correction : 0), 0.0);
  const Value setting = number_as(op, "the count", divisor, real_dtype(number));
  if (!is_variance) return {number, number, setting};
  const DType complex = number == DType::f64 ? DType::complex128 : DType::complex64;
  return {ItemType::pair(is_complex(element) ? complex : number, ItemType::pair(number, number)), number, setting};
}

Types types_of(std::string_view op, const Reducer& reducer, const ItemType& element, usize count) {
  if (reducer.combine()) {
    const std::vector<ItemType>& results = reducer.combine()->result_types();
    const std::vector<ItemType>& parameters = reducer.combine()->parameter_types();
    if (results.size() != 1 || parameters.size() != 2 || parameters[0] != results[0] || parameters[1] != results[0])
      refuse(op, "the operator must take two values of one type, and give one of that type");
    if (!converts(element, results[0]))
      refuse(op, format("the elements are {}, but the operator takes {}", to_string(element), to_string(results[0])));
    return {results[0], results[0], value_as(op, "the identity", *reducer.identity(), results[0])};
  }
  const Reduction reduction = *reducer.reduction();
  if (!element.dtype() || (compares(reduction) && !element.is_scalar()))
    refuse(op, format("elements of {} have no {}", to_string(element), op_of(reduction)));
  if (is_arithmetic(reduction)) return arithmetic_types(op, reduction, reducer.options(), *element.dtype(), count);
  if (!compares(reduction)) return {DType::u32, DType::boolean};
  if (count == 0) refuse(op, format("the reduced axes have no elements, and so no {}", op_of(reduction)));
  const DType number = comparable(*element.dtype());
  if (!finds_index(reduction)) return {number, number};
  return {ItemType::pair(number, count >> 32 == 0 ? DType::u32 : DType::u64), DType::i64};
}

/// The shape that the inputs broadcast to, and which of its axes are reduced.
struct Space {
  Space(std::string_view op, const Shape& all, const Axes& axes) : shape(all), is_reduced(axes_of(op, all, axes)) {}

  Shape result(bool keeps_axes) const {
    Shape left;
    for (usize axis = 0; axis < shape.rank(); ++axis) {
      if (keeps_axes || !is_reduced[axis]) left.push_back(is_reduced[axis] ? 1 : shape.begin()[axis]);
    }
    return left;
  }

  usize reduced_count() const {
    usize count = 1;
    for (usize axis = 0; axis < shape.rank(); ++axis) count *= is_reduced[axis] ? shape.begin()[axis] : 1;
    return count;
  }

  Shape shape;
  std::bitset<ir::max_rank> is_reduced;
};

/// Adds the operands that have the shape of the results to a walk whose kept axes come first.
void add_late_operands(const ComputeClient& client, std::string_view op, Walk& walk, const Space& space,
                       const Fusion& fusion, std::span<const ItemTensor> outputs) {
  Walk late(extents_of(outputs[0]));
  if (fusion.after) {
    add_inputs(client, op, late, Role::late_input, fusion.after_inputs,
               std::span(fusion.after->parameter_types()).subspan(1));
    protect_inputs(client, late, 0, fusion.after_inputs, outputs, true);
  }
  for (const ItemTensor& output : outputs) late.add(Role::output, output);
  const usize kept = space.shape.rank() - space.is_reduced.count();
  for (usize axis = late.rank; late.rank > kept;) {
    if (space.is_reduced[--axis]) late.erase_axis(axis);
  }
  for (Operand& operand : late.operands) {
    std::fill(operand.strides.begin() + kept, operand.strides.end(), 0);
    walk.operands.push_back(std::move(operand));
  }
}

void require_room_for_indices(std::string_view op, DType dtype, usize count) {
  if (!is_integer(dtype)) refuse(op, format("indices are integers, not {}", name_of(dtype)));
  number_as(op, "the last index", count - 1, dtype);
}

void reduce_checked(const ComputeClient& client, const Task& task, const std::optional<Value>& setting,
                    const Space& space, const std::vector<Input>& inputs, std::span<const ItemTensor> outputs) {
  if (finds_index(task.reducer.reduction()) && !task.fusion.after)
    require_room_for_indices(task.op, *outputs[0].type().dtype(), space.reduced_count());
  Walk walk(space.shape);
  if (task.fusion.before) {
    add_inputs(client, task.op, walk, Role::input, inputs, task.fusion.before->parameter_types());
  } else {
    add_inputs(client, task.op, walk, Role::input, inputs, std::array{type_of(inputs[0])});
  }
  protect_inputs(client, walk, 0, inputs, outputs, false);
  usize kept = 0;
  for (usize axis = 0; axis < walk.rank; ++axis) {
    if (!space.is_reduced[axis]) walk.move_axis(axis, kept++);
  }
  if (finds_index(task.reducer.reduction())) walk.count_points(walk.add_position(), kept, walk.rank);
  if (setting) walk.add(Role::setting, *setting);
  add_late_operands(client, task.op, walk, space, task.fusion, outputs);
  run_passes(client, walk, kept, task);
}

DeviceTensor reduced(const ComputeClient& client, std::string_view op, const Reducer& reducer, const DeviceTensor& x,
                     const Axes& axes, const ReduceOptions& options) {
  const Space space(op, x.shape(), axes);
  const Types types = types_of(op, reducer, x.dtype(), space.reduced_count());
  const DType dtype = options.dtype.value_or(reducer.reduction() ? usual_result(*reducer.reduction(), x.dtype())
                                                                 : *types.result.dtype());
  const std::array outputs{ItemTensor(client.empty_tensor(space.result(options.keep_axes), dtype))};
  require_results(op, {&types.result, 1}, outputs);
  reduce_checked(client, {op, reducer, {}, types.state}, types.setting, space, {x}, outputs);
  return outputs[0].words();
}

}  // namespace

void reduce_into(const ComputeClient& client, const Reducer& reducer, const std::vector<Input>& inputs,
                 const Axes& axes, const std::vector<ItemTensor>& outputs, const Fusion& fusion) {
  constexpr std::string_view op = "reduce_into";
  if (inputs.empty() || outputs.empty()) refuse(op, "it needs an input and an output");
  if (!fusion.before && inputs.size() != 1)
    refuse(op, format("{} inputs need a function to make one element of them", inputs.size()));
  if (fusion.before && fusion.before->result_types().size() != 1)
    refuse(op, "the function before it must give one value");
  if (!fusion.after && !fusion.after_inputs.empty()) refuse(op, "there are after_inputs, but no function to take them");

  const Space space(op, shape_of(op, inputs), axes);
  const ItemType element = fusion.before ? fusion.before->result_types()[0] : type_of(inputs[0]);
  const Types types = types_of(op, reducer, element, space.reduced_count());
  if (fusion.after &&
      (fusion.after->parameter_types().empty() || !converts(types.result, fusion.after->parameter_types()[0])))
    refuse(op, format("the function after it must first take the result, which is {}", to_string(types.result)));
  require_results(op, fusion.after ? std::span(fusion.after->result_types()) : std::span(&types.result, 1), outputs);
  require_outputs(client, op, outputs);
  if (!std::ranges::equal(extents_of(outputs[0]), space.result(outputs[0].rank() == space.shape.rank()))) {
    refuse(op, format("the output is {}, but {} reduces to {} or {}", to_string(outputs[0]), to_string(space.shape),
                      to_string(space.result(false)), to_string(space.result(true))));
  }
  reduce_checked(client, {op, reducer, fusion, types.state}, types.setting, space, inputs, outputs);
}

DeviceTensor reduce(const ComputeClient& client, const DeviceTensor& x, const TracedFunction& combine,
                    const Value& identity, const Axes& axes, const ReduceOptions& options) {
  return reduced(client, "reduce", {combine, identity}, x, axes, options);
}

#define RUDA_REDUCTION(name)                                                              \
  DeviceTensor name(const ComputeClient& client, const DeviceTensor& x, const Axes& axes, \
                    const ReduceOptions& options) {                                       \
    return reduced(client, #name, {Reduction::name, options}, x, axes, options);          \
  }
RUDA_REDUCTION(sum)
RUDA_REDUCTION(product)
RUDA_REDUCTION(mean)
RUDA_REDUCTION(variance)
RUDA_REDUCTION(min)
RUDA_REDUCTION(max)
RUDA_REDUCTION(argmin)
RUDA_REDUCTION(argmax)
RUDA_REDUCTION(any)
RUDA_REDUCTION(all)
#undef RUDA_REDUCTION

}  // namespace ruda::prim
