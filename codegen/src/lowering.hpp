#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "divergence.hpp"
#include "line_info.hpp"
#include "machine.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::codegen {

using llvm::Value;

/// Whether an op calls libdevice on a GPU, or libm on the host.
bool calls_math_library(const ir::Inst& inst);

/// Turns one canonical function into LLVM IR. Each family of operations has its own file.
/// `f16` and `bf16` values are 16-bit integers here, and become floats only around arithmetic.
class Lowering {
 public:
  explicit Lowering(const Workspace& workspace);

  void run();

 private:
  struct Memory {
    Value* base = nullptr;
    llvm::SmallVector<Value*, 4> extents;
    llvm::SmallVector<Value*, 4> strides;  // only a view has them
  };

  /// An index as a variable part and a small constant, so that neighbouring accesses can share their work.
  struct SplitIndex {
    ir::Id base;
    i64 offset;
  };

  /// The ways out of a region that are being taken late, as a set of bits. See lower_control.cpp.
  enum Pending : u8 { pending_continue = 1, pending_break = 2, pending_return = 4 };

  struct Loop {
    llvm::BasicBlock* next;
    llvm::BasicBlock* exit;
    bool defers_jumps;
  };

  // lower.cpp
  void define_unit();
  void lower(ir::Id id);
  Value* value_of(ir::Id id);

  /// Makes `id` the instruction that new code stands for: its source line, and its group among merged ones.
  void enter(ir::Id id);

  Value* operand(const ir::Inst& inst, usize index) const { return values_[inst.operands[index]]; }
  ir::Type operand_type(const ir::Inst& inst, usize index) const { return function_[inst.operands[index]].type; }
  llvm::Type* type_of(ir::Type type) const;
  llvm::BasicBlock* new_block(const char* name) const;
  llvm::AllocaInst* new_slot(llvm::Type* type) const;
  bool is_gpu() const { return options_.target.is_gpu(); }

  /// Applies `scalar` to each lane of its operands, which are all scalars or all vectors.
  Value* for_each_lane(llvm::ArrayRef<Value*> operands, llvm::function_ref<Value*(llvm::ArrayRef<Value*>)> scalar);

  /// Emits `body` under `condition`. Returns its value, or `otherwise` where it did not run.
  Value* when(Value* condition, llvm::function_ref<Value*()> body, Value* otherwise = nullptr);

  // lower_position.cpp
  Value* position(ir::Op op, ir::Dim dim = ir::Dim::flat);
  Value* coordinate(ir::Op op, unsigned axis);
  Value* grid_position(ir::Op op, ir::Dim dim);
  Value* merged_coordinate(ir::Op op, u64 most);
  Value* team_position();
  Value* cluster_position(ir::Op op);
  u32 known_units() const;

  // lower_arithmetic.cpp
  Value* arithmetic(ir::Op op, DType dtype, llvm::ArrayRef<Value*> x);
  Value* integer_arithmetic(ir::Op op, bool is_signed, llvm::ArrayRef<Value*> x);
  Value* float_arithmetic(ir::Op op, llvm::ArrayRef<Value*> x);
  Value* half_arithmetic(ir::Op op, DType dtype, llvm::ArrayRef<Value*> x);
  Value* divide(ir::Op op, bool is_signed, Value* x, Value* y);
  Value* shift(ir::Op op, bool is_signed, Value* x, Value* count);

  // lower_convert.cpp
  Value* convert(Value* x, DType from, DType to);
  Value* half_to_f32(Value* x, DType dtype);
  Value* f32_to_half(Value* x, DType dtype);
  Value* round_to_odd(Value* nearest, Value* error);
  Value* integer_to_odd_f32(Value* x, bool is_signed);
  Value* to_odd_f32(Value* x, DType from);
  llvm::Type* half_type(DType dtype, const Value* shape) const;

  // lower_storage.cpp
  Value* to_storage(Value* x, DType from, DType format);
  Value* from_storage(Value* x, DType format, DType to);

  // lower_math.cpp
  Value* math(ir::Op op, llvm::ArrayRef<Value*> x);
  Value* fast_math(ir::Op op, Value* x);
  Value* flush_subnormal(Value* x);
  Value* library_call(ir::Op op, llvm::ArrayRef<Value*> x);

  // lower_memory.cpp
  void bind_params(llvm::Function& unit);
  void declare_alias_scopes();
  void allocate(ir::Id id);
  void slice(ir::Id id);
  SplitIndex split_index(ir::Id index) const;
  Value* address_of(ir::Id id, std::span<const ir::Id> indices, u64 field = 0);
  Value* access(const ir::Inst& inst);
  Value* access_at(const ir::Inst& inst, Value* address);
  llvm::Type* stored_type(ir::Type type) const;
  Value* from_stored(Value* stored, ir::Type type);

  // lower_atomic.cpp
  Value* atomic(const ir::Inst& inst, Value* address);
  Value* atomic_by_retrying(const AtomicAccess& access);

  // lower_checks.cpp
  bool needs_check(const ir::Inst& inst) const;
  usize lower_checked(std::span<const ir::Id> rest);
  Value* all_in_bounds(std::span<const ir::Id> accesses);
  void lower_guarded(std::span<const ir::Id> code, std::span<const ir::Id> accesses);
  Value* opaque(Value* index);

  // lower_hardware.cpp
  Value* hardware(ir::Id id);
  void derive_memory(ir::Id id);
  Value* checked_call(HardwareCall& call);
  Value* check_place(const HardwareCall& call, const ir::Place& place);
  Value* check_group(ir::Id id, Value* is_valid, Value* given, abi::Fault fault = abi::Fault::bad_group);
  void pin_matrix_vars();

  // lower_message.cpp
  Value* site_of(ir::Id id) const;
  void report(Value* site, llvm::ArrayRef<Value*> values);
  llvm::Function* define_report();
  void message(ir::Id id);
  Value* field_of(Value* base, usize offset);
  Value* mailbox_of(Value* status);

  // lower_control.cpp
  u8 lower_region(const ir::Region& region, llvm::BasicBlock* end);
  u8 lower_if(ir::Id id);
  bool lower_as_selects(const ir::Inst& branch);
  u8 lower_loop(ir::Id id);
  u8 lower_jump(const ir::Inst& jump, llvm::BasicBlock* region_end);
  void settle(Pending which);
  Value* nothing_pending();
  bool polls(const ir::Region& region) const;

  // lower_plane.cpp
  Value* all_lanes();
  Value* plane_op(const ir::Inst& inst);
  Value* shuffle(ir::Shuffle mode, Value* x, Value* operand);
  Value* shuffle_words(Value* x, llvm::function_ref<Value*(Value*)> move);
  Value* combine(const ir::Inst& inst);
  Value* identity(ir::Combine with, ir::Type type);

  // lower_probes.cpp
  bool has_probes() const { return options_.probes != Probes::none; }
  Value* probe(usize offset, Value* site, std::vector<Value*> args, llvm::Type* result = nullptr);
  void probe_reach(ir::Id id);
  void probe_variable(ir::Id id);
  Value* probed_access(const ir::Inst& inst, Value* address);
  std::vector<Value*> probed_variables(ir::Id loop);
  void probe_repeat(ir::Id loop, llvm::ArrayRef<Value*> before, Value* repeats);
  Value* probe_failure(Value* site, llvm::ArrayRef<Value*> values);
  void probe_nan(const ir::Inst& inst, Value* result);
  Value* has_nan(Value* x, DType dtype);
  Value* bits_of(Value* x);

  const Workspace& work_;
  const ir::Function& function_;
  const Options& options_;
  const Variant& variant_;
  llvm::IRBuilder<>& builder_;
  std::unique_ptr<Machine> machine_;
  Divergence divergence_;
  std::optional<LineInfo> lines_;

  std::vector<Value*> values_;  // by instruction; a var's value is its slot
  std::map<ir::Id, Memory> memories_;
  std::map<ir::Id, llvm::AAMDNodes> alias_scopes_;
  Value* status_ = nullptr;
  Value* tag_ = nullptr;
  Value* copy_ = nullptr;  // which of the merged groups this is
  Value* team_ = nullptr;
  llvm::Function* report_ = nullptr;

  std::set<ir::Id> matrix_vars_;  // those that a wgmma uses
  std::vector<ir::Id> visible_matrix_vars_;

  std::vector<Loop> loops_;
  llvm::BasicBlock* exit_ = nullptr;
  Value* pending_ = nullptr;  // a slot for the `Pending` jump
  Value* mask_ = nullptr;     // the lanes that are here, in regions that use the plane
};

}  // namespace ruda::codegen
#pragma GCC visibility pop
