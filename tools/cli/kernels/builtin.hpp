#pragma once

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include <ruda/runtime/program.hpp>

namespace ruda::cli {

class Operands;

/// One size that decides a built-in's code.
struct Extent {
  std::string_view name;
  u32 by_default;
};

/// A kernel or a library's op that the command knows by name. To add one, add a row to `example_kernels` or to
/// a table in ops/. Those call the op, so the command shows whatever the library would pick.
struct Builtin {
  /// Traces a kernel for one of `dtypes`, and a positive size for each of `shape`.
  using Trace = Program (*)(DType dtype, std::span<const u32> shape);

  /// Calls an op, as a user would.
  using Call = void (*)(Operands& with);

  std::string_view name;
  std::string_view summary;
  std::vector<DType> dtypes;  ///< The first is the default.
  std::vector<Extent> shape;  ///< Empty if one kernel serves all sizes.
  std::variant<Trace, Call> make;

  bool is_op() const { return std::holds_alternative<Call>(make); }
};

std::vector<Builtin> example_kernels();

/// Adds a library's ops. Define one at namespace scope.
struct RegisterOps {
  explicit RegisterOps(std::vector<Builtin> (*table)());
};

/// The example kernels, and then the ops by name.
const std::vector<Builtin>& builtins();

/// The built-in of that name, or null.
const Builtin* find_builtin(std::string_view name);

/// These read `--dtype` and `--shape`, and give the default for what is left out. They throw `ArgumentError`, listing
/// the choices, if the text does not suit the built-in.
DType choose_dtype(const Builtin& builtin, std::string_view text);
std::vector<u32> choose_shape(const Builtin& builtin, const std::string& text);

/// Reads "32,8" or "32x8", the value of `option`.
std::vector<u32> parse_sizes(std::string_view option, const std::string& text);

std::vector<std::string_view> dtype_names(const Builtin& builtin);

/// "M=1024,N=1024".
std::string describe_shape(const Builtin& builtin);

}  // namespace ruda::cli
