#pragma once

#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::prng {

/// A `State` within a kernel. It declares the parameters `seed, offset` and then any `base`.
class TracedState {
 public:
  TracedState(Parameters& parameters, bool has_base)
      : seed_(parameters.value<u64>("seed")), offset_(parameters.value<u64>("offset")) {
    if (has_base) base_ = parameters.input(DType::u64, "base");
  }

  /// Each reads its part of the base.
  Val<u64> seed() const { return base_ ? Val<u64>(seed_ + base_->load({0}).to<u64>()) : seed_; }
  Val<u64> offset() const { return base_ ? Val<u64>(offset_ + base_->load({1}).to<u64>()) : offset_; }

 private:
  Val<u64> seed_;
  Val<u64> offset_;
  std::optional<AnyView> base_;
};

}  // namespace ruda::prng
#pragma GCC visibility pop
