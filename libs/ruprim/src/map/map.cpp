#include <ruda/ruprim/map.hpp>

#include <algorithm>

#include <boost/container/small_vector.hpp>
#include <ruda/ruprim/detail/prepared_map.hpp>

#include "map/codes.hpp"
#include "map/inputs.hpp"

namespace ruda::prim {

using namespace walk;

Shape walk::shape_of(std::string_view op, const std::vector<Input>& inputs) {
  Shape shape;
  for (const Input& input : inputs) {
    if (input.tensor() == nullptr || broadcasts_to(extents_of(*input.tensor()), shape)) continue;
    const std::optional<Shape> both = broadcast(shape, extents_of(*input.tensor()));
    if (!both) {
      refuse(op, format("cannot broadcast {} with the shape {} of the inputs before it", to_string(*input.tensor()),
                        to_string(shape)));
    }
    shape = *both;
  }
  return shape;
}

ItemType walk::type_of(const Input& input) {
  if (input.tensor() != nullptr) return input.tensor()->type();
  return input.value() != nullptr ? input.value()->type() : DType::i64;
}

void walk::require_outputs(const ComputeClient& client, std::string_view op, std::span<const ItemTensor> outputs) {
  for (usize i = 0; i < outputs.size(); ++i) {
    require_output(client, op, "an output", outputs[i].words());
    for (const ItemTensor& earlier : outputs.first(i)) {
      if (!std::ranges::equal(extents_of(earlier), extents_of(outputs[i])))
        refuse(op, format("the outputs {} and {} differ in shape", to_string(earlier), to_string(outputs[i])));
      require_apart(op, "an output", outputs[i].words(), "another", earlier.words());
    }
  }
}

void walk::require_results(std::string_view op, std::span<const ItemType> results,
                           std::span<const ItemTensor> outputs) {
  if (results.size() != outputs.size())
    refuse(op, format("there are {} results, but {} outputs", results.size(), outputs.size()));
  for (usize i = 0; i < results.size(); ++i) {
    if (converts(results[i], outputs[i].type())) continue;
    refuse(op, format("result {} is {}, which {} cannot hold", i, to_string(results[i]), to_string(outputs[i])));
  }
}

void walk::add_inputs(const ComputeClient& client, std::string_view op, Walk& walk, Role role,
                      const std::vector<Input>& inputs, std::span<const ItemType> parameters) {
  if (inputs.size() != parameters.size())
    refuse(op, format("the function takes {} inputs, but is given {}", parameters.size(), inputs.size()));
  const auto shape = std::span(walk.extents).first(walk.rank);
  for (usize i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    if (!converts(type_of(input), parameters[i])) {
      refuse(op, format("input {} holds {}, which does not convert to {}", i, to_string(type_of(input)),
                        to_string(parameters[i])));
    }
    if (const ItemTensor* tensor = input.tensor()) {
      require_on(client, op, "an input", tensor->words());
      if (!broadcasts_to(extents_of(*tensor), shape))
        refuse(op, format("cannot broadcast {} to {}", to_string(*tensor), to_string(Shape(shape))));
      walk.add(role, *tensor);
    } else if (const Value* value = input.value()) {
      walk.add(role, value_as(op, "a value", *value, parameters[i]));
    } else if (const std::optional<int> axis = input.position()->axis) {
      walk.add_position(role).strides[axis_of(op, shape, *axis)] = 1;
    } else {
      walk.count_points(walk.add_position(role), 0, walk.rank);
    }
  }
}

void walk::protect_inputs(const ComputeClient& client, Walk& walk, usize first, const std::vector<Input>& inputs,
                          std::span<const ItemTensor> outputs, bool allows_same_view) {
  for (usize i = 0; i < inputs.size(); ++i) {
    const ItemTensor* input = inputs[i].tensor();
    const auto overwrites = [&](const ItemTensor& output) {
      return library::may_overlap(input->words(), output.words()) &&
             !(allows_same_view && input->type() == output.type() &&
               library::is_same_view(input->words(), output.words()));
    };
    if (input == nullptr || std::ranges::none_of(outputs, overwrites)) continue;
    walk.operands[first + i] =
        Operand(walk.add(walk.operands[first + i].role, set_aside(client, input->words()), input->type()));
    walk.operands.pop_back();
  }
}

namespace {

Code code_of(const TracedFunction& function) {
  return {"map", function.hash(), [&function](const std::vector<AnyItem>& inputs, const std::vector<AnyArray>&) {
    return function.call(inputs);
  }};
}

/// A new tensor of `code` on the inputs.
DeviceTensor mapped(const ComputeClient& client, const Code& code, const std::vector<Input>& inputs,
                    std::span<const ItemType> parameters, DType dtype) {
  const Shape shape = shape_of(code.name, inputs);
  Walk walk(shape);
  add_inputs(client, code.name, walk, Role::input, inputs, parameters);
  DeviceTensor result = client.empty_tensor(shape, dtype);
  walk.add(Role::output, result, dtype);
  run(client, walk, code);
  return result;
}

Walk walk_into(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs,
               const std::vector<ItemTensor>& outputs) {
  constexpr std::string_view op = "map_into";
  if (outputs.empty()) refuse(op, "it needs an output");
  require_results(op, function.result_types(), outputs);
  require_outputs(client, op, outputs);
  Walk walk(extents_of(outputs[0]));
  add_inputs(client, op, walk, Role::input, inputs, function.parameter_types());
  protect_inputs(client, walk, 0, inputs, outputs, true);
  for (const ItemTensor& output : outputs) walk.add(Role::output, output);
  return walk;
}

/// Elements of another type would be converted with no word, where NumPy would widen the result.
void require_type(std::string_view op, std::string_view name, const Input& input, DType dtype) {
  if (input.value() != nullptr || type_of(input) == dtype) return;
  refuse(op, format("{} holds {}, not {}; convert one of them", name, to_string(type_of(input)), name_of(dtype)));
}

}  // namespace

DeviceTensor map(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs) {
  const std::vector<ItemType>& results = function.result_types();
  if (results.size() != 1 || !results[0].dtype())
    refuse("map", "the function must give one number; for several results or a struct, use map_into");
  return mapped(client, code_of(function), inputs, function.parameter_types(), *results[0].dtype());
}

void map_into(const ComputeClient& client, const TracedFunction& function, const std::vector<Input>& inputs,
              const std::vector<ItemTensor>& outputs) {
  Walk walk = walk_into(client, function, inputs, outputs);
  run(client, walk, code_of(function));
}

struct [[gnu::visibility("hidden")]] detail::PreparedMap::State {
  Launch launch;
  std::vector<std::array<usize, 2>> reaches{};  ///< In bytes.
  std::vector<ItemType> value_types{};
};

detail::PreparedMap::PreparedMap(const ComputeClient& client, const TracedFunction& function,
                                 const std::vector<Input>& inputs, const std::vector<ItemTensor>& outputs) {
  Walk walk = walk_into(client, function, inputs, outputs);
  State state{prepare(walk, code_of(function))};
  const auto add = [&](const DeviceTensor& tensor) {
    const usize size = size_of(tensor.dtype());
    state.reaches.push_back({tensor.reach().begin * size, tensor.reach().end * size});
  };
  for (usize i = 0; i < inputs.size(); ++i) {
    if (inputs[i].tensor() != nullptr) add(inputs[i].tensor()->words());
    if (inputs[i].value() != nullptr) state.value_types.push_back(function.parameter_types()[i]);
  }
  for (const ItemTensor& output : outputs) add(output.words());
  state_ = std::make_shared<State>(std::move(state));
}

void detail::PreparedMap::launch(const ComputeClient& client, std::span<const RawBuffer* const> storages,
                                 std::span<const Value* const> values) const {
  using boost::container::small_vector;
  const auto& [launch, reaches, value_types] = *state_;
  if (launch.program == nullptr) return;
  small_vector<Buffer<std::byte>, 8> memory;
  for (usize i = 0; i < reaches.size(); ++i) memory.emplace_back(storages[i]->slice(reaches[i][0], reaches[i][1]));
  small_vector<i64, 32> numbers(launch.numbers.begin(), launch.numbers.end());
  for (usize i = 0; i < value_types.size(); ++i)
    put_value(value_as("map_into", "a value", *values[i], value_types[i]), &numbers[launch.value_starts[i]]);
  small_vector<Argument, 40> arguments(memory.begin(), memory.end());
  for (const i64& number : numbers) arguments.emplace_back(number);
  library::launch(client, *launch.program, {.groups = launch.groups, .units = units},
                  {arguments.data(), arguments.size()});
}

DeviceTensor where(const ComputeClient& client, const DeviceTensor& condition, const Input& a, const Input& b) {
  const ItemType type = type_of(a.value() != nullptr && b.value() == nullptr ? b : a);
  if (!type.dtype()) refuse("where", format("a DeviceTensor cannot hold {}; use map_into", to_string(type)));
  require_type("where", "b", b, *type.dtype());
  const std::array<ItemType, 3> parameters{condition.dtype(), type, type};
  return mapped(client, where_code(), {condition, a, b}, parameters, *type.dtype());
}

DeviceTensor clamp(const ComputeClient& client, const DeviceTensor& x, const std::optional<Input>& low,
                   const std::optional<Input>& high) {
  if (is_complex(x.dtype())) refuse("clamp", format("x is {}, but complex numbers have no order", to_string(x)));
  std::vector<Input> inputs{x};
  for (const auto* bound : {&low, &high}) {
    if (!*bound) continue;
    require_type("clamp", bound == &low ? "low" : "high", **bound, x.dtype());
    inputs.push_back(**bound);
  }
  const std::vector<ItemType> parameters(inputs.size(), x.dtype());
  return mapped(client, clamp_code(low.has_value(), high.has_value()), inputs, parameters, x.dtype());
}

}  // namespace ruda::prim
