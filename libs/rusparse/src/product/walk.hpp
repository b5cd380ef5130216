#pragma once

#include <ruda/dsl/dsl.hpp>

#include "product/kernels.hpp"
#include "rows.hpp"

// What the kernels of SpMV and SpMM share.
#pragma GCC visibility push(hidden)
namespace ruda::sparse {

/// A crew's steps: its entries, and the rows that end among them. Row `end_row` may have begun there too.
struct Span {
  Val<usize> first_row;
  Val<usize> end_row;
  Val<usize> origin;  ///< The aligned entry from which a crew counts, so that it can do so in 32 bits.
  Val<u32> begin;
  Val<u32> end;
  Val<u32> row_count;
};

/// `out = alpha * sums + beta * out`.
struct Scaled {
  /// Declares the three as parameters.
  Scaled(Parameters& parameters, DType dtype);

  /// Stores to neighbours along the last axis, from `place` on.
  void store(const std::vector<Val<usize>>& place, const std::vector<AnyVal>& sums) const;

  AnyView out;
  AnyVal alpha;
  AnyVal beta;
};

/// `count` neighbours along the last axis from `place` on, or zeros if `condition` is false.
std::vector<AnyVal> load_if(const Val<bool>& condition, const AnyView& view, const std::vector<Val<usize>>& place,
                            u32 count);

template <class T>
std::vector<AnyVal> values_of(const std::vector<Var<T>>& variables) {
  return {variables.begin(), variables.end()};
}

/// Outside a crew's span, or with a bad index, an entry is not `used`.
struct Entry {
  Val<usize> index;
  AnyVal value;
  Val<bool> used;
};

class Walk {
 public:
  /// Declares all parameters. A crew is a plane unless the kernel `takes_shift`.
  Walk(Parameters& parameters, const Types& types, bool takes_shift);

  Val<u32> crew_size() const;

  /// This unit's place in its crew.
  Val<u32> unit() const;

  /// This unit's crew's. Whole planes call it.
  Span span() const;

  /// The entries of a span's `row`th row, counted from its origin.
  Val<u32> end_of(const Span& span, const Val<u32>& row) const;
  Val<u32> begin_of(const Span& span, const Val<u32>& row) const;

  /// Runs of `run_length` entries, at each of the distances `runs` from `first`.
  std::vector<Entry> load(const Span& span, const Val<u32>& first, const std::vector<u32>& runs);

  /// Reports the bad offsets of a span, and the bad indices that `load` has met. Each unit of a crew calls it.
  void check(const Span& span) const;

  /// Where one unit's sums lie among those of its group.
  struct Slot {
    Val<bool> is_used;
    Val<u32> place;
    Val<u32> per_crew;
    u32 count;
    Val<usize> column;
  };

  /// Ends the kernel. `heads` are a crew's sums for its first row and `tails` those for `end_row`, which are joined
  /// with the other crews' and written.
  void join(const Span& span, const Slot& slot, const std::vector<AnyVal>& heads,
            const std::vector<AnyVal>& tails) const;

  Rows rows;
  AnyView values;
  AnyView dense;
  Scaled output;
  AnyView partials;
  AnyView seams;
  Val<usize> steps;

 private:
  std::optional<Val<u32>> shift_;
  Var<bool> met_bad_index_;
};

}  // namespace ruda::sparse
#pragma GCC visibility pop
