#pragma once

#include <ruda/dsl/dsl.hpp>

#include "attention/plan.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::attend {

/// The rows of a view that one sequence has.
struct Span {
  Val<u32> start;
  Val<u32> length;

  Val<u32> end() const { return start + length; }
};

/// One group's rows of one head. Rows and positions count from the start of their sequence.
struct Work {
  Val<u32> batch;  ///< In the views.
  Val<u32> sequence;
  Val<u32> head;  ///< Of the own side.
  Span own;
  Span other;
  Val<u32> first;

  /// Own row `i` sees the other side's from `i + low` to `i + high`.
  Val<i32> low;
  Val<i32> high;
  Val<i32> shift;  ///< From a query's row to its position.

  /// The other side's rows to go through. They start at a whole block, and have at least one.
  Val<u32> begin;
  Val<u32> end;

  Val<u32> statistics_start;
};

/// Deals the work out to the groups. Constructing it declares its parameters.
class Schedule {
 public:
  /// Only the shapes of the views count.
  Schedule(Parameters& parameters, const Plan& plan, const AnyView& q, const AnyView& k);

  void for_each(const std::function<void(const Work&)>& body) const;

  /// The heads of queries that share one of keys.
  Val<u32> heads_in_group() const { return cast<u32>(q_.shape(1)) / cast<u32>(k_.shape(1)); }

 private:
  Span span_of(bool of_keys, const Val<u32>& sequence) const;
  void for_ragged_tile(const Val<u32>& head, const Val<u32>& tile, const std::function<void(const Work&)>& body) const;
  Work work_at(const Val<u32>& batch, const Val<u32>& sequence, const Val<u32>& head, const Val<u32>& tile) const;

  const Plan& plan_;
  AnyView q_;
  AnyView k_;
  Val<u32> tiles_;
  Val<bool> pairs_;
  Val<i32> before_;
  Val<i32> after_;
  Val<bool> aligns_ends_;
  std::vector<AnyView> starts_;  // of queries and of keys
};

/// Starts to load the rows of a sequence from `first` on, with zeros past its end.
template <class T>
void load_rows(const Plan& plan, const ProducerStage& stage, const SharedTile<T>& tile, const AnyView& view,
               const Val<u32>& batch, const Val<u32>& head, const Span& span, const Val<u32>& first) {
  if (plan.is_ragged) return stage.load_until(tile, view.as<T>(), {batch, head, span.start + first, 0}, span.end());
  stage.load(tile, view.as<T>(), {batch, head, first, 0});
}

/// Writes each team's own rows of a result.
template <class T>
class RowWriter {
 public:
  explicit RowWriter(const Plan& plan) : columns_(plan.staged_columns) {
    if (columns_ != 0) staging_.emplace(plan.teams, team_rows, columns_);
  }

  void write(const RegisterTile<T>& tile, const AnyView& to, const Work& work) const {
    View<T> view = to.as<T>();
    const Val<u32> top = work.first + TEAM_POS * team_rows;
    if (!staging_) return write_directly(tile, view, work, top);
    for (u32 across = 0; across < tile.columns(); across += columns_) {
      tile.column_block(across / columns_, columns_).store((*staging_)[TEAM_POS]);
      (*staging_)[TEAM_POS].store_async(view, {work.batch, work.head, top, across});
    }
  }

 private:
  static void write_directly(const RegisterTile<T>& tile, View<T>& view, const Work& work, const Val<u32>& top) {
    const std::array origin = tile.held_origin();
    for (u32 i = 0; i < tile.held_count(); i += 2) {
      const Val<u32> row = top + origin[0] + tile.held_offset(i)[0];
      const Val<usize> column = cast<usize>(origin[1]) + tile.held_offset(i)[1];
      if_((row < work.own.length) & (column < view.shape(3)), [&] {
        for (const u32 next : {0U, 1U})
          view(work.batch, work.head, work.own.start + row, column + next) = tile.held(i + next);
      });
    }
  }

  u32 columns_;
  std::optional<SharedTiles<T>> staging_;
};

}  // namespace ruda::dnn::attend
#pragma GCC visibility pop
