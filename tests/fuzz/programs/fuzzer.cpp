// Gives libFuzzer the target that RUDA_FUZZ names, with its seeds in the folder that is the last argument.
// `tools/sanitize fuzz` runs it.
#include <algorithm>
#include <cstdint>
#include <iostream>

#include "fuzz/targets.hpp"
#include "support/paths.hpp"

namespace {

const ruda::test::FuzzTarget* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const char* name = std::getenv("RUDA_FUZZ");
  for (const auto& each : ruda::test::fuzz_targets()) {
    if (name == nullptr) std::cout << each.name << '\n';
    if (name != nullptr && each.name == name) target = &each;
  }
  if (target == nullptr) std::exit(name == nullptr ? 0 : 2);
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  int number = 0;
  for (const std::string& seed : target->seeds()) {
    if (is_directory(corpus)) ruda::test::write_file(corpus / ("seed" + std::to_string(number++)), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
