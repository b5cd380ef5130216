#include <ruda/dsl/tile/pipeline.hpp>

#include <ruda/codegen/detail/footprint.hpp>
#include <ruda/dsl/debug.hpp>
#include <ruda/dsl/plane.hpp>

#include "tile/layout.hpp"

namespace ruda {

using namespace detail;
using namespace detail::tile;

namespace {

constexpr u32 planes_in_team = team_size / plane_size;

void require_sizes(u32 stages, u32 consumers, u32 readers, Where where) {
  if (stages == 0 || stages > 64 || consumers == 0 || consumers > 7) {
    trace::refuse(
        format("a Pipeline has from 1 to 64 stages and 1 to 7 consumer teams, not {} and {}", stages, consumers),
        where);
  }
  if (readers == 0 || readers > consumers) {
    trace::refuse(format("a stage has from 1 to {} readers in this Pipeline, not {}", consumers, readers), where);
  }
}

/// A wrong group would leave the barriers waiting for ever, so it is turned away before they are made.
u32 admit_group(u32 stages, u32 consumers, u32 readers, Where where) {
  const LinePin pin(where);
  require_sizes(stages, consumers, readers, where);
  const u32 units = Pipeline::units(consumers);
  pin->limit_units(units);
  if_(GROUP_DIM != units, [&] {
    assert_(false, format("its Pipeline needs groups of {} units, not {{}}", units), GROUP_DIM);
    return_();
  });
  return stages;
}

/// One unit starts all bulk copies, but it takes the whole team to do them with `copy_async`.
Barriers make_full(u32 stages, Where where) {
  const LinePin pin(where);
  return {Adopt{}, stages, select(target_has(Feature::bulk_copy), Val<u32>(1), team_size)};
}

u32 cluster_size(Where where) { return Tracer::at(where).function().bounds.cluster_size(); }

Val<u32> read(Handle variable) { return {Adopt{}, {trace::read(variable, {})}}; }

}  // namespace

Ring::Ring(u32 stages, u32 readers, std::shared_ptr<Role> role, Where where)
    : role_(std::move(role)),
      stages_(stages),
      full_(make_full(stages, where)),
      empty_(Adopt{}, {stages, where}, {readers * planes_in_team * cluster_size(where), where}),
      stage_(trace::declare_var(trace::integer(DType::u32, 0, where), where)),
      phase_(trace::declare_var(trace::integer(DType::u32, 0, where), where)) {
  const LinePin pin(where);
  if (cluster_size({}) == 1) {
    sync_group();
    return;
  }
  cluster_signal();
  cluster_wait();
}

void Ring::advance() const {
  const Val<u32> next = read(stage_) + 1;
  trace::assign(phase_, (read(phase_) ^ cast<u32>(next == stages_)).handles()[0], {});
  trace::assign(stage_, select(next >= stages_, 0, next).handles()[0], {});
}

void Ring::drain() const {
  for_<u32>(0, stages_, [&] {
    empty_[min(read(stage_), stages_ - 1)].wait(read(phase_) ^ 1);
    advance();
  });
}

void Ring::skip(const Operand<u32>& count) const {
  const LinePin pin(count.where);
  if (*role_ != Role::consumer) pin->refuse("skip belongs in the second lambda of Pipeline::run");
  const Val<u32> next = read(stage_) + read(count.handles[0]);
  trace::assign(phase_, (read(phase_) ^ (next / stages_ % 2)).handles()[0], {});
  trace::assign(stage_, (next % stages_).handles()[0], {});
}

ProducerStage Ring::acquire_empty(Where where) const {
  const LinePin pin(where);
  if (*role_ != Role::producer) pin->refuse("produce belongs in the first lambda of Pipeline::run");
  const Val<u32> stage = min(read(stage_), stages_ - 1);
  empty_[stage].wait(read(phase_) ^ 1);
  return {Adopt{}, stage.handles()[0], full_[stage]};
}

void Ring::publish(const Val<u32>& stage, Where where) const {
  const LinePin pin(where);
  if_target(Feature::bulk_copy, [&] { full_[stage].arrive(); }).else_([&] { full_[stage].arrive_after_copies(); });
  advance();
}

Val<u32> Ring::acquire(Where where) const {
  const LinePin pin(where);
  if (*role_ != Role::consumer) pin->refuse("consume belongs in the second lambda of Pipeline::run");
  const Val<u32> stage = min(read(stage_), stages_ - 1);
  full_[stage].wait(read(phase_));
  // To wgmma, what copy_async brings counts as ordinary writes.
  if_target(Feature::bulk_copy, [] {}).else_([] { fence_writes(); });
  advance();
  return stage;
}

void Ring::release(const Val<u32>& stage, Where where) const {
  const LinePin pin(where);
  sync_plane();
  const u32 groups = cluster_size({});
  if_(UNIT_POS_PLANE < groups,
      [&] { groups == 1 ? empty_[stage].arrive() : empty_[stage].of_group(UNIT_POS_PLANE).signal(); });
}

Pipeline::Pipeline(u32 stages, u32 consumer_teams, u32 readers, Where where)
    : Ring(admit_group(stages, consumer_teams, readers, where), readers, std::make_shared<Role>(), where),
      consumers_(consumer_teams) {}

Ring Pipeline::add_ring(u32 stages, u32 readers, Where where) {
  require_sizes(stages, consumers_, readers, where);
  if (*role_ != Role::none) trace::refuse("add_ring belongs before Pipeline::run", where);
  return rings_.emplace_back(Ring(stages, readers, role_, where));
}

void Pipeline::run_roles(Callback producer, Callback consumer, Where where) {
  const LinePin pin(where);
  if (!pin->is_at_top()) pin->refuse("Pipeline::run ends the kernel, so it cannot be inside an if_ or a loop");
  constexpr u32 producer_registers = 40;
  const u32 entry = detail::registers_at_entry(pin->function().bounds, units(consumers_));
  const u32 raised = (entry * (consumers_ + 1) - producer_registers) / consumers_ / 8 * 8;
  const bool moves_registers = entry > producer_registers && entry < 232 && raised > entry;
  const auto play = [&](Role role, Callback part) {
    *role_ = role;
    const LinePin lifted({}, false);
    part();
    *role_ = Role::none;
  };
  if_(TEAM_POS == consumers_, [&] {
    if (moves_registers) if_target(Feature::register_limits, [&] { lower_register_limit(producer_registers); });
    if_((!target_has(Feature::bulk_copy)) | (UNIT_POS_TEAM == 0), [&] {
      play(Role::producer, producer);
      // The other groups' consumers still signal to this one.
      if (cluster_size({}) == 1) return;
      drain();
      for (const Ring& ring : rings_) ring.drain();
    });
  }).else_([&] {
    if (moves_registers) if_target(Feature::register_limits, [&] { raise_register_limit(std::min(raised, 240U)); });
    play(Role::consumer, consumer);
  });
  pin->seal("Pipeline::run ends the kernel; move what follows it into the consumer");
}

Turns::Turns(u32 teams, Where where) : teams_(teams) {
  const LinePin pin(where);
  if (teams == 0 || teams > 7) pin->refuse(format("from 1 to 7 teams can take Turns, not {}", teams));
  if_(TEAM_POS == teams - 1, [&] { pass(); });
}

void Turns::take(Where where) const {
  const LinePin pin(where);
  if (teams_ > 1) NamedBarrier(1 + TEAM_POS, 2 * team_size).sync();
}

void Turns::pass(Where where) const {
  const LinePin pin(where);
  if (teams_ > 1) NamedBarrier(select(TEAM_POS == teams_ - 1, 1, TEAM_POS + 2), 2 * team_size).arrive();
}

}  // namespace ruda
