#include <ruda/dsl/ptx_function.hpp>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "ptx_source.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using Parameter = PtxExtract::Parameter;

/// What holds a value's lanes in registers. A short integer travels as 32 bits, and there are no registers of 8.
ir::Type carrier_of(ir::Type type, const Parameter& parameter) {
  const bool is_short = size_of(type.dtype) < 4 && (is_integer(type.dtype) || type.dtype == DType::boolean);
  if (is_short && !parameter.is_array) type.dtype = is_signed_integer(type.dtype) ? DType::i32 : DType::u32;
  return type;
}

void require_size(const std::string& what, ir::Type type, const Parameter& parameter) {
  const ir::Type carrier = carrier_of(type, parameter);
  if (size_of(carrier.dtype) == 1) fail<ArgumentError>("{} is {}; pack bytes into a u32", what, to_string(type));
  if (carrier.bytes() != parameter.bytes || (type.lanes > 1 && !parameter.is_array))
    fail<ArgumentError>("{} has {} bytes in the PTX, which does not suit {}", what, parameter.bytes, to_string(type));
}

PtxExtract checked_extract(std::string_view ptx, std::string_view name, ir::Type result,
                           std::span<const ir::Type> types) {
  PtxExtract function = extract_function(ptx, name);
  if (function.parameters.size() != types.size())
    fail<ArgumentError>("it takes {} arguments, not {}", function.parameters.size(), types.size());
  if (function.results.size() != (result.kind == ir::Kind::none ? 0 : 1))
    throw ArgumentError(function.results.empty() ? "it gives no result" : "it gives a result");
  for (usize i = 0; i < types.size(); ++i) require_size(format("argument {}", i), types[i], function.parameters[i]);
  if (!function.results.empty()) require_size("the result", result, function.results[0]);
  return function;
}

std::string declare(const std::string& name, const Parameter& parameter) {
  if (!parameter.is_array) return format(".param .b{} {};\n\t", 8 * parameter.bytes, name);
  return format(".param .align {} .b8 {}[{}];\n\t", parameter.alignment, name, parameter.bytes);
}

}  // namespace

Handle call_ptx(std::string_view ptx, std::string_view name, ir::Type result, std::span<const ir::Type> types,
                std::span<const Handle> arguments, Where where) {
  PtxExtract function;
  try {
    function = checked_extract(ptx, name, result, types);
  } catch (const ArgumentError& error) {
    trace::refuse(format("PtxFunction {}: {}", ir::quote(name), error.what()), where);
  }
  const bool gives = !function.results.empty();
  const ir::Type given = gives ? carrier_of(result, function.results[0]) : result;
  const usize outputs = gives ? given.lanes : 0;

  std::string text;
  std::vector<std::string> names;
  std::vector<Handle> lanes;
  for (usize i = 0; i < types.size(); ++i) {
    const ir::Type type = carrier_of(types[i], function.parameters[i]);
    const Handle value = trace::convert(arguments[i], type, where);
    const usize size = size_of(type.dtype);
    text += declare(names.emplace_back(format("argument{}", i)), function.parameters[i]);
    for (usize lane = 0; lane < type.lanes; ++lane) {
      text += format("st.param.b{} [{}+{}], %{};\n\t", 8 * size, names[i], lane * size, outputs + lanes.size());
      lanes.push_back(type.is_scalar() ? value : trace::extract(value, lane, where));
    }
  }
  if (gives) text += declare("result", function.results[0]);
  text += format("call {}{}, ({});", gives ? "(result), " : "", function.name, join(names));
  for (usize lane = 0; lane < outputs; ++lane) {
    const usize size = size_of(given.dtype);
    text += format("\n\tld.param.b{} %{}, [result+{}];", 8 * size, lane, lane * size);
  }

  trace::emit(ir::Op::ptx_module, {}, {}, where, {}, function.declarations);
  const Handle value = trace::emit(ir::Op::ptx, given, lanes, where, {}, text);
  return gives ? trace::convert(value, result, where) : value;
}

}  // namespace ruda::detail
