#pragma once

#include <ruda/codegen/compile.hpp>

#include "llvm.hpp"

namespace llvm {
class TargetMachine;
}  // namespace llvm

#pragma GCC visibility push(hidden)
namespace ruda::codegen {

/// Links in the libdevice functions that the module calls, if any.
void link_libdevice(llvm::Module& module);

/// Whether a kernel is so small that most of compiling it would be passes that find nothing to do.
bool is_short(const ir::Function& function, const Options& options);

/// Runs LLVM's optimiser and then the passes below.
void optimize(llvm::Module& module, llvm::TargetMachine& machine, const Target& target, bool is_short);

/// Does in 32 bits those 64-bit comparisons whose operands are proved to fit, since a GPU takes two steps for 64.
void narrow_comparisons(llvm::Function& function);

/// Notes an `ir::Cache` on a load or a store, in a way that the optimiser carries along.
void mark_cache_hint(llvm::Instruction& access, ir::Cache cache);

/// Turns marked accesses into assembly, now that their alignment is known.
void apply_cache_hints(llvm::Function& function);

/// Rewrites what the optimiser can produce and LLVM 22's NVPTX back end gets wrong.
void repair(llvm::Function& function);

/// Rewrite what NVIDIA's assembler gets wrong: some of it before the back end, and the rest in its PTX.
void avoid_assembler_faults(llvm::Function& function);
std::string avoid_assembler_faults(std::string_view ptx);

}  // namespace ruda::codegen
#pragma GCC visibility pop
