#pragma once

#include <ruda/dsl/dsl.hpp>
#include <ruda/ruprim/collectives.hpp>

#include "scan/tile.hpp"

// The traced parts that the single-pass kernels share.
#pragma GCC visibility push(hidden)
namespace ruda::prim::scanning {

using detail::Combine;
using Items = std::vector<AnyItem>;

/// What precedes something, if anything does.
struct Prefix {
  AnyItem before(const AnyItem& item, const Combine& combine) const;

  AnyItem value;  ///< Made of real items even where there is no prefix, so that a user's operator sees no others.
  std::optional<Val<bool>> exists{};  ///< Not given if there always is one.
};

/// The parameters of a pass, which come last: the `Tree`'s memory, the count of strips, and that of each strip's tiles.
struct PassParameters {
  explicit PassParameters(Parameters& parameters);

  AnyArray tree;
  Val<u32> strips;
  Val<u32> tiles;
};

/// Items in memory, one for each position.
struct Line {
  struct Steps {
    Val<usize> first;
    Val<usize> step;
  };

  /// The constant is added last, so that it ends up in the instruction.
  Val<usize> index(const Val<usize>& position, u32 further = 0) const {
    return steps ? steps->first + position * steps->step + further * steps->step : position + further;
  }

  AnyArray array;
  std::optional<Steps> steps{};  ///< Without them, a position is an index.
};

/// One group's part in a pass. Every unit must construct it and make each call.
class Pass {
 public:
  /// Takes the next tile. Those before it have then started, so waiting for them cannot deadlock. Meanwhile it brings a
  /// tile of each of the `inputs` into the cache. It follows the previous launch, and has a barrier.
  Pass(const PassParameters& parameters, const Tile& tile, const Val<usize>& length, const std::vector<Line>& inputs);

  /// The same pass, in which a plane's rows take this many neighbouring positions in turn, and not just one.
  Pass in_runs_of(u32 run) const;

  /// Runs that fill the widest access to an aligned array of `type`.
  Pass in_runs_for(const ItemType& type) const;

  const Tile& tile() const { return tile_; }
  u32 run() const { return run_; }
  const Val<u32>& number() const { return number_; }
  const Val<u32>& strip() const { return strip_; }
  Val<bool> is_last() const { return number_ + 1 == parameters_.tiles; }

  /// The tile's first position, and how many of its positions are within the length.
  const Val<usize>& start() const { return start_; }
  const Val<u32>& count() const { return count_; }

  /// Where in the tile this plane's stretch starts.
  Val<u32> front() const { return PLANE_POS * tile_.plane_positions(); }

  /// How far one of a unit's items is from its first, where in the tile it is, and where in the whole.
  u32 offset(usize item) const { return static_cast<u32>(item / run_ * tile_.rows() * run_ + item % run_); }
  Val<u32> place(usize item) const { return front() + row() * run_ + offset(item); }
  Val<usize> position(usize item) const { return start_ + place(0) + offset(item); }

  Val<u32> row() const { return UNIT_POS_PLANE / tile_.width; }
  Val<u32> column() const { return UNIT_POS_PLANE % tile_.width; }
  Val<bool> is_whole() const { return count_ == tile_.positions(); }

  /// This unit's items. Those past the end repeat the last.
  Items load(const Line& line) const;
  void store(const Line& line, const Items& items) const;

  /// The inclusive scan of one item in each of the plane's rows.
  AnyItem scan_rows(AnyItem item, const Combine& combine) const;

  AnyItem of_row(const AnyItem& item, const Val<u32>& row) const;

  /// What precedes this plane, given the total of its column in every lane. It has barriers, and traces
  /// `meanwhile` between two of them, where it delays no other tile.
  Prefix before_plane(const AnyItem& total, const Combine& combine,
                      const std::function<void()>& meanwhile = [] {}) const;

  /// What precedes this unit, given the total of its one run. It has barriers.
  Prefix before_unit(const AnyItem& total, const Combine& combine, const std::function<void()>& meanwhile) const;

 private:
  AnyItem before_tile(const AnyItem& total, const Combine& combine, const std::function<void()>& meanwhile) const;

  PassParameters parameters_;
  Tile tile_;
  Val<u32> ticket_;
  Val<u32> number_;
  Val<u32> strip_;
  Val<usize> start_;
  Val<u32> count_;
  u32 run_ = 1;
};

/// Shared memory with an item for each place and column of a tile, through which a plane changes the length of its
/// runs.
class Exchange {
 public:
  Exchange(const Tile& tile, const ItemType& type);

  void put(const Pass& pass, const Items& items) const;
  AnyItem get(const Val<u32>& place, const Val<u32>& column) const { return array_.load(index(place, column)); }

  Items get(const Pass& pass) const;

  /// The items that this unit has in `to`, given those that it has in `from`.
  Items operator()(const Pass& from, const Items& items, const Pass& to) const;

  /// This plane's part, as plain memory with room for its stretch. Lanes must meet before they reuse it.
  AnyArray room() const;

 private:
  Val<u32> index(const Val<u32>& place, const Val<u32>& column) const;
  Val<u32> index(const Pass& pass, usize item) const;

  Tile tile_;
  u32 gap_;  ///< After each unit's worth of places, so that the lanes' runs start in different banks.
  AnyArray array_;
};

/// For the kernel that prepares a pass. Like `follow_previous_launch`, but the pass may start to fetch even earlier.
void precede_pass();

/// The members of an item of `ItemType::pair` whose first is a scalar.
inline const AnyVal& mark_of(const AnyItem& marked) { return marked.fields()[0]; }
inline AnyItem value_of(const AnyItem& marked, const ItemType& type) {
  return {type, std::span(marked.fields()).subspan(1)};
}

/// The operator on such pairs that starts anew at each mark. Marks are bools, or counts that add up.
Combine restarting(const Combiner& combiner);

/// How many of the indices below `count` come before the first that is not `is_before`.
Val<usize> partition_point(const Val<usize>& count, const std::function<Val<bool>(const Val<usize>&)>& is_before);

}  // namespace ruda::prim::scanning
#pragma GCC visibility pop
