#pragma once

#include <concepts>
#include <optional>
#include <vector>

namespace ruda::prim {

/// Some of a tensor's axes. Negative ones count from the end.
class Axes {
 public:
  /// All of them.
  Axes() = default;

  Axes(int axis) : chosen_(std::in_place, 1, axis) {}

  template <std::floating_point T>
  Axes(T) = delete;

  Axes(std::initializer_list<int> axes) : chosen_(axes) {}

  /// Exactly these, even if they are none.
  Axes(const std::vector<int>& axes) : chosen_(axes) {}

  /// Null for all.
  const std::optional<std::vector<int>>& chosen() const { return chosen_; }

 private:
  std::optional<std::vector<int>> chosen_;
};

}  // namespace ruda::prim
