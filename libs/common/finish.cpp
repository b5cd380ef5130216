#include "common/finish.hpp"

namespace ruda::common {

void Finish::for_each_tensor(const std::function<void(DeviceTensor&)>& use) {
  for (DeviceTensor& output : outputs) use(output);
  for (Value& argument : arguments) {
    if (auto* tensor = std::get_if<DeviceTensor>(&argument)) use(*tensor);
  }
}

void add_tensor(const ComputeClient& client, std::string_view op, Finish& finish, std::string_view name,
                const DeviceTensor& tensor) {
  require_on(client, op, name, tensor);
  const Shape& shape = finish.outputs[0].shape();
  bool fits = tensor.rank() <= shape.rank() && !is_complex(tensor.dtype());
  for (i64 axis = -1; fits && axis >= -static_cast<i64>(tensor.rank()); --axis) {
    fits = tensor.shape()[axis] == 1 || tensor.shape()[axis] == shape[axis];
  }
  if (!fits) {
    refuse(op, format("{} is {}, which is not real or does not broadcast to the result's {}", name, to_string(tensor),
                      to_string(shape)));
  }
  DeviceTensor spread = tensor.expand(shape);
  for (const DeviceTensor& out : finish.outputs) {
    if (!library::is_same_view(out, spread)) require_apart(op, "an output", out, name, tensor);
  }
  finish.arguments.emplace_back(std::move(spread));
}

void add_function(const ComputeClient& client, std::string_view op, Finish& finish, const TracedFunction* function,
                  std::span<const Finish::Value> arguments) {
  if (function != nullptr && function->parameters().size() != arguments.size() + 1) {
    refuse(op, format("the epilogue has {} parameters, but gets the sum and {} arguments",
                      function->parameters().size(), arguments.size()));
  }
  finish.function = function;
  for (usize i = 0; function != nullptr && i < arguments.size(); ++i) {
    if (const auto* tensor = std::get_if<DeviceTensor>(&arguments[i])) {
      add_tensor(client, op, finish, "an argument of the epilogue", *tensor);
      continue;
    }
    const auto* whole = std::get_if<i64>(&arguments[i]);
    if (const DType wanted = function->parameters()[i + 1];
        is_integer(wanted) && (whole == nullptr || !ruda::detail::WideInteger(*whole).fits(wanted))) {
      refuse(op, format("argument {} of the epilogue is not an integer that fits {}", i, name_of(wanted)));
    }
    finish.arguments.push_back(arguments[i]);
  }
  if (const usize results = function != nullptr ? function->results().size() : 1; results != finish.outputs.size()) {
    refuse(op, results == 1 ? "a second output needs an epilogue that gives a pair"
                            : "the epilogue gives a pair, so it needs a second_output");
  }
}

void describe(const Finish& finish, std::vector<Argument>& arguments, std::string& key) {
  append_bytes(key, static_cast<u8>(finish.outputs.size()), static_cast<u8>(finish.scales),
               static_cast<u8>(finish.addends), finish.function != nullptr ? finish.function->hash() : ir::Hash{});
  for (const DeviceTensor& output : finish.outputs) {
    append_bytes(key, output.dtype());
    arguments.emplace_back(output);
  }
  for (const Finish::Value& argument : finish.arguments) {
    append_bytes(key, static_cast<u8>(argument.index()));
    std::visit([&](const auto& value) { arguments.emplace_back(value); }, argument);
    if (const auto* tensor = std::get_if<DeviceTensor>(&argument)) {
      append_bytes(key, tensor->dtype(), tensor->strides()[1] != 0, tensor->strides()[2] != 0);
    }
  }
}

}  // namespace ruda::common
