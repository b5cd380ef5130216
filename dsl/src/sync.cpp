#include <ruda/dsl/sync.hpp>

#include <ruda/dsl/control.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/position.hpp>

#include "tracer.hpp"

namespace ruda {
namespace {

using detail::Where;
using ir::Op;

void act(Op op, Where where, ir::Attrs attrs = {}) { detail::trace::emit(op, {}, {}, where, attrs); }

}  // namespace

void memory_fence(MemoryOrder order, MemoryScope scope, Where where) {
  act(Op::fence, where, {static_cast<u64>(order), static_cast<u64>(scope)});
}

void async_fence(MemoryScope scope, Where where) { act(Op::fence_async, where, {static_cast<u64>(scope)}); }

void NamedBarrier::sync(Where where) const {
  detail::trace::emit(Op::named_sync, {}, {number_, detail::trace::integer(DType::u32, units_, where)}, where);
}

void NamedBarrier::arrive(Where where) const {
  detail::trace::emit(Op::named_arrive, {}, {number_, detail::trace::integer(DType::u32, units_, where)}, where);
}

void sync_team(Where where) {
  const detail::LinePin pin(where);
  // A number that is not constant takes all 16 barriers, which leaves room for fewer groups on a multiprocessor.
  if_(GROUP_DIM == team_size, [] { sync_group(); }).else_([] { NamedBarrier(15 - TEAM_POS, team_size).sync(); });
}

void sync_cluster(Where where) {
  cluster_arrive(where);
  cluster_wait(where);
}

void cluster_arrive(Where where) { act(Op::cluster_arrive, where); }
void cluster_signal(Where where) { act(Op::cluster_arrive, where, {static_cast<u64>(ir::Scope::group)}); }
void cluster_wait(Where where) { act(Op::cluster_wait, where); }
void sync_grid(Where where) { act(Op::sync_grid, where); }
void wait_for_previous_launch(Where where) { act(Op::wait_for_previous, where); }
void allow_next_launch(Where where) { act(Op::allow_next, where); }
void lower_register_limit(u32 registers, Where where) { act(Op::lower_registers, where, {registers}); }
void raise_register_limit(u32 registers, Where where) { act(Op::raise_registers, where, {registers}); }

}  // namespace ruda
