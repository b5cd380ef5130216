#pragma once

#include <memory>

#include <ruda/codegen/compile.hpp>
#include <ruda/ir/hardware.hpp>
#include "contract.hpp"

#include "llvm.hpp"
#include "merge_groups.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::codegen {

/// What lowering and a machine both work with.
struct Workspace {
  const ir::Function& function;
  std::span<const Origin> origins;  ///< Empty unless groups are merged.
  const Footprint& footprint;
  const Options& options;
  llvm::Module& module;
  llvm::IRBuilder<>& builder;
};

/// One argument of the function that runs a unit, and where it lies among the launch's argument bytes.
struct ArgumentSlot {
  llvm::Type* type;
  usize offset;
  usize record_bytes = 0;  ///< If not zero, the argument is a pointer to this many bytes.
};

struct AtomicAccess {
  ir::AtomicOp op;
  ir::Order order;
  ir::Scope scope;
  DType dtype;
  llvm::Value* address;
  llvm::Value* value;     ///< Integer bits. Null for a load.
  llvm::Value* expected;  ///< Only for `compare_exchange`.
  usize lanes = 1;        ///< Above one only for a GPU's `add` of floats.
};

/// An instruction of `ir::Rule::hardware`, whose places have been checked.
struct HardwareCall {
  ir::Id id;
  const ir::Inst& inst;
  std::vector<ir::Place> places;
  /// One for each operand. A memory is the address of its place, a var is its slot, and a tensor map's indices have 32
  /// bits.
  std::vector<llvm::Value*> operands;
  llvm::Type* result;       ///< Null if it has none.
  bool is_dropped = false;  ///< A `bulk_load` that failed its check. It copies nothing, but its bytes count as landed.
};

/// All that differs between a GPU and the CPU device. Every other part of the lowering is shared.
class Machine {
 public:
  explicit Machine(const Workspace& workspace) : work_(workspace), builder_(workspace.builder) {}
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  /// Declares the function that runs one unit, and whatever makes it the module's entry.
  virtual llvm::Function* define_unit(llvm::ArrayRef<ArgumentSlot> slots) = 0;

  /// A function in which `coordinate` works, and a call of one.
  virtual llvm::Function* define_helper(llvm::StringRef name, llvm::ArrayRef<llvm::Type*> params) = 0;
  virtual void call_helper(llvm::Function* helper, llvm::ArrayRef<llvm::Value*> args) = 0;

  virtual llvm::PointerType* global_pointer() const = 0;
  virtual llvm::Value* shared_base() = 0;

  /// What the grid asked for, as 32 bits.
  virtual llvm::Value* dynamic_shared_bytes() = 0;

  /// The same place in the shared memory of another group of the cluster.
  virtual llvm::Value* remote(llvm::Value* address, llvm::Value* group) = 0;

  /// A var that a `wgmma` uses keeps its value in place here.
  virtual void pin(llvm::AllocaInst* slot) = 0;

  virtual llvm::Value* hardware(const HardwareCall& call) = 0;

  /// Called where every unit ends.
  virtual void finish_unit() = 0;

  /// One axis of `unit_pos`, `group_dim`, `group_pos` or `group_count`, as 32 bits that are known to be below `limit`.
  virtual llvm::Value* coordinate(ir::Op op, unsigned axis, u32 limit) = 0;

  virtual void sync_group() = 0;
  virtual void sync_plane(llvm::Value* mask) = 0;
  virtual llvm::Value* ballot(llvm::Value* mask, llvm::Value* condition) = 0;

  /// 32 bits from the lane that `mode` and `operand`, which is below 32, select. That lane is `source`, or this one if
  /// there is none.
  virtual llvm::Value* shuffle(ir::Shuffle mode, llvm::Value* mask, llvm::Value* bits, llvm::Value* operand,
                               llvm::Value* source) = 0;

  /// Called on each trip of a loop that may be waiting for another unit.
  virtual void yield() = 0;

  /// Returns the previous bits, or null for a store. Floats come here only for `add` on a GPU.
  virtual llvm::Value* atomic(const AtomicAccess& access) = 0;

 protected:
  const Workspace& work_;
  llvm::IRBuilder<>& builder_;
};

std::unique_ptr<Machine> make_gpu_machine(const Workspace& workspace);
std::unique_ptr<Machine> make_host_machine(const Workspace& workspace);

/// In host code, calls the function at `offset` in the unit's `abi::HostGroup`, which it passes before `args`.
llvm::Value* call_host_group(llvm::IRBuilder<>& builder, usize offset, llvm::Type* result,
                             std::vector<llvm::Value*> args);

/// The symbol of a host module's `abi::HostEntry`. No kernel's `Footprint::entry` can be the same.
inline constexpr const char* host_entry_name = "run_units";

}  // namespace ruda::codegen
#pragma GCC visibility pop
