#pragma once

#include "scan/tile.hpp"

// The kernels of scans and selections, each traced at its first use. One that makes a pass takes the `PassParameters`
// last.
#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

enum class Results : u8 {
  inclusive,
  exclusive,
  totals,  ///< One for each segment.
};

/// Where a scan starts anew.
enum class Restarts : u8 {
  never,
  periodic,  ///< At each multiple of the length, because several lines lie end to end.
  at_offsets,
};

/// A scan down the columns of a matrix.
struct Scan {
  /// A unit has a word with a bit for each item at which it starts anew.
  static constexpr u32 max_restarting_items = 32;

  auto key() const { return std::tuple(combiner.key(), in, out, results, restarts, offsets, is_contiguous, tile); }

  Combiner combiner;
  ItemType in;
  ItemType out;
  Results results;
  Restarts restarts = Restarts::never;
  DType offsets = DType::i64;
  bool is_contiguous = false;  ///< It has one column, and both arrays start with it.
  Tile tile{};
};

// Both take `x` and `out`, each as an array, the index of the first item and the steps down and across, and then the
// counts of positions and columns, and the length.

/// Then, with offsets, it takes those, whether they are to be mirrored, and what `locate_kernel` wrote.
const Program& scan_kernel(const Scan& scan);

/// A unit walks down each line by itself.
const Program& serial_scan_kernel(const Scan& scan);

/// A group reduces each segment of each column by itself. Then it takes the offsets, and false.
const Program& segment_per_group_kernel(const Scan& scan);

/// Checks the offsets, and prepares a pass. Takes them, whether to mirror them, the length, a tile's positions, an
/// array that gets the first offset past each tile's start and then their count, and the tree's slots. It needs a plane
/// for each element of that array.
const Program& locate_kernel(std::string_view op, DType offsets);

/// What a selection writes for an item that it keeps.
enum class Kept : u8 { nothing, tested, other, index };

struct Selection {
  auto key() const { return std::tuple(key_of(test), tested, kept, out, rank, keeps_rejected, counted, tile); }

  /// With one parameter it says what to keep. With two, it is true of an item and the next if that is to be dropped.
  TracedFunction test;
  ItemType tested;
  Kept kept;
  ItemType out;
  usize rank = 0;  ///< How many numbers an index has.
  bool keeps_rejected = false;
  DType counted = DType::u64;  ///< Unsigned, and holds the length.
  Tile tile{};
};

/// Takes the arrays `tested`, `other`, `out`, `rejected`, `skipped` and `count`, and the extents of an index. The
/// rejected start at `skipped[0]` if there is one.
const Program& select_kernel(const Selection& selection);

struct RunReduction {
  auto key() const { return std::tuple(key_of(equal), combiner.key(), keys, values, out, counted, tile); }

  TracedFunction equal;
  Combiner combiner;
  ItemType keys;
  std::optional<ItemType> values;  ///< Without any, each is 1.
  ItemType out;
  DType counted;  ///< Unsigned, and holds more than the length.
  Tile tile{};
};

/// Takes the arrays `keys`, `values` if there are any, `out_keys`, `out_values` and `count`.
const Program& runs_kernel(const RunReduction& reduction);

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
