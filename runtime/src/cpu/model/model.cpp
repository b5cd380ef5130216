#include "cpu/model/model.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace ruda::detail::cpu {

using abi::Fault;
using abi::plane_size;
using ir::Attr;
using ir::Op;

ModelledKernel::ModelledKernel(const ir::Function& canonical, Footprint needs)
    : footprint(std::move(needs)), bounds(canonical.bounds) {
  const auto is_hardware = [](const ir::Inst& inst) { return ir::info(inst.op).rule == ir::Rule::hardware; };
  if (std::ranges::none_of(canonical.insts, is_hardware)) return;
  function = canonical;
  for (const ir::Inst& inst : function.insts) {
    places.push_back(is_hardware(inst) ? ir::places_of(function, inst) : std::vector<ir::Place>{});
    if (inst.op == Op::raise_registers) highest_limit = std::max(highest_limit, inst.attr<u32>(Attr::count));
  }
}

void Gang::wake() const {
  for (const Model* member : members) member->group().wake_blocked();
}

void Model::Batches::finish(usize count) {
  if (count <= done_) return;
  const auto end = waiting_.begin() + static_cast<i64>(count - done_);
  done_ = count;
  for (const Work& work : std::span(waiting_.begin(), end)) work();
  waiting_.erase(waiting_.begin(), end);
}

usize Model::Batches::finish_but(usize count) {
  if (ends_.size() <= count) return 0;
  const auto end = ends_.end() - static_cast<i64>(count);
  const usize waited = end[-1];
  finish(waited);
  ends_.erase(ends_.begin(), end);
  return waited;
}

void Model::reset(const ModelledKernel& kernel, FiberGroup& group, usize shared_bytes, Gang& gang, usize position) {
  kernel_ = &kernel;
  group_ = &group;
  shared_bytes_ = shared_bytes;
  gang_ = &gang;
  position_ = position;
  group.model = kernel.places.empty() ? nullptr : this;
  if (group.model == nullptr) return;
  const u32 count = group.group_dim[0] * group.group_dim[1] * group.group_dim[2];
  // The assembler gives a unit no more than the kernel ever asks for.
  const u32 share = registers_at_entry(kernel.bounds, count);
  const u32 registers = kernel.highest_limit != 0 ? std::min(share, kernel.highest_limit) : share;
  units_.assign(count, {.copies = {}, .stores = {}, .products = {}, .registers = registers});
  meetings_.clear();
  barriers_.clear();
  products_begun_.clear();
  free_registers_ = 0;
}

void Model::run(ir::Id site, const u64* words, bool is_dropped) {
  const Call call{site, kernel_->function[site], kernel_->places[site], words};
  const u64 count = call.inst.attr(Attr::count);
  switch (call.inst.op) {
    case Op::fence: return std::atomic_thread_fence(std::memory_order_seq_cst);
    case Op::named_sync:
    case Op::named_arrive: return named_barrier(call);
    case Op::cluster_arrive: {
      Gang::Meeting& meeting = gang_->clusters[position_ / kernel_->bounds.cluster_size()];
      unit().cluster_round = meeting.round + 1;
      ++meeting.arrived;
      tell(&Observer::on_arrive, &meeting, call.inst.attr<ir::Scope>(Attr::scope) != ir::Scope::group);
      return end_cluster_round_if_full();
    }
    case Op::cluster_wait: {
      const Gang::Meeting& meeting = gang_->clusters[position_ / kernel_->bounds.cluster_size()];
      wait_until(site, [&meeting, round = unit().cluster_round] { return meeting.round >= round; });
      return tell(&Observer::on_pass, &meeting);
    }
    case Op::sync_grid: return sync_grid(site);
    case Op::lower_registers:
    case Op::raise_registers: return set_registers(call);
    case Op::barrier_init:
    case Op::barrier_arrive:
    case Op::barrier_expect:
    case Op::barrier_arrive_copies:
    case Op::barrier_test:
    case Op::barrier_wait: return barrier_op(call);
    case Op::copy_async: return copy_async(call);
    case Op::copy_commit: return unit().copies.commit();
    case Op::copy_wait: return finish(unit().copies, Queue::copies, group_->running(), count);
    case Op::bulk_load: return bulk_load(call, is_dropped);
    case Op::bulk_store: return bulk_store(call);
    case Op::bulk_commit: return unit().stores.commit();
    case Op::bulk_wait: {
      const usize waited = unit().stores.finish_but(count);
      tell(&Observer::on_finish, Ticket{Queue::sources, group_->running(), waited});
      if (call.inst.attr<ir::Until>(Attr::until) == ir::Until::source_read) return;
      return tell(&Observer::on_finish, Ticket{Queue::stores, group_->running(), waited});
    }
    case Op::mma: return mma(call);
    case Op::ldmatrix:
    case Op::stmatrix: return move_matrices(call);
    case Op::descriptor: {
      const u64 bits = ir::Descriptor::of(call.inst, static_cast<u64>(call.pointer(0) - shared()) % (1U << 18)).pack();
      std::memcpy(call.result(), &bits, sizeof bits);
      return;
    }
    case Op::wgmma: return wgmma(call);
    case Op::wgmma_commit: return unit().products.commit();
    case Op::wgmma_wait:
      // The products are the whole team's, so they are over for one unit only when they are for all.
      finish(unit().products, Queue::products, team(), count);
      return meet_team(site);
    default: return;  // hints, and orderings that launches which run one after another already have
  }
}

void Model::finish_unit() {
  for (Batches* batches : {&unit().copies, &unit().stores}) batches->finish(batches->added());
  Gang::Meeting& meeting = gang_->clusters[position_ / kernel_->bounds.cluster_size()];
  if (unit().cluster_round > meeting.round) --meeting.arrived;
  end_cluster_round_if_full();
  // Another group that still reads this one's memory gets nothing that it could use.
  if (group_->live_units() == 0 && cluster().size() > 1) std::memset(shared(), 0xff, shared_bytes_);
}

void Model::fail(ir::Id site, Fault fault) const {
  for (const Model* member : gang_->members) {
    if (member->group().is_running()) member->group().stop(site, fault);
  }
  std::terminate();  // some unit has called, and it never comes back from `stop`
}

void Model::wait_until(ir::Id site, const std::function<bool()>& is_ready) const {
  while (!is_ready()) group_->block(site);
}

void Model::finish(Batches& batches, Queue queue, u32 owner, usize pending) const {
  tell(&Observer::on_finish, Ticket{queue, owner, batches.finish_but(pending)});
}

void Model::end_round(Gang::Meeting& meeting) const {
  meeting = {0, meeting.round + 1};
  tell(&Observer::on_round_end, &meeting);
}

void Model::meet(ir::Id site, Gang::Meeting& meeting, u32 units, bool waits) const {
  const u64 round = meeting.round;
  if (++meeting.arrived >= units) {
    end_round(meeting);
    group_->wake_blocked();
  }
  if (waits) wait_until(site, [&meeting, round] { return meeting.round != round; });
}

void Model::named_barrier(const Call& call) {
  Gang::Meeting& meeting = meetings_[static_cast<u32>(call.words[0] % 16)];
  const bool waits = call.inst.op == Op::named_sync;
  tell(&Observer::on_arrive, &meeting, true);
  meet(call.site, meeting, static_cast<u32>(call.words[1]), waits);
  if (waits) tell(&Observer::on_pass, &meeting);
}

void Model::meet_plane(ir::Id site) const {
  constexpr u32 all = ~u32{0};
  if (group_->exchange(group_, all, 1, 0) >> plane_size != all) fail(site, Fault::partial_plane);
}

/// It orders no accesses, so the observer hears of no arrivals.
void Model::meet_team(ir::Id site) {
  if (usize{team() + 1} * ir::team_size > units_.size()) fail(site, Fault::partial_plane);
  meet(site, meetings_[16 + team()], ir::team_size, true);
}

std::span<Model* const> Model::cluster() const {
  const usize size = kernel_->bounds.cluster_size();
  return std::span(gang_->members).subspan(position_ / size * size, size);
}

/// As on a GPU, nobody waits for a unit that has ended.
void Model::end_cluster_round_if_full() {
  Gang::Meeting& meeting = gang_->clusters[position_ / kernel_->bounds.cluster_size()];
  u32 live = 0;
  for (const Model* member : cluster()) live += member->group().live_units();
  if (meeting.arrived == 0 || meeting.arrived < live) return;
  end_round(meeting);
  gang_->wake();
}

void Model::sync_grid(ir::Id site) {
  group_->sync_group(group_);
  if (group_->running() == 0) {
    Gang::Meeting& meeting = gang_->grid;
    const u64 round = meeting.round;
    tell(&Observer::on_arrive, &meeting, true);
    if (++meeting.arrived == gang_->members.size()) {
      end_round(meeting);
      gang_->wake();
    }
    wait_until(site, [&meeting, round] { return meeting.round != round; });
    tell(&Observer::on_pass, &meeting);
  }
  group_->sync_group(group_);
}

/// A group has only the registers that it started with, so some units must give up what others take.
void Model::set_registers(const Call& call) {
  const auto wanted = call.inst.attr<u32>(Attr::count);
  const u32 held = std::exchange(unit().registers, wanted);
  if (call.inst.op == Op::lower_registers ? wanted > held : wanted < held) fail(call.site, Fault::bad_register_limit);
  meet_team(call.site);
  wait_until(call.site, [&] { return free_registers_ + held >= wanted; });
  free_registers_ = free_registers_ + held - wanted;
  if (wanted < held) group_->wake_blocked();
}

}  // namespace ruda::detail::cpu
