#pragma once

#include <memory>

#include <ruda/dsl/dsl.hpp>

#include "convolution/gather.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv::gather {

/// The sums that a unit has in one row of the tile, each some columns further on than `column`.
struct RowOfSums {
  Val<u32> row;
  Val<u32> column;
  std::vector<std::array<u32, 2>> offsets{};
  std::vector<AnyVal> sums{};
};

/// A tile's factors in shared memory, and its sums. Factor 0 makes the rows and factor 1 the columns.
class Stages {
 public:
  /// With `is_along_lines`, a line of a stage has the terms of one row or column, and else one term of each.
  static std::unique_ptr<Stages> make(const Plan& plan, bool is_along_lines);

  Stages() = default;
  Stages(const Stages&) = delete;
  Stages& operator=(const Stages&) = delete;
  virtual ~Stages() = default;

  virtual detail::Place place(usize factor, const Val<u32>& stage, const Val<u32>& line,
                              const Val<u32>& chunk) const = 0;

  /// Once this unit's copies have landed: waits for the group, calls `meanwhile`, and adds the stage's product.
  virtual void multiply(const Val<u32>& stage, const std::function<void()>& meanwhile) = 0;

  /// The whole group calls it. `Plan::neighbours` of a row's sums lie together, where this can be arranged.
  virtual void for_each_row(const std::function<void(const RowOfSums&)>& use) const = 0;
};

}  // namespace ruda::dnn::conv::gather
#pragma GCC visibility pop
