#pragma once

#include "reduce/passes.hpp"
#include "walk/operands.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::prim::walk {

/// The arithmetic of one pass, apart from how it walks.
class Fold {
 public:
  Fold(const ReduceKernel& kernel, const Task& task, std::optional<AnyItem> setting)
      : kernel_(kernel), task_(task), setting_(std::move(setting)) {}

  AnyItem identity() const;

  /// The state of a power of two of a unit's points, in the order in which it meets them. Each is its inputs.
  AnyItem gather(const std::vector<Items>& points) const;

  /// The same from their states.
  AnyItem join(Items states) const;

  /// The same for two.
  AnyItem append(const AnyItem& earlier, const AnyItem& later) const {
    return combine(earlier, later, kernel_.is_ordered);
  }

  AnyItem combine(const AnyItem& a, const AnyItem& b, bool is_ordered = false) const;

  /// What the pass writes.
  Items finish(const AnyItem& state, const Items& late_inputs) const;

 private:
  AnyItem lift(Items inputs) const;
  AnyItem spread_of(const Items& numbers) const;
  AnyItem merge_spreads(const AnyItem& a, const AnyItem& b) const;
  AnyItem result(const AnyItem& state) const;

  AnyItem state(const std::vector<AnyVal>& fields) const { return {kernel_.state, fields}; }
  DType word() const { return kernel_.state.fields()[0].dtype; }

  const ReduceKernel& kernel_;
  const Task& task_;
  std::optional<AnyItem> setting_;
};

}  // namespace ruda::prim::walk
#pragma GCC visibility pop
