#pragma once

#include <map>
#include <tuple>

#include "check/launch.hpp"
#include "cpu/executable.hpp"
#include "cpu/group.hpp"
#include "cpu/resident_groups.hpp"

namespace ruda::detail::check {

class CheckedGroup;

/// An iteration that changes nothing uses up as much of a turn as this many that do.
inline constexpr u64 idle_effort = 256;

/// What the groups of one gang share.
struct Company {
  cpu::Gang gang;
  std::vector<std::unique_ptr<CheckedGroup>> groups;
  std::unordered_map<const void*, Meeting> meetings;
};

/// A group whose units report to the checker. group.cpp follows their waits, group_memory.cpp their accesses, and
/// group_hardware.cpp what the model does for them.
class CheckedGroup final : private cpu::FiberGroup, private cpu::Observer {
 public:
  CheckedGroup(Launch& launch, Company& company);
  CheckedGroup(const CheckedGroup&) = delete;
  CheckedGroup& operator=(const CheckedGroup&) = delete;
  ~CheckedGroup() { abandon(); }

  /// Becomes group `index` of the launch and member `position` of its gang. Returns its model, for the gang to connect.
  cpu::Model& place(u64 index, usize position);

  /// Runs the whole of a kernel that needs no fibers.
  void run_in_order();

  void begin_turn();

  /// Runs until no unit is ready, or each has had time for one idle iteration. Returns the effort spent on loops.
  /// Throws `KernelError` if the model refuses an instruction.
  u64 run();

  using FiberGroup::first_blocked;
  using FiberGroup::has_ready_unit;
  using FiberGroup::live_units;

  /// Whether each unit that ran in this turn went twice through a loop without changing a variable.
  bool only_repeated() const;

  /// A unit that did so. Its site is 0 if there was none.
  Place spinner() const { return spinner_; }

  /// Adds where each unit is that has not ended.
  void list_waiting(std::vector<Place>& places) const;

  /// For units at a barrier and in a plane operation that wait for each other. Returns the text.
  std::string report_own_deadlock() const;

  /// Call when the whole gang has ended. Reports other groups' accesses that could have come after this one's end.
  void check_visitors();

 private:
  enum class Waits : u8 { no, at_barrier, at_sync_plane };

  struct Unit {
    ir::Id site = 0;  ///< The last that it has reached.
    Waits waits = Waits::no;
    bool ran = false;      ///< In this turn.
    u32 idle_repeats = 0;  ///< Iterations in this turn that changed no variable.
    WrittenBytes locals;
    std::vector<ir::Id> products;  ///< Its `wgmma`s in flight, oldest first.
    usize products_finished = 0;
  };

  static CheckedGroup& of(abi::HostGroup* group) { return *static_cast<CheckedGroup*>(group); }
  const ir::Inst& inst_at(ir::Id site) const { return launch_.kernel.program.function[site]; }
  Place here(ir::Id site) const { return {site, index_, unit_}; }
  Place place_of(u32 unit) const { return {units_[unit].site, index_, unit}; }

  // group.cpp
  void on_reach(ir::Id site);
  void on_sync_group();
  u64 on_exchange(u32 mask, u32 value, u32 source);
  void on_repeat(ir::Id site, bool changed);
  void pass_barrier();
  void pass_sync_plane(u32 plane, u32 mask);

  // group_memory.cpp
  void on_access(ir::Id site, u64 address, u64 base, bool writes);
  void access_bytes(const Touch& touch, u64 first, usize size, u64 base);
  void receive_visit(const CheckedGroup& visitor, const Touch& touch, Visit visit);
  void watch_store(ir::Id site, u64 address);
  void settle_store();
  void on_atomic(ir::Id site, u64 address, u64 base, u64 found, u64 expected);
  bool on_failure(ir::Id site, const std::array<u64, ir::max_fail_values>& values);
  void forget_local(ir::Id local);
  CheckedGroup& owner_of(const AccessSite& access, u64 address);
  std::span<u8> written_flags(const AccessSite& access, u64 address, u64 base, usize size);
  Space& space_of(const AccessSite& access) { return access.space == ir::Kind::shared ? shared_ : launch_.global; }
  u64 shared_offset(u64 address) const { return address - reinterpret_cast<u64>(shared); }
  Visit visit_of(const Touch& touch, u64 address) const;
  Touch touch_of(ir::Id site, bool writes) const;

  // group_hardware.cpp
  void on_hardware(ir::Id site, const u64* words, bool is_dropped);
  void use_variable(ir::Id site);
  bool follows_previous_launch() const;
  void on_touch(ir::Id site, std::span<const std::byte> bytes, bool writes, cpu::Ticket ticket) override;
  void on_finish(cpu::Ticket ticket) override;
  void on_arrive(const void* meeting, bool shows_writes) override;
  void on_pass(const void* meeting) override;
  void on_promise(const void* meeting, cpu::Ticket ticket) override;
  void on_new_barrier(const void* meeting) override;
  void on_land(const void* meeting) override;
  void on_round_end(const void* meeting) override;

  Launch& launch_;
  Company& company_;
  std::span<const std::unique_ptr<CheckedGroup>> cluster_;
  cpu::Model model_{this};
  abi::HostGroup plain_ = *this;  // the waits as they were before this class took them over
  u32 index_ = 0;
  u32 unit_ = 0;
  std::vector<Unit> units_;
  GroupOrder order_;
  std::vector<cpu::SharedBlock> shared_memory_;
  usize shared_bytes_ = 0;
  WrittenBytes shared_written_;
  Space shared_;
  /// The last access to this shared memory by each group, unit and queue from elsewhere.
  std::map<std::tuple<u32, u32, u32>, std::pair<Moment, Visit>> visitors_;

  u64 effort_ = 0;  // spent on loops in this run
  Place spinner_;
  const std::byte* stored_at_ = nullptr;
  std::vector<std::byte> overwritten_;  // by the last store, until it is settled
};

}  // namespace ruda::detail::check
