#include "check/order.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include <ruda/codegen/detail/abi.hpp>

namespace ruda::detail::check {

using abi::plane_size;

namespace {

/// `widest` and all that are narrower.
std::span<const Reach> within(Reach widest) {
  static constexpr std::array all{Reach::group, Reach::cluster, Reach::device};
  return std::span(all).first(static_cast<usize>(widest) + 1);
}

}  // namespace

Reach reach_of(ir::Scope scope) {
  if (scope == ir::Scope::group) return Reach::group;
  return scope == ir::Scope::cluster ? Reach::cluster : Reach::device;
}

bool Past::is_copy_of(const Past& other) const {
  return seen.is_copy_of(other.seen) && over.is_copy_of(other.over) && fenced.is_copy_of(other.fenced);
}

void Past::add(const Past& other) {
  seen.add(other.seen);
  over.add(other.over);
  fenced.add(other.fenced);
}

Past Past::unseen() const {
  Past past{{}, over, fenced};
  past.over.add(seen);
  return past;
}

void GroupOrder::reset(u32 group, u32 unit_count, u32 cluster_size) {
  group_ = group;
  cluster_size_ = cluster_size;
  fences_.clear();
  time_ = barrier_time_ = 0;
  everyone_ = {};
  units_.assign(unit_count, {});
}

void GroupOrder::sync_group() {
  barrier_time_ = ++time_;
  Past previous;
  for (Past& unit : units_) {
    if (!unit.is_copy_of(previous)) everyone_.add(unit);
    previous = std::exchange(unit, {});
  }
}

void GroupOrder::sync_plane(u32 plane, u32 lanes) {
  const u32 first = plane * plane_size;
  const u32 end = std::min(first + plane_size, static_cast<u32>(units_.size()));
  const bool is_whole = static_cast<u32>(std::popcount(lanes)) == end - first;
  const auto takes_part = [&](u32 unit) { return (lanes >> (unit - first) & 1) != 0; };
  ++time_;
  Past all;
  if (is_whole) all.seen = Clock::of_plane(group_, plane, time_);
  Past previous;
  for (u32 unit = first; unit < end; ++unit) {
    if (!takes_part(unit)) continue;
    if (!is_whole) all.seen.add(Clock::of_unit(group_, unit, time_));
    if (!units_[unit].is_copy_of(previous)) all.add(units_[unit]);
    previous = units_[unit];
  }
  for (u32 unit = first; unit < end; ++unit) {
    if (takes_part(unit)) units_[unit] = all;
  }
}

Past GroupOrder::publish(u32 unit) {
  Past all = everyone_;
  all.add(units_[unit]);
  all.seen.add(Clock::of_group(group_, barrier_time_));
  all.seen.add(Clock::of_unit(group_, unit, ++time_));
  return all;
}

void GroupOrder::async_fence(u32 unit) {
  const Clock before = publish(unit).seen;
  units_[unit].fenced.add(before);
}

Signal::key_type GroupOrder::audience(Reach reach, u32 group) const {
  if (reach == Reach::device) return {reach, 0};
  return reach == Reach::cluster && cluster_size_ > 1 ? std::pair{reach, group / cluster_size_}
                                                      : std::pair{Reach::group, group};
}

void GroupOrder::release(u32 unit, Signal& signal, Reach reach) {
  const Past published = publish(unit);
  for (const Reach each : within(reach)) signal[audience(each, group_)].add(published);
}

void GroupOrder::acquire(u32 unit, const Signal& signal, Reach reach) {
  for (const Reach each : within(reach)) {
    if (const auto found = signal.find(audience(each, group_)); found != signal.end()) units_[unit].add(found->second);
  }
}

void GroupOrder::release_fence(u32 unit, Reach reach) {
  const Past published = publish(unit);
  for (const Reach each : within(reach)) fences_[unit].released.at(static_cast<usize>(each)) = published;
}

void GroupOrder::write_relaxed(u32 unit, Signal& signal, Reach reach) {
  const auto fences = fences_.find(unit);
  if (fences == fences_.end()) return;
  for (const Reach each : within(reach)) {
    signal[audience(each, group_)].add(fences->second.released.at(static_cast<usize>(each)));
  }
}

void GroupOrder::read_relaxed(u32 unit, const Signal& signal, Reach reach) {
  for (const Reach each : within(reach)) {
    const auto found = signal.find(audience(each, group_));
    if (found != signal.end()) fences_[unit].found.at(static_cast<usize>(each)).add(found->second);
  }
}

void GroupOrder::acquire_fence(u32 unit, Reach reach) {
  for (const Reach each : within(reach)) units_[unit].add(fences_[unit].found.at(static_cast<usize>(each)));
}

}  // namespace ruda::detail::check
