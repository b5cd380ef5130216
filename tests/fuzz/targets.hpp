#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ruda::test {

/// A parser to be fuzzed. Its own kind of error is a proper answer to any input, and nothing else may be thrown.
struct FuzzTarget {
  std::string name;

  /// Gives whether the input was accepted. Throws `std::logic_error` if what came of it is inconsistent.
  bool (*accepts)(std::string_view input);

  /// Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace ruda::test
