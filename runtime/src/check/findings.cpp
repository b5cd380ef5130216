#include "check/findings.hpp"

#include <ruda/ir/text.hpp>

#include "check/report.hpp"
#include "cpu/resident_groups.hpp"
#include "hardware_faults.hpp"
#include "mailbox.hpp"
#include "support/format.hpp"

namespace ruda::detail::check {

bool Findings::is_new(std::string_view kind, ir::Id site, ir::Id other) {
  return seen_.insert({site, other, kind}).second;
}

/// Two accesses are one fault, whichever of them this run happened to make first.
bool Findings::is_new_conflict(Visit one, Visit other) {
  if (!is_new("race", one.place.site, other.place.site)) return false;
  racing_.insert({one.place.site, other.place.site});
  return conflicts_.insert(identity({one.place.site, other.place.site}, {one.root, other.root})).second;
}

u64 Findings::grid_index(u32 group) const { return cpu::group_index(kernel_.program.function.bounds, grid_, group); }

std::string Findings::where(Place place) const {
  return format("{} (group {}, unit {})", kernel_.line_of(place.site), grid_index(place.group), place.unit);
}

std::string Findings::describe(Visit visit, std::optional<i64> offset) const {
  return format("{} at {}",
                offset ? kernel_.describe_access(visit.use(), *offset) : kernel_.describe_access(visit.use()),
                where(visit.place));
}

/// A finding is its lines and its memories: unrolled code and each variant of a kernel have instructions of their own.
std::string Findings::identity(const std::vector<ir::Id>& sites, std::initializer_list<ir::Id> memories) const {
  std::set<std::string> parts;
  for (const ir::Id site : sites) parts.insert(kernel_.line_of(site));
  for (const ir::Id memory : memories) parts.insert(kernel_.program.describe(memory));
  return format("kernel {} {}", ir::quote(kernel_.program.name), join(parts));
}

std::string Findings::report(const std::string& kind, const std::vector<ir::Id>& sites, const std::string& text,
                             std::initializer_list<ir::Id> memories) const {
  std::string whole = format("kernel {}: {}", ir::quote(kernel_.program.name), text);
  report_finding(kind, identity(sites, memories), whole);
  return whole;
}

void Findings::report(const std::string& kind, Visit one, Visit other, const std::string& text) const {
  report(kind, {one.place.site, other.place.site}, text, {one.root, other.root});
}

void Findings::race(Visit earlier, Visit later, i64 offset) {
  if (!is_new_conflict(earlier, later)) return;
  const AccessSite& first = kernel_.access(earlier.place.site, earlier.writes);
  const AccessSite& second = kernel_.access(later.place.site, later.writes);
  const std::string_view narrow = std::min(first.reach, second.reach) == Reach::group
                                      ? "; MemoryScope::group is too narrow between groups"
                                      : "; MemoryScope::cluster is too narrow between clusters";
  report("race", earlier, later,
         format("nothing orders the {} and the {}{}{}", describe(later, offset), describe(earlier),
                earlier.root != later.root && first.space != ir::Kind::shared ? "; the arguments overlap" : "",
                first.is_atomic && second.is_atomic ? narrow : ""));
}

void Findings::missing_wait(Visit earlier, Visit later, i64 offset) {
  if (!is_new_conflict(earlier, later)) return;
  report("missing wait", earlier, later,
         format("the {} comes while the {} may be in flight", describe(later, offset), describe(earlier)));
}

void Findings::missing_fence(Visit write, Visit read, i64 offset) {
  if (!is_new("fence", write.place.site, read.place.site)) return;
  report("missing fence", write, read,
         format("the {} may not see the {}; call async_fence() after the write, before the barrier",
                describe(read, offset), describe(write)));
}

void Findings::variable_in_flight(ir::Id wgmma, Place use) {
  if (!is_new("variable", wgmma, use.site)) return;
  report("missing wait", {wgmma, use.site},
         format("a variable is used at {} while its wgmma at {} may be in flight", where(use), kernel_.line_of(wgmma)));
}

void Findings::absent_group(Visit visit, u32 owner, bool is_early) {
  if (!is_new("absent", visit.place.site)) return;
  report("absent group", visit, visit,
         format("the {} reaches group {}, which may {}; call sync_cluster() {} it", describe(visit), grid_index(owner),
                is_early ? "not have started" : "have ended", is_early ? "before" : "after"));
}

void Findings::uninitialised_read(Visit read, i64 offset) {
  if (is_new("uninitialised", read.place.site, read.root)) uninitialised_.emplace_back(read, offset);
}

void Findings::before_previous_launch(Visit access) {
  if (is_new("previous", access.place.site)) before_previous_launch_.push_back(access);
}

void Findings::finish() {
  for (const auto& [read, offset] : uninitialised_) {
    if (racing_.contains(read.place.site)) continue;
    report("uninitialised read", read, read, format("{}, which nothing has written", describe(read, offset)));
  }
  if (previous_launch_wait_ == 0) return;
  for (const Visit& access : before_previous_launch_) {
    report("missing wait", access, access,
           format("the {} may come before the wait_for_previous_launch at {}", describe(access),
                  kernel_.line_of(previous_launch_wait_)));
  }
}

void Findings::out_of_bounds(Place access, const std::array<u64, ir::max_fail_values>& values) {
  if (!is_new("bounds", access.site)) return;
  const ir::Inst& inst = kernel_.program.function[access.site];
  const std::string what = describe_bad_access(kernel_.program, inst, {0, access.site, 0, 0, values});
  report("out of bounds", {access.site}, format("{}, at {} in an unchecked launch", what, where(access)),
         {kernel_.program.function.root_of(inst.operands[0])});
}

void Findings::nan(Place source) {
  if (!is_new("nan", 0)) return;
  const ir::Inst& inst = kernel_.program.function[source.site];
  const MemoryUse use{source.site, kernel_.access(source.site, false).root, inst.op == ir::Op::store};
  const std::string what =
      inst.is_access() ? kernel_.describe_access(use) : format("result of the {}", ir::info(inst.op).name);
  // One identity serves the process, because only the first is wanted.
  report_finding(
      "NaN", "",
      format("kernel {}: the first NaN is in the {} at {}", ir::quote(kernel_.program.name), what, where(source)));
}

void Findings::different_barriers(Place one, Place other) {
  if (!is_new("barriers", one.site, other.site)) return;
  report("divergent barrier", {one.site, other.site},
         format("the {} at {} meets another at {}", name_of(one), where(one), where(other)));
}

void Findings::missed_barrier(Place waiting, Place ended) {
  if (!is_new("missed", waiting.site, ended.site)) return;
  report("divergent barrier", {waiting.site, ended.site != 0 ? ended.site : waiting.site},
         format("the {} at {} is never reached by unit {}, which {}", name_of(waiting), where(waiting), ended.unit,
                ended.site != 0 ? "returned at " + kernel_.line_of(ended.site) : "has ended"));
}

std::string Findings::deadlock(Place at_barrier, Place in_plane) {
  return report("deadlock", {at_barrier.site, in_plane.site},
                format("the {} at {} and the plane operation at {} wait for each other", name_of(at_barrier),
                       where(at_barrier), where(in_plane)));
}

std::string Findings::deadlock(std::span<const Place> stuck) {
  std::vector<ir::Id> sites;
  std::set<std::string> lines;
  std::string text;
  for (const Place& place : stuck) {
    if (!lines.insert(kernel_.line_of(place.site)).second) continue;
    sites.push_back(place.site);
    text += format("{}{} waits for {}", text.empty() ? "" : "; ", where(place),
                   awaited(kernel_.program.function[place.site].op));
  }
  return report("deadlock", sites, text);
}

std::string Findings::fault(Place place, abi::Fault fault) {
  const abi::Failure failure{0, place.site, 0, 0, {0, 0, abi::FaultCode{fault}.pack()}};
  const std::string what = describe_hardware_fault(kernel_.program, kernel_.program.function[place.site], failure);
  return report("bad instruction", {place.site}, format("at {}, {}", where(place), what));
}

std::string Findings::endless_loop(Place spinning, u64 groups_not_started) {
  const std::string rest =
      groups_not_started == 0 ? "" : format(", and {} later groups wait for room to start", groups_not_started);
  return report("deadlock", {spinning.site},
                format("the loop at {} can never end: no running unit changes anything{}", where(spinning), rest));
}

}  // namespace ruda::detail::check
