#pragma once

#include "convolution/problem.hpp"

// Groups of a few channels would leave most of a tile idle. Several then count as one, whose weight is zero apart from
// the blocks on its diagonal.
#pragma GCC visibility push(hidden)
namespace ruda::dnn::conv {

/// How many neighbouring groups are best joined, which may be 1.
usize groups_to_join(const Problem& problem);

/// `[..., groups, channels]` with that many groups joined.
DeviceTensor join_groups(const DeviceTensor& images, usize count);

/// A new weight for the joined groups. `blocks` are the parts of it that stand for `original`, in the same shape.
struct JoinedWeight {
  JoinedWeight(const Problem& problem, usize count);

  DeviceTensor original;
  DeviceTensor whole;
  DeviceTensor blocks;
};

}  // namespace ruda::dnn::conv
#pragma GCC visibility pop
