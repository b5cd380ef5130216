// Keeps code away from what NVIDIA's assembler gets wrong, in ptxas and in the driver alike.

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Local.h>

#include "passes.hpp"
#include "support/format.hpp"

namespace ruda::codegen {
namespace {

/// Whether 32 such steps would overflow a register.
bool is_wide(const llvm::APInt& step) { return step.getSignificantBits() + 5 > std::max(step.getBitWidth(), 16U); }

bool has_wide_step(const llvm::Loop& loop, llvm::ScalarEvolution& evolution) {
  const auto steps_widely = [&](llvm::Value* value) {
    if (!value->getType()->isIntegerTy()) return false;
    const auto* series = llvm::dyn_cast<llvm::SCEVAddRecExpr>(evolution.getSCEV(value));
    if (series == nullptr || series->getLoop() != &loop) return false;
    const auto* step = llvm::dyn_cast<llvm::SCEVConstant>(series->getStepRecurrence(evolution));
    return step != nullptr && is_wide(step->getAPInt());
  };
  if (llvm::any_of(loop.getHeader()->phis(), [&](llvm::PHINode& phi) { return steps_widely(&phi); })) return true;
  llvm::SmallVector<llvm::BasicBlock*> exiting;
  loop.getExitingBlocks(exiting);
  return llvm::any_of(exiting, [&](llvm::BasicBlock* block) {
    const auto* test = llvm::dyn_cast<llvm::ICmpInst>(block->getTerminator()->getOperand(0));
    return test != nullptr && llvm::any_of(test->operands(), steps_widely);
  });
}

/// To unroll a loop, it multiplies a constant step. If that overflows, the loop may never end. Seen in CUDA 13.0.
void forbid_unrolling_wide_steps(llvm::Function& function) {
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  if (loops.empty()) return;
  const llvm::TargetLibraryInfoImpl known_functions(function.getParent()->getTargetTriple());
  llvm::TargetLibraryInfo library(known_functions);
  llvm::AssumptionCache assumptions(function);
  llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
  for (llvm::Loop* loop : loops.getLoopsInPreorder()) {
    if (has_wide_step(*loop, evolution)) loop->setLoopAlreadyUnrolled();
  }
}

/// It can crash on an unused ballot after a division, in code for its linker. Seen in CUDA 13.0 to 13.5.
void drop_unused_ballots(llvm::Function& function) {
  for (llvm::BasicBlock* block : llvm::post_order(&function)) {
    for (llvm::Instruction& inst : llvm::make_early_inc_range(llvm::reverse(*block))) {
      const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&inst);
      const bool is_ballot = call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::nvvm_vote_ballot_sync;
      if (is_ballot ? inst.use_empty() : llvm::isInstructionTriviallyDead(&inst)) inst.eraseFromParent();
    }
  }
}

/// Calls `visit` with the whole text of each instruction of that name as LLVM writes it, and with its operands.
void for_each_instruction(llvm::StringRef ptx, llvm::StringRef name,
                          llvm::function_ref<void(llvm::StringRef whole, llvm::StringRef operands)> visit) {
  for (usize at = ptx.find(name); at != llvm::StringRef::npos; at = ptx.find(name, at + 1)) {
    const llvm::StringRef before = ptx.take_front(at).rtrim();
    const llvm::StringRef whole = ptx.substr(at).split(';').first;
    if (ptx.take_front(at).ends_with("\n\t") || before.ends_with("{ .reg .b32 tmp;"))
      visit(whole, whole.drop_front(name.size()).trim());
  }
}

}  // namespace

void avoid_assembler_faults(llvm::Function& function) {
  if (function.isDeclaration()) return;
  drop_unused_ballots(function);
  forbid_unrolling_wide_steps(function);
}

// If a `mov` takes the high half of a product, it takes that for a product itself: in a loop, `a * high(b * c)` becomes
// `b * high(a * c)`. It understands a shift. Seen in CUDA 13.0 to 13.5.
std::string avoid_assembler_faults(std::string_view ptx) {
  llvm::StringSet<> products;
  for_each_instruction(ptx, "mul.lo.s64",
                       [&](llvm::StringRef, llvm::StringRef operands) { products.insert(operands.split(',').first); });

  std::string result;
  const char* copied = ptx.data();
  for_each_instruction(ptx, "mov.b64", [&](llvm::StringRef whole, llvm::StringRef operands) {
    const auto [halves, source] = operands.split("}, ");
    if (!products.contains(source)) return;
    const auto [low, high] = halves.drop_front().split(", ");
    result.append(copied, whole.begin());
    result += detail::format("{{ .reg .b64 shifted; shr.u64 shifted, {}, 32;", source.str());
    if (low != "_") result += detail::format(" cvt.u32.u64 {}, {};", low.str(), source.str());
    if (high != "_") result += detail::format(" cvt.u32.u64 {}, shifted;", high.str());
    result += " }";
    copied = whole.end() + 1;
  });
  return result.append(copied, ptx.data() + ptx.size());
}

}  // namespace ruda::codegen
