#pragma once

#include "../machine.hpp"
#include "assembly.hpp"

// The hardware's instructions on a GPU, as inline PTX. Each family has its own file.
#pragma GCC visibility push(hidden)
namespace ruda::codegen::gpu {

/// As the functions of the same names in `Machine`.
Value* emit(const Workspace& work, const HardwareCall& call);
void pin(llvm::IRBuilder<>& builder, llvm::AllocaInst* slot);
void finish_unit(const Workspace& work);

Value* emit_barrier(const Workspace& work, const HardwareCall& call);
void emit_copy(const Workspace& work, const HardwareCall& call);
Value* emit_matrix(const Workspace& work, const HardwareCall& call);
Value* emit_inline_ptx(const Workspace& work, const HardwareCall& call);
Value* emit_ptx_module(const Workspace& work, const HardwareCall& call);

/// A type as PTX names it where the sign matters: "s8", "bf16".
std::string ptx_name(DType dtype);

/// What gives one instruction a policy for the L2 cache. Each part is empty if it needs none.
struct CachePolicy {
  explicit CachePolicy(ir::Cache cache);

  std::string declaration;
  std::string modifier;
  std::string operand;
};

}  // namespace ruda::codegen::gpu
#pragma GCC visibility pop
