#pragma once

#include <ruda/ir/dtype.hpp>

namespace ruda::dnn {

/// Where a row stays between the reading that sums it up and the writing of its results.
enum class RowPlace : u8 {
  automatic,
  registers,
  shared,
  memory,  ///< It is read twice. Rows that are too long or too scattered for the other places always are.
};

/// How the softmaxes, norms and losses share out their rows, for tuning. A zero leaves the choice to the library.
struct RowTiling {
  RowPlace place = RowPlace::automatic;
  u32 units = 0;    ///< That a group has for one row: a power of two, or a multiple of 32.
  u32 rows = 0;     ///< That a group takes at a time.
  u32 cluster = 0;  ///< The groups that share a row, at most 8. With several, each takes one row at a time.
};

}  // namespace ruda::dnn
