#pragma once

#include <memory>
#include <vector>

#include <ruda/runtime/program.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::common {

/// A launch's arguments, gathered over several calls. Unlike an `Argument`, it keeps a copy of each.
class ArgumentList {
 public:
  template <class... T>
  ArgumentList& add(const T&... values) {
    (keep(values), ...);
    return *this;
  }

  operator std::span<const Argument>() const { return arguments_; }

 private:
  template <class T>
  void keep(const T& value) {
    const auto copy = std::make_shared<const T>(value);
    arguments_.emplace_back(*copy);
    copies_.push_back(copy);
  }

  std::vector<Argument> arguments_;
  std::vector<std::shared_ptr<const void>> copies_;
};

}  // namespace ruda::common
#pragma GCC visibility pop
