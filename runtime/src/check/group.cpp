#include "check/group.hpp"

#include <algorithm>

#include <ruda/ir/error.hpp>

namespace ruda::detail::check {

using abi::HostGroup;
using abi::plane_size;
using ir::Op;

CheckedGroup::CheckedGroup(Launch& launch, Company& company)
    : launch_(launch), company_(company), units_(launch.grid.units.count()) {
  arguments = launch.arguments;
  sync_group = [](HostGroup* group) { of(group).on_sync_group(); };
  exchange = [](HostGroup* group, u32 mask, u32 value, u32 source) {
    return of(group).on_exchange(mask, value, source);
  };
  hardware = [](HostGroup* group, u32 site, const u64* words, u32 is_dropped) {
    of(group).on_hardware(site, words, is_dropped != 0);
  };
  probes.access = [](HostGroup* group, u32 site, u64 address, u64 base) {
    const bool writes = of(group).inst_at(site).op == Op::store;
    of(group).on_access(site, address, base, writes);
    if (writes && of(group).launch_.kernel.needs_fibers) of(group).watch_store(site, address);
  };
  probes.atomic = [](HostGroup* group, u32 site, u64 address, u64 base, u64 found, u64 expected) {
    of(group).on_atomic(site, address, base, found, expected);
  };
  probes.reach = [](HostGroup* group, u32 site) { of(group).on_reach(site); };
  probes.repeat = [](HostGroup* group, u32 site, u32 changed) { of(group).on_repeat(site, changed != 0); };
  probes.failure = [](HostGroup* group, u32 site, u64 first, u64 second, u64 third) -> u32 {
    return of(group).on_failure(site, {first, second, third}) ? 1 : 0;
  };
  probes.nan = [](HostGroup* group, u32 site) { of(group).launch_.findings.nan(of(group).here(site)); };
}

cpu::Model& CheckedGroup::place(u64 index, usize position) {
  const CheckedKernel& kernel = launch_.kernel;
  const ir::LaunchBounds& bounds = launch_.modelled.bounds;
  const usize fixed_bytes = kernel.program.footprint.shared_bytes;
  index_ = static_cast<u32>(index);
  shared_bytes_ = fixed_bytes + launch_.grid.shared_bytes;
  cluster_ = std::span(company_.groups).subspan(position - position % bounds.cluster_size(), bounds.cluster_size());
  cpu::place_group(*this, launch_.grid, cpu::group_index(bounds, launch_.grid, index), shared_memory_, fixed_bytes);
  model_.reset(launch_.modelled, *this, shared_bytes_, company_.gang, position);
  order_.reset(index_, static_cast<u32>(units_.size()), bounds.cluster_size());
  shared_written_.reset(shared_bytes_);
  shared_.histories.clear();
  shared_.signals.clear();
  visitors_.clear();
  for (Unit& unit : units_) {
    unit.site = 0;
    unit.locals.reset(kernel.local_bytes);
    unit.products.clear();
    unit.products_finished = 0;
  }
  if (kernel.needs_fibers) start(launch_.entry, static_cast<u32>(units_.size()), launch_.stack_bytes);
  return model_;
}

void CheckedGroup::run_in_order() {
  for (unit_ = 0; unit_ < units_.size(); ++unit_) launch_.entry(this, unit_, unit_ + 1);
}

void CheckedGroup::begin_turn() {
  spinner_ = {};
  for (Unit& unit : units_) {
    unit.ran = false;
    unit.idle_repeats = 0;
  }
}

u64 CheckedGroup::run() {
  for (effort_ = 0; effort_ < idle_effort * units_.size() && has_ready_unit();) {
    unit_ = next_unit();
    units_[unit_].ran = true;
    resume_next();
    settle_store();
    if (const auto& stop = stopped()) throw KernelError(launch_.findings.fault(here(stop->site), stop->fault));
  }
  return effort_;
}

bool CheckedGroup::only_repeated() const {
  return std::ranges::all_of(units_, [](const Unit& unit) { return !unit.ran || unit.idle_repeats >= 2; });
}

void CheckedGroup::on_repeat(ir::Id site, bool changed) {
  if (changed) {
    ++launch_.changes;
    if (++effort_ % idle_effort != 0) return;
  } else {
    effort_ += idle_effort;
    ++units_[unit_].idle_repeats;
    spinner_ = here(site);
  }
  yield(this);
}

void CheckedGroup::on_reach(ir::Id site) {
  const Op op = inst_at(site).op;
  if (op == Op::local) return forget_local(site);
  if (op == Op::get || op == Op::set || op == Op::var) return use_variable(site);
  units_[unit_].site = site;
  if (op == Op::sync_plane) units_[unit_].waits = Waits::at_sync_plane;
}

// In both waits, the first unit to wake finds the others still marked, and does the accounts for all.
void CheckedGroup::on_sync_group() {
  Unit& unit = units_[unit_];
  unit.waits = Waits::at_barrier;
  plain_.sync_group(this);
  if (unit.waits == Waits::at_barrier) pass_barrier();
}

u64 CheckedGroup::on_exchange(u32 mask, u32 value, u32 source) {
  const u64 received = plain_.exchange(this, mask, value, source);
  if (units_[unit_].waits == Waits::at_sync_plane) pass_sync_plane(unit_ / plane_size, mask);
  return received;
}

void CheckedGroup::pass_barrier() {
  const Place own = place_of(unit_);
  for (u32 unit = 0; unit < units_.size(); ++unit) {
    Place other = place_of(unit);
    if (has_ended(unit)) {
      if (inst_at(other.site).op != Op::return_) other.site = 0;
      launch_.findings.missed_barrier(own, other);
    } else if (other.site != own.site) {
      launch_.findings.different_barriers(own, other);
    }
    units_[unit].waits = Waits::no;
  }
  order_.sync_group();
}

void CheckedGroup::pass_sync_plane(u32 plane, u32 mask) {
  u32 lanes = 0;
  for (u32 lane = 0; lane < plane_size; ++lane) {
    const u32 unit = plane * plane_size + lane;
    if ((mask >> lane & 1) == 0 || units_[unit].waits != Waits::at_sync_plane) continue;
    units_[unit].waits = Waits::no;
    lanes |= 1U << lane;
  }
  order_.sync_plane(plane, lanes);
}

void CheckedGroup::list_waiting(std::vector<Place>& places) const {
  for (u32 unit = 0; unit < units_.size(); ++unit) {
    if (!has_ended(unit)) places.push_back(place_of(unit));
  }
}

std::string CheckedGroup::report_own_deadlock() const {
  u32 in_plane = 0;
  while (has_ended(in_plane) || units_[in_plane].waits == Waits::at_barrier) ++in_plane;
  u32 at_barrier = in_plane / plane_size * plane_size;
  while (at_barrier + 1 < units_.size() && units_[at_barrier].waits != Waits::at_barrier) ++at_barrier;
  return launch_.findings.deadlock(place_of(at_barrier), place_of(in_plane));
}

}  // namespace ruda::detail::check
