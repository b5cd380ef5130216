#pragma once

#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#include "common/launch_order.hpp"
#include "operands.hpp"

// A matrix's offsets and indices as its kernels see them. Whatever they hold, every row that is found here exists.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// The index of `entry` if it is below `extent`. Any other fails, and gives zero.
Val<usize> checked_index(const Val<usize>& entry, const Val<usize>& index, const Val<usize>& extent);

/// The first number from `least` up to `most` that is not `is_before`, or else `most`.
template <class P, class Predicate>
Val<P> partition_point(Var<P> least, Var<P> most, const Predicate& is_before) {
  while_([&] { return least < most; }, [&] {
    const Val<P> middle = (least + most) / 2;
    const Val<bool> goes_up = is_before(middle);
    least = select(goes_up, middle + 1, least);
    most = select(goes_up, most, middle);
  });
  return least;
}

/// This plane's place in the grid.
inline Val<usize> own_plane() { return GROUP_POS * PLANE_COUNT + PLANE_POS; }

/// A lane's entry. Lanes past the end repeat the last one.
struct Place {
  Val<usize> entry;
  Val<usize> row;
  Val<bool> exists;
};

class Rows {
 public:
  /// Declares the parameters `offsets` and `indices`.
  Rows(Parameters& parameters, DType offsets_dtype, DType indices_dtype, std::string_view prefix = {});

  Rows(const AnyView& offsets_view, const AnyView& indices_view) : offsets(offsets_view), indices(indices_view) {}

  Val<usize> count() const;
  Val<usize> entry_count() const { return indices.shape(0); }

  Val<usize> begin(const Val<usize>& row) const { return offsets.load({row}).to<usize>(); }
  Val<usize> end(const Val<usize>& row) const;
  Val<usize> index(const Val<usize>& entry) const { return indices.load({entry}).to<usize>(); }

  /// Fails at the first entry from `first` up to `last` whose index is not below `extent`.
  void report_bad_index(const Val<usize>& first, const Val<usize>& last, const Val<usize>& extent) const;

  /// Fails if the offsets of every `step`th row from `first` up to `last` fall. One unit checks both ends too.
  void check_offsets(const Val<usize>& first, const Val<usize>& last, const Val<usize>& step) const;

  /// The same for all rows, which the grid shares.
  void check_offsets() const;

  /// Has each plane call `body` with all its lanes, for `rounds` runs of 32 entries. `EntryGrid` gives the launch.
  void for_each_entry(const Val<u32>& rounds, const std::function<void(const Place&)>& body) const;

  AnyView offsets;
  AnyView indices;
};

/// What a position counts: the entries alone, or the steps of a walk that takes one more step at the end of each row.
enum class Counting : u8 { entries, steps };

/// Finds how many rows end before a position. With two matrices of as many rows, each row has the entries of both.
class RowSearch {
 public:
  RowSearch(std::initializer_list<const Rows*> matrices, Counting counting)
      : matrices_(matrices), counting_(counting) {}

  /// A whole plane searches together, for two positions at once.
  std::array<Val<usize>, 2> by_plane(const std::array<Val<usize>, 2>& positions) const;

  /// One unit searches, and knows that the answer is from `least` to `most`.
  Val<usize> by_unit(const Val<usize>& position, const Val<usize>& least, const Val<usize>& most) const;

 private:
  std::vector<const Rows*> matrices_;
  Counting counting_;
};

}  // namespace ruda::sparse
#pragma GCC visibility pop
