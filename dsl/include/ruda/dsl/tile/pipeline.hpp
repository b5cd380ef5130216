#pragma once

#include <memory>

#include <ruda/dsl/position.hpp>
#include <ruda/dsl/tile/shared_tile.hpp>

namespace ruda {

/// The number of the stage that is being filled, and the way to fill it.
class ProducerStage : public Val<u32> {
 public:
  ProducerStage(detail::Adopt adopt, detail::Handle number, const Barrier& full)
      : Val<u32>(adopt, {number}), full_(full) {}

  /// Starts to fill `tile` from `corner` of a view, with zeros where the view ends. The view must suit a `TensorMap`,
  /// on every target, and the last index be a multiple of 16 bytes.
  template <class T>
  void load(const SharedTile<T>& tile, const View<T>& view, const detail::Indices& corner) const {
    load(tile.matrix(), view.handle(), corner, false);
  }

  /// The same for a tile that every group of the cluster loads alike. Each fetches a part of its rows for all.
  template <class T>
  void load_together(const SharedTile<T>& tile, const View<T>& view, const detail::Indices& corner) const {
    load(tile.matrix(), view.handle(), corner, true);
  }

  /// As `load`, for a tile whose rows are a box of the view in row-major order, such as the pixels of a patch. `sides`
  /// has the box's side on each axis but the last. The corner may be negative. Needs `Feature::bulk_copy`.
  template <class T>
  void load_box(const SharedTile<T>& tile, const View<T>& view, const detail::Indices& corner,
                const std::vector<u32>& sides) const {
    load_box(tile.matrix(), view.handle(), corner, sides);
  }

  /// As `load`, with zeros from the view's row `row_end` on. Bulk copies cannot do that, so the kernel must have
  /// `Feature::bulk_copy` among `KernelOptions::without`.
  template <class T>
  void load_until(const SharedTile<T>& tile, const View<T>& view, const detail::Indices& corner,
                  const detail::Index& row_end) const {
    load_until(tile.matrix(), view.handle(), corner, row_end);
  }

  /// Starts to copy `count` neighbours in a row of a view to `to[first]` and on. They lie within the view, which has
  /// at least two axes, and their size and both addresses are multiples of 16 bytes.
  template <class T>
  void load_run(const Shared<T>& to, const detail::Index& first, const View<T>& view, const detail::Indices& corner,
                u32 count) const {
    load_run(dtype_of<T>, to.handle(), first, view.handle(), corner, count);
  }

 private:
  void load(const detail::SharedMatrix& tile, detail::Handle view, const detail::Indices& corner,
            bool is_together) const;
  void load_box(const detail::SharedMatrix& tile, detail::Handle view, const detail::Indices& corner,
                std::span<const u32> sides) const;
  static void load_until(const detail::SharedMatrix& tile, detail::Handle view, const detail::Indices& corner,
                         const detail::Index& row_end);
  void load_run(DType dtype, detail::Handle to, const detail::Index& first, detail::Handle view,
                const detail::Indices& corner, u32 count) const;

  Barrier full_;
};

/// Stages that a `Pipeline`'s producer fills in turn, and its consumers use in the same order.
class Ring {
  using Where = detail::Where;

 public:
  /// In the producer: waits for the next stage to be free, and has `fill(stage)` load it.
  template <class Fill>
  void produce(Fill fill, Where where = Where::current()) const {
    const ProducerStage stage = acquire_empty(where);
    fill(stage);
    publish(stage, where);
  }

  /// In each consumer: waits for the next stage to be full, calls `use(stage)` with its number, and frees it.
  template <class Use>
  void consume(Use use, Where where = Where::current()) const {
    const Val<u32> stage = acquire(where);
    use(stage);
    release(stage, where);
  }

  /// `consume` in halves, so that a consumer can hold several stages, or those of several rings.
  Val<u32> acquire(Where where = Where::current()) const;
  void release(const Val<u32>& stage, Where where = Where::current()) const;

  /// In a consumer: passes over stages that are for others. These must have acquired them before this one acquires the
  /// next, which `Turns` can see to.
  void skip(const detail::Operand<u32>& count) const;

 private:
  friend class Pipeline;
  enum class Role : u8 { none, producer, consumer };

  Ring(u32 stages, u32 readers, std::shared_ptr<Role> role, Where where);
  ProducerStage acquire_empty(Where where) const;
  void publish(const Val<u32>& stage, Where where) const;
  void advance() const;
  void drain() const;

  std::shared_ptr<Role> role_;
  u32 stages_;
  Barriers full_;
  Barriers empty_;
  detail::Handle stage_;  // variables
  detail::Handle phase_;
};

/// A ring of stages that one team fills while the others use them. It loads by bulk copies where the target has them,
/// and else by `copy_async`. The consumers are teams 0 and on, and the producer comes after them. The groups of a
/// cluster go through their stages together.
class Pipeline : public Ring {
 public:
  /// The units that a group must have.
  static constexpr u32 units(u32 consumer_teams) { return (consumer_teams + 1) * team_size; }

  /// Every unit of the group comes here. Each stage is used by all consumers, or by `readers` of them.
  Pipeline(u32 stages, u32 consumer_teams, Where where = Where::current())
      : Pipeline(stages, consumer_teams, consumer_teams, where) {}
  Pipeline(u32 stages, u32 consumer_teams, u32 readers, Where where = Where::current());

  /// A further ring for the same teams, whose stages come and go at their own pace. Each is used by all consumers,
  /// or by `readers` of them.
  Ring add_ring(u32 stages, Where where = Where::current()) { return add_ring(stages, consumers_, where); }
  Ring add_ring(u32 stages, u32 readers, Where where = Where::current());

  /// Sends each team to its part, and moves the producer's spare registers to the consumers. It ends the kernel.
  /// `producer` may run in only one unit of its team, so it must not synchronise.
  template <class Producer, class Consumer>
  void run(Producer producer, Consumer consumer, Where where = Where::current()) {
    run_roles([&] { producer(); }, [&] { consumer(); }, where);
  }

 private:
  void run_roles(detail::Callback producer, detail::Callback consumer, Where where);

  u32 consumers_;
  std::vector<Ring> rings_;
};

/// Lets teams 0 and on do something one after another, round and round. So one can have the tensor cores to itself
/// while the others finish what they got from them. It takes the `NamedBarrier`s from 1 up.
class Turns {
 public:
  /// Each of the teams comes here once, and no other.
  explicit Turns(u32 teams, detail::Where where = detail::Where::current());

  /// Waits for this team's turn, and ends it.
  void take(detail::Where where = detail::Where::current()) const;
  void pass(detail::Where where = detail::Where::current()) const;

 private:
  u32 teams_;
};

}  // namespace ruda
