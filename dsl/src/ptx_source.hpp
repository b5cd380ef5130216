#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ruda/ir/dtype.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::detail {

/// A device function, cut out of another compiler's PTX.
struct PtxExtract {
  struct Parameter {
    usize bytes = 0;
    usize alignment = 0;
    bool is_array = false;
  };

  /// The function and all that it uses, under names that no other text has.
  std::string declarations;
  std::string name;
  std::vector<Parameter> results;
  std::vector<Parameter> parameters;
};

/// Throws `ArgumentError` if the text has no such function, or one that cannot be part of a kernel.
PtxExtract extract_function(std::string_view ptx, std::string_view name);

}  // namespace ruda::detail
#pragma GCC visibility pop
