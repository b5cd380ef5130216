#pragma once

#include <ruda/dsl/function.hpp>

namespace ruda::prim {

struct SearchOptions {
  /// Go after the items that equal the value, instead of before them.
  bool right = false;

  /// The order of the items, as a lambda that says whether `a` comes before `b`. Without one, they are real numbers in
  /// rising order, with NaNs last.
  std::optional<TracedFunction> less{};
};

/// For each of `values`, the index at which inserting it would keep `sorted` in order, as an `i64` tensor of their
/// shape. `sorted` is a vector, or has the shape of `values` but for its last axis, and each row of values searches its
/// own row. Both have one type. If `sorted` is not in order, each result is still between 0 and its length. The call is
/// queued on the client's stream, and throws `ArgumentError` if shapes, types or devices do not match.
DeviceTensor search_sorted(const ComputeClient& client, const ItemTensor& sorted, const ItemTensor& values,
                           const SearchOptions& options = {});

/// The same into integers that can hold the length, apart from the inputs.
void search_sorted_into(const ComputeClient& client, const ItemTensor& sorted, const ItemTensor& values,
                        const DeviceTensor& out, const SearchOptions& options = {});

}  // namespace ruda::prim
