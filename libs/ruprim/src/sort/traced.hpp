#pragma once

#include <ruda/dsl/dsl.hpp>

#include "common/launch_order.hpp"
#include "sort/kernels.hpp"

// A job's parts within a kernel. Each constructor declares the parameters that the part's `append_to` passes.
#pragma GCC visibility push(hidden)
namespace ruda::prim::sorting {

/// `total / size`, rounded up.
template <class T>
Val<T> count_parts(const Val<T>& total, const Val<std::type_identity_t<T>>& size) {
  return (total + size - 1) / size;
}

/// `a - b`, or 0 if that would be negative.
template <class T>
Val<T> excess(const Val<T>& a, const Val<std::type_identity_t<T>>& b) {
  return a - min(a, b);
}

/// The first of `[low, high)` where `holds` is false, given that it stays so. Else it is still one up to `high`.
template <class T, class Test>
Val<T> first_failing(const Val<T>& low, const Val<T>& high, const Test& holds) {
  Var<T> begin = low;
  Var<T> end = high;
  while_([&] { return begin < end; }, [&] {
    const Val<T> middle = (begin + end) / 2;
    const Val<bool> is_further = holds(middle);
    begin = select(is_further, middle + 1, begin);
    end = select(is_further, end, middle);
  });
  return begin;
}

inline std::vector<AnyItem> values_of(const std::vector<AnyItemVar>& slots) {
  std::vector<AnyItem> values;
  values.reserve(slots.size());
  for (const AnyItemVar& slot : slots) values.push_back(slot.get());
  return values;
}

class TracedCode {
 public:
  TracedCode(Parameters& parameters, KeyCode::Form form);

  /// A key's code, as a `u32`, or as a `u64` for keys of that size.
  AnyVal operator()(const AnyItem& key) const;

  /// The same, but no compiler can tell. So it finds a code again, and does not keep the last one in a register.
  TracedCode afresh() const;

  AnyItem last_key() const { return AnyVal(last_key_).to(form_.word); }

 private:
  template <class Word>
  Val<Word> code_of(const Val<Word>& key) const;

  KeyCode::Form form_;
  Val<u32> bits_;
  AnyVal shift_;
  Val<i64> flip_;
  Val<i64> last_key_;
  std::optional<AnyVal> sign_;
  std::optional<AnyVal> infinity_;
};

struct TracedFlow {
  TracedFlow(Parameters& parameters, const ValueTypes& types, std::string_view name)
      : from(AnyArray::input(parameters, types.from, name)),
        to(AnyArray::output(parameters, types.to, format("sorted_{}", name))) {}

  AnyArray from;
  AnyArray to;
};

struct Tile {
  Val<usize> list_begin;
  Val<usize> list_length;
  Val<usize> index;  ///< Within its list.

  /// The lists of more than one tile differ in it, and it is at most the number of whole tiles before the list.
  Val<usize> list_number;

  /// What the index of the list's first item is.
  Val<usize> first_index;
};

class TracedTiles {
 public:
  TracedTiles(Parameters& parameters, bool has_table);

  /// Whether there is a tile of that number, which is below the `most` of the host's `Tiles`.
  Val<bool> has(const Val<usize>& number) const;

  Tile at(const Val<u32>& number, const Val<usize>& tile_size) const;

 private:
  std::vector<AnyView> table_;
  std::optional<Val<usize>> length_;
  std::optional<Val<u32>> per_row_;
};

}  // namespace ruda::prim::sorting
#pragma GCC visibility pop
