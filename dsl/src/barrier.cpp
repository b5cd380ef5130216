#include <ruda/dsl/barrier.hpp>

#include <ruda/dsl/array.hpp>
#include <ruda/dsl/detail/place.hpp>
#include <ruda/dsl/operators.hpp>
#include <ruda/dsl/position.hpp>
#include <ruda/dsl/sync.hpp>
#include <ruda/dsl/target.hpp>

#include "support/format.hpp"
#include "tracer.hpp"

namespace ruda {
namespace {

using namespace detail;
using ir::Op;

Handle act(Op op, const Barrier& barrier, const Operand<u32>& number, ir::Type result = {}, ir::Attrs attrs = {}) {
  return trace::emit_joined(op, result, {barrier.handles(), number.handles}, number.where, attrs);
}

Handle declare(const HostIndex& count, const Operand<u32>& arrivals) {
  const LinePin pin(arrivals.where);
  constexpr u64 max_arrivals = (1 << 20) - 1;
  const ir::Inst& known = pin->inst(pin->value(arrivals.handles[0]));
  if (const u64 bits = known.attr(ir::Attr::bits); known.op == Op::constant && (bits == 0 || bits > max_arrivals)) {
    pin->refuse(format("a Barrier counts from 1 to {} arrivals, not {}", max_arrivals, bits));
  }
  const Shared<u64> memory(count, "barriers");
  if_(UNIT_POS == 0, [&] {
    for (usize i = 0; i < memory.size(); ++i)
      act(Op::barrier_init, {Adopt{}, memory.handle(), Index(i).handle}, arrivals);
    if_target(Feature::bulk_copy, [] { async_fence(); });
  });
  return memory.handle();
}

}  // namespace

Barriers::Barriers(Adopt, const HostIndex& count, const Operand<u32>& arrivals) : memory_(declare(count, arrivals)) {}

Barriers::Barriers(const HostIndex& count, const Operand<u32>& arrivals) : Barriers({}, count, arrivals) {
  const LinePin pin(arrivals.where);
  pin->function().bounds.cluster_size() > 1 ? sync_cluster() : sync_group();
}

Barrier::Barrier(const Operand<u32>& arrivals) : Barrier(Barriers(1, arrivals)[{0, arrivals.where}]) {}

void Barrier::arrive(Where where) const { act(Op::barrier_arrive, *this, {0, where}); }

void Barrier::signal(Where where) const {
  act(Op::barrier_arrive, *this, {0, where}, {}, {static_cast<u64>(ir::Scope::group)});
}

void Barrier::expect(const Operand<u32>& bytes) const { act(Op::barrier_expect, *this, bytes); }
void Barrier::arrive_expecting(const Operand<u32>& bytes) const { act(Op::barrier_arrive, *this, bytes); }
void Barrier::arrive_after_copies(Where where) const { trace::emit(Op::barrier_arrive_copies, {}, operands_, where); }
void Barrier::wait(const Operand<u32>& phase) const { act(Op::barrier_wait, *this, phase); }

Val<bool> Barrier::test(const Operand<u32>& phase) const {
  return {Adopt{}, {act(Op::barrier_test, *this, phase, type_of<bool>)}};
}

Barrier Barrier::of_group(const Operand<u32>& group) const {
  return {Adopt{}, trace::derive(Op::remote, operands_[0], group.handles, 0, group.where), operands_[1]};
}

}  // namespace ruda
