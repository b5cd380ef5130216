#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>

#include "passes.hpp"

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

}  // namespace

void forbid_unrolling_wide_steps(llvm::Function& function) {
  if (function.isDeclaration()) return;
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

}  // namespace ruda::codegen
