#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include <boost/context/fiber.hpp>

#include <ruda/codegen/detail/abi.hpp>

namespace ruda::detail::cpu {

class Model;

/// The CPU device's addresses are the host's.
inline void* to_pointer(u64 address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Runs the units of one group at a time as fibers, switching wherever they wait for each other. Each thread that runs
/// groups has one, and keeps its stacks.
class FiberGroup : public abi::HostGroup {
 public:
  /// A unit that cannot go on from a hardware instruction.
  struct Stop {
    ir::Id site;
    u32 unit;
    abi::Fault fault;
  };

  FiberGroup();

  /// Makes the units ready. Then resume the next while there is one. If some are left alive, they have deadlocked.
  void start(abi::HostEntry entry, u32 unit_count, usize stack_bytes);
  bool has_ready_unit() const { return !ready_.empty(); }
  u32 next_unit() const { return ready_.front(); }
  void resume_next();
  bool has_ended(u32 unit) const { return units_[unit].state == State::done; }
  u32 live_units() const { return live_; }

  /// Drops the units where they are. Compiled code cannot be unwound, and holds nothing that would need it.
  void abandon();

  /// The unit that is running, or that ran last.
  u32 running() const { return running_; }
  bool is_running() const { return is_running_; }

  /// Holds the running unit at `site` until `wake_blocked`.
  void block(ir::Id site);
  void wake_blocked();
  std::optional<Stop> first_blocked() const;

  /// Never resumes the running unit. Whoever runs the group must look at `stopped` after each unit, and abandon it.
  void stop(ir::Id site, abi::Fault fault);
  const std::optional<Stop>& stopped() const { return stopped_; }

  Model* model = nullptr;  ///< Runs the hardware instructions, if the kernel has any.

 private:
  enum class State : u8 { ready, at_barrier, exchanging, blocked, done };

  struct Unit {
    boost::context::fiber fiber;
    State state = State::ready;
    u32 mask = 0;
    u32 value = 0;
    u32 source = 0;
    u64 received = 0;
  };

  struct Plane {
    u32 live = 0;
    u32 waiting = 0;
  };

  void suspend();
  void wake(u32 unit);
  void finish_unit();
  void release_barrier_if_full();
  void complete_exchange_if_full(u32 plane, u32 mask);

  std::vector<Unit> units_;
  std::vector<Plane> planes_;
  std::deque<u32> ready_;
  std::vector<Stop> blocked_;
  std::optional<Stop> stopped_;
  boost::context::fiber scheduler_;
  bool is_running_ = false;
  u32 running_ = 0;
  u32 live_ = 0;
  u32 at_barrier_ = 0;
  std::shared_ptr<void> stacks_;
  usize stacks_size_ = 0;
};

}  // namespace ruda::detail::cpu
