#pragma once

#include <ruda/dsl/items.hpp>

#include "rows/resident.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::rows {

/// With none, it always holds.
using Condition = std::optional<Val<bool>>;

struct Row {
  Val<u32> block;
  Val<u32> index;
  Val<u32> segment_length;
  Condition exists{};  ///< A row after the last has the place of the last.
  Val<u32> head = 0;   ///< The elements before its first run.
};

/// A run as it lies in memory. Halves take half the registers so, and no load waits for its conversion.
using Words = std::vector<AnyVal>;

/// Run number `first + further` of a row, or else the one element at `first` of its edges.
struct Run {
  Val<u32> first;
  u32 further = 0;  ///< It becomes an offset of the address.
  Condition exists{};
  bool is_edge = false;
  std::map<usize, Words> held{};  ///< By slot. They are zeros if the run does not exist.

  u32 lanes(const Plan& plan) const { return is_edge ? 1 : plan.lanes; }

  /// Of its first element.
  Val<u32> position(const Plan& plan, const Row& row) const;
};

/// A tensor among a kernel's parameters.
class TracedOperand {
 public:
  TracedOperand(Parameters& parameters, const Plan& plan, usize slot);

  /// Of the element that starts a row.
  Val<usize> start(const Row& row) const;

  /// What `load` gives for such a run.
  DType word(const Run& run) const { return moves(run) ? DType::u32 : dtype_; }
  usize word_count(const Run& run) const;

  Words load(const Row& row, const Run& run) const;
  AnyVal lane(const Run& run, const Words& words, u32 lane) const;
  void store(const Row& row, const Run& run, const std::vector<AnyItem>& lanes) const;

  /// Its memory as elements, and as words with the place of a run among them.
  const AnyArray& elements() const { return elements_.value(); }
  const AnyArray& words() const { return words_.value(); }
  Val<usize> first_word(const Row& row, const Run& run) const;

 private:
  bool moves(const Run& run) const { return access_.moves_runs && !run.is_edge; }

  Val<usize> first_element(const Row& row, const Run& run) const;

  /// Counted in runs, so that the compiler sees the alignment.
  Val<usize> run_index(const Row& row, const Run& run) const;

  const Plan& plan_;
  Access access_;
  DType dtype_;
  std::optional<AnyArray> words_;
  std::optional<AnyArray> elements_;
  std::vector<Val<i64>> strides_;
};

/// `count` words from `first` on.
Words load_words(const AnyArray& from, const Val<usize>& first, usize count);

}  // namespace ruda::dnn::rows
#pragma GCC visibility pop
