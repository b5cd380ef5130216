#pragma once

#include <charconv>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace sample {

/// A command line of operands, options such as `--steps 20`, and switches. A mistake throws, with the usage.
class Flags {
 public:
  /// The usage also declares them: `[--steps N]` is an option, and `[--quiet]` a switch.
  Flags(int argc, char** argv, std::size_t operand_count, std::string usage) : usage_(std::move(usage)) {
    for (int i = 1; i < argc; ++i) {
      const std::string word = argv[i];
      if (!word.starts_with("--")) {
        operands.push_back(word);
      } else if (usage_.find('[' + word + ']') != std::string::npos) {
        values_[word] = "";
      } else if (usage_.find('[' + word + ' ') != std::string::npos) {
        if (++i == argc) refuse(word + " needs a value");
        values_[word] = argv[i];
      } else {
        refuse("there is no option " + word);
      }
    }
    if (operands.size() != operand_count) refuse("it takes " + std::to_string(operand_count) + " operands");
  }

  bool has(const std::string& name) const { return values_.contains(name); }

  std::string text(const std::string& name, const std::string& otherwise = {}) const {
    return has(name) ? values_.at(name) : otherwise;
  }

  template <class T>
  T number(const std::string& name, T otherwise, T least = 0) const {
    if (!has(name)) return otherwise;
    const std::string& given = values_.at(name);
    T value{};
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), value);
    if (error != std::errc{} || end != given.data() + given.size() || !(value >= least))
      refuse(name + " cannot be " + given);
    return value;
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw std::runtime_error(problem + "\nusage: " + usage_);
  }

  std::vector<std::string> operands;

 private:
  std::string usage_;
  std::map<std::string, std::string> values_;
};

}  // namespace sample
