#pragma once

#include <ruda/rurand/state.hpp>

#include "core/state.hpp"

namespace ruda::tensors {

class Recomputation;

/// A tensor that a step keeps for its gradient. Within a `checkpoint` it keeps only the way to get it again.
class Saved {
 public:
  explicit Saved(const Tensor& tensor);
  Saved(Saved&&) noexcept = default;
  Saved& operator=(Saved&&) = delete;
  ~Saved();

  /// Each throws if the elements have changed. Those that need recomputing, only `get` can tell.
  void check(std::string_view op) const;
  Tensor get(std::string_view op) const;

 private:
  void check(std::string_view op, const Tensor& tensor) const;

  Tensor tensor_;
  u64 version_ = 0;
  std::shared_ptr<Recomputation> recomputation_;
  usize index_ = 0;
};

/// `draw()`, or when a checkpoint runs again, what that gave the first time.
prng::State repeatable(const std::function<prng::State()>& draw);

/// Whether a checkpoint is running again, when an op should leave out effects such as updating statistics.
bool is_recomputing();

}  // namespace ruda::tensors
