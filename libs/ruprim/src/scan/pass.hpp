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
  Val<u32> ahead;
};

/// One group's part in a pass. Every unit must construct it and make each call.
class Pass {
 public:
  /// Takes the next tile. Those before it have then started, so waiting for them cannot deadlock. It has a barrier.
  Pass(const PassParameters& parameters, const Tile& tile, const Val<usize>& length);

  const Val<u32>& number() const { return number_; }
  const Val<u32>& strip() const { return strip_; }
  Val<bool> is_last() const { return number_ + 1 == parameters_.tiles; }

  /// The tile's first position, and how many of its positions are within the length.
  const Val<usize>& start() const { return start_; }
  const Val<u32>& count() const { return count_; }

  /// Where in the tile one of this unit's items is.
  Val<u32> place(usize item) const { return first_ + tile_.offset(item); }
  Val<u32> column() const { return UNIT_POS_PLANE % tile_.width; }

  /// The same position in the whole, with the constant added last so that it ends up in the instruction.
  Val<usize> position(usize item) const { return start_ + first_ + tile_.offset(item); }

  Val<bool> is_whole() const { return count_ == tile_.positions(); }

  /// This unit's items, at `index_of` their positions. Those past the end repeat the last.
  Items load(const AnyArray& array, const std::function<Val<usize>(const Val<usize>&)>& index_of = {}) const;

  /// The inclusive scan of one item in each of the plane's rows.
  AnyItem scan_rows(AnyItem item, const Combine& combine) const;

  /// What precedes this plane, given the total of its column in every lane. It has barriers.
  Prefix before_plane(const AnyItem& total, const Combine& combine) const;

  /// The scan of the whole strip at this unit's items: exclusive with an `identity`, and else inclusive.
  Items scan(Items items, const Combine& combine, const std::optional<AnyItem>& identity = {}) const;

 private:
  AnyItem before_tile(const AnyItem& total, const Combine& combine) const;
  AnyItem of_row(const AnyItem& item, const Val<u32>& row) const;
  Val<u32> row() const { return UNIT_POS_PLANE / tile_.width; }

  PassParameters parameters_;
  Tile tile_;
  Val<u32> ticket_;
  Val<u32> number_;
  Val<u32> strip_;
  Val<usize> start_;
  Val<u32> count_;
  Val<u32> first_;
};

/// Asks for the items of a tile that some group will soon take, so that memory stays busy while tiles wait.
void prefetch_tile(const PassParameters& parameters, const Tile& tile, const AnyArray& array);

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
