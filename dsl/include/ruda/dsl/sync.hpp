#pragma once

#include <ruda/dsl/atomic.hpp>

// Ordering and waiting beyond `sync_plane` and `sync_group`.
namespace ruda {

/// Orders this unit's accesses for everyone in `scope`, as `std::atomic_thread_fence` does.
void memory_fence(MemoryOrder order = MemoryOrder::seq_cst, MemoryScope scope = MemoryScope::device,
                  detail::Where where = detail::Where::current());

/// Lets bulk copies and `wgmma` see this unit's ordinary writes: those to shared memory, and with a wider scope those
/// to global memory too. Call it before the barrier that hands the memory over. Needs `Feature::bulk_copy`.
void async_fence(MemoryScope scope = MemoryScope::group, detail::Where where = detail::Where::current());

/// A barrier among some of a group's planes.
class NamedBarrier {
 public:
  /// `number` is from 1 to 15, and `sync_team` takes them from 15 down. `units` is a multiple of 32.
  NamedBarrier(const detail::Operand<u32>& number, u32 units) : number_(number.handles[0]), units_(units) {}

  /// Waits until that many units have synced or arrived, and makes their writes visible.
  void sync(detail::Where where = detail::Where::current()) const;

  /// Counts this unit, and goes on.
  void arrive(detail::Where where = detail::Where::current()) const;

 private:
  detail::Handle number_;
  u32 units_;
};

/// As `sync_group`, among the 128 units of this team.
void sync_team(detail::Where where = detail::Where::current());

/// As `sync_group`, among all groups of the cluster. A group's shared memory is there for the others only between its
/// first and its last.
void sync_cluster(detail::Where where = detail::Where::current());

/// `sync_cluster` in halves, with room for other work between them.
void cluster_arrive(detail::Where where = detail::Where::current());
void cluster_wait(detail::Where where = detail::Where::current());

/// As `cluster_arrive`, but it shows the others only the `Barrier`s that were made and no writes, and so is cheaper.
void cluster_signal(detail::Where where = detail::Where::current());

/// As `sync_group`, among all units of the grid. It makes the launch cooperative, so the grid has at most
/// `resident_groups` groups.
void sync_grid(detail::Where where = detail::Where::current());

/// Waits for the stream's previous launch, which a kernel with this call overlaps. Touch no global memory before it.
void wait_for_previous_launch(detail::Where where = detail::Where::current());

/// Lets the stream's next launch start, if that waits as above, once each group has called this or ended.
void allow_next_launch(detail::Where where = detail::Where::current());

/// Moves registers between the teams of a group. A whole team calls one with a multiple of 8 for each unit, and raising
/// waits until others have lowered by as much. Each team should do so at the start of its own side of one `if_`.
void lower_register_limit(u32 registers, detail::Where where = detail::Where::current());
void raise_register_limit(u32 registers, detail::Where where = detail::Where::current());

}  // namespace ruda
