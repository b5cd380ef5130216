#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include <ruda/codegen/detail/footprint.hpp>

#include "cpu/group.hpp"
#include "cpu/model/observer.hpp"

// The CPU device's model of a GPU's hardware instructions. It is as late as the hardware may be: an asynchronous
// operation takes effect only when it is waited for, and until then a copy's destination in shared memory holds NaNs.
namespace ruda::detail::cpu {

class Model;

/// What the model reads of a kernel.
struct ModelledKernel {
  ModelledKernel(const ir::Function& canonical, Footprint needs);

  ir::Function function;  ///< Empty if it has no hardware instructions.
  Footprint footprint;
  ir::LaunchBounds bounds;
  std::vector<std::vector<ir::Place>> places;  ///< By instruction.
  u32 highest_limit = 0;                       ///< That it raises the registers to.
};

/// Groups that are resident together and may wait for each other: a cluster, or the grid of a cooperative launch.
struct Gang {
  struct Meeting {
    u32 arrived = 0;
    u64 round = 0;
  };

  std::vector<Model*> members;  ///< Cluster after cluster.
  std::vector<Meeting> clusters;
  Meeting grid;
  u32 barriers_made = 0;

  /// Has each unit that is blocked look again at what it waits for.
  void wake() const;
};

/// The state of one group's hardware. Each family of instructions has its own file.
class Model {
 public:
  explicit Model(Observer* observer = nullptr) : observer_(observer) {}

  /// Call when `group` has been placed, and before it starts. It is member `position` of `gang`.
  void reset(const ModelledKernel& kernel, FiberGroup& group, usize shared_bytes, Gang& gang, usize position);

  /// Runs the instruction at `site` for the running unit. See `abi::HostGroup::hardware`.
  void run(ir::Id site, const u64* words, bool is_dropped);

  /// Called as the running unit ends.
  void finish_unit();

  FiberGroup& group() const { return *group_; }

 private:
  using Work = std::function<void()>;

  /// One unit's execution of an instruction.
  struct Call {
    ir::Id site;
    const ir::Inst& inst;
    const std::vector<ir::Place>& places;
    const u64* words;

    std::byte* pointer(usize operand) const { return static_cast<std::byte*>(to_pointer(words[operand])); }
    u64 last() const { return words[inst.operands.size() - 1]; }
    std::byte* result() const { return pointer(inst.operands.size()); }
  };

  /// A unit's asynchronous operations of one kind, in order, and the batches in which it has committed them.
  class Batches {
   public:
    void add(Work work) { waiting_.push_back(std::move(work)); }
    void commit() { ends_.push_back(added()); }
    usize added() const { return done_ + waiting_.size(); }

    /// Does the first `count` that were added.
    void finish(usize count);

    /// Does the committed batches, except for the `count` newest. Returns how many operations that has waited for from
    /// the first on, or 0 if there was no such batch.
    usize finish_but(usize count);

   private:
    std::vector<Work> waiting_;
    std::vector<usize> ends_;
    usize done_ = 0;
  };

  struct Unit {
    Batches copies;
    Batches stores;
    Batches products;
    const u64* offered = nullptr;  ///< Its operands, while its plane looks at them.
    u32 registers = 0;
    u64 cluster_round = 0;  ///< One more than the round at which it last arrived.
  };

  struct Barrier {
    u32 expected = 0;
    u32 pending = 0;
    i64 bytes = 0;
    bool parity = false;
    Ticket loads;               ///< The last that was sent here.
    std::deque<Work> landings;  ///< What will count here once somebody waits.
  };

  // model.cpp
  [[noreturn]] void fail(ir::Id site, abi::Fault fault) const;
  void wait_until(ir::Id site, const std::function<bool()>& is_ready) const;
  void finish(Batches& batches, Queue queue, u32 owner, usize pending) const;
  void end_round(Gang::Meeting& meeting) const;
  void meet(ir::Id site, Gang::Meeting& meeting, u32 units, bool waits) const;
  void named_barrier(const Call& call);
  void meet_plane(ir::Id site) const;
  void meet_team(ir::Id site);
  std::span<Model* const> cluster() const;
  void end_cluster_round_if_full();
  void sync_grid(ir::Id site);
  void set_registers(const Call& call);
  Unit& unit() { return units_[group_->running()]; }
  u32 team() const { return group_->running() / ir::team_size; }
  std::byte* shared() const { return static_cast<std::byte*>(group_->shared); }
  ir::Type type_of(const Call& call, usize operand) const {
    return kernel_->function[call.inst.operands[operand]].type;
  }

  template <class... Params, class... Args>
  void tell(void (Observer::*event)(Params...), const Args&... args) const {
    if (observer_ != nullptr) (observer_->*event)(args...);
  }

  // barriers.cpp
  Barrier& barrier_at(ir::Id site, const std::byte* address);
  void count_at(ir::Id site, Barrier& barrier, u32 arrivals, i64 bytes);
  static bool has_passed(Barrier& barrier, u64 parity);
  void barrier_op(const Call& call);

  // copies.cpp
  struct Transfer;
  Transfer transfer_of(const Call& call) const;
  void tell_of(const Call& call, const Transfer& transfer, const std::byte* near, Ticket reads, Ticket writes) const;
  void copy_async(const Call& call);
  void bulk_load(const Call& call, bool is_dropped);
  void bulk_store(const Call& call);

  // matrix.cpp
  std::array<const u64*, abi::plane_size> gather(const Call& call);
  void part(const Call& call);
  void mma(const Call& call);
  void move_matrices(const Call& call);
  void wgmma(const Call& call);

  Observer* observer_;
  const ModelledKernel* kernel_ = nullptr;
  FiberGroup* group_ = nullptr;
  usize shared_bytes_ = 0;
  Gang* gang_ = nullptr;
  usize position_ = 0;

  std::vector<Unit> units_;
  std::map<u32, Gang::Meeting> meetings_;  // named barriers, and then one for each team
  std::map<const std::byte*, Barrier> barriers_;
  std::map<u32, usize> products_begun_;  // by team: those of its foremost unit
  u32 free_registers_ = 0;
};

}  // namespace ruda::detail::cpu
