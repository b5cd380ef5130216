#pragma once

#include <optional>
#include <set>
#include <tuple>

#include <ruda/codegen/detail/abi.hpp>
#include <ruda/runtime/grid.hpp>

#include "check/kernel.hpp"

namespace ruda::detail::check {

/// A unit at an instruction. The checker counts groups cluster after cluster, and only its reports as the grid does.
struct Place {
  ir::Id site = 0;
  u32 group = 0;
  u32 unit = 0;
};

/// A unit's access to a memory.
struct Visit {
  Place place;
  ir::Id root = 0;
  bool writes = false;

  MemoryUse use() const { return {place.site, root, writes}; }
};

/// Puts what one launch finds into words, and reports it. A fault that comes again costs one look-up.
class Findings {
 public:
  Findings(const CheckedKernel& kernel, const Grid& grid) : kernel_(kernel), grid_(grid) {}

  /// `offset` is the bytes from the start of the memory that `later` names. The second is for an `earlier` access that
  /// is asynchronous.
  void race(Visit earlier, Visit later, i64 offset);
  void missing_wait(Visit earlier, Visit later, i64 offset);
  void missing_fence(Visit write, Visit read, i64 offset);

  /// `use` reads or assigns a variable of a `wgmma` that has not been waited for.
  void variable_in_flight(ir::Id wgmma, Place use);

  /// Nothing orders an access to another group's shared memory after that group's start, or else before its end.
  void absent_group(Visit visit, u32 owner, bool is_early);

  /// Held back until `finish`: if the read also races with a write, the race is the fault.
  void uninitialised_read(Visit read, i64 offset);

  /// An access to global memory that no `wait_for_previous` precedes is a fault only if some unit does wait.
  void before_previous_launch(Visit access);
  void waited_for_previous_launch(ir::Id site) { previous_launch_wait_ = site; }

  void out_of_bounds(Place access, const std::array<u64, ir::max_fail_values>& values);
  void nan(Place source);
  void different_barriers(Place one, Place other);

  /// `ended.site` is the unit's `return`, or 0 if it ran to the end.
  void missed_barrier(Place waiting, Place ended);

  /// These return the text, for the error that ends the launch.
  std::string deadlock(Place at_barrier, Place in_plane);
  std::string deadlock(std::span<const Place> stuck);
  std::string fault(Place place, abi::Fault fault);
  std::string endless_loop(Place spinning, u64 groups_not_started);

  void finish();

 private:
  bool is_new(std::string_view kind, ir::Id site, ir::Id other = 0);
  bool is_new_conflict(Visit one, Visit other);
  std::string identity(const std::vector<ir::Id>& sites, std::initializer_list<ir::Id> memories) const;
  std::string report(const std::string& kind, const std::vector<ir::Id>& sites, const std::string& text,
                     std::initializer_list<ir::Id> memories = {}) const;
  void report(const std::string& kind, Visit one, Visit other, const std::string& text) const;
  std::string_view name_of(Place place) const { return ir::info(kernel_.program.function[place.site].op).name; }
  u64 grid_index(u32 group) const;
  std::string where(Place place) const;
  std::string describe(Visit visit, std::optional<i64> offset = {}) const;

  const CheckedKernel& kernel_;
  Grid grid_;
  std::set<std::tuple<ir::Id, ir::Id, std::string_view>> seen_;
  std::set<ir::Id> racing_;
  std::set<std::string> conflicts_;  // by identity
  std::vector<std::pair<Visit, i64>> uninitialised_;
  std::vector<Visit> before_previous_launch_;
  ir::Id previous_launch_wait_ = 0;
};

}  // namespace ruda::detail::check
