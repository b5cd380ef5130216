// Keeps code away from what NVIDIA's assembler gets wrong, in ptxas and in the driver alike.

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/Regex.h>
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

/// The lines that LLVM wrote, without those of inline PTX.
std::vector<llvm::StringRef> own_lines(llvm::StringRef ptx) {
  std::vector<llvm::StringRef> lines;
  bool is_inline = false;
  for (const llvm::StringRef line : llvm::split(ptx, '\n')) {
    if (line.ends_with(" inline asm")) is_inline = line.contains("// begin");
    if (!is_inline) lines.push_back(line);
  }
  return lines;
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
  const std::vector<llvm::StringRef> lines = own_lines(ptx);
  llvm::StringSet<> products;
  for (llvm::StringRef line : lines) {
    if (line.consume_front("\tmul.lo.s64")) products.insert(line.split(',').first.trim());
  }

  // For old versions of PTX, LLVM puts it in a block, with `tmp` for the unwanted half.
  const llvm::Regex unpacking(R"(mov\.b64[[:space:]]+\{([%_a-z0-9]+), ([%_a-z0-9]+)\}, (%rd[0-9]+);)");
  std::string result;
  const char* copied = ptx.data();
  for (const llvm::StringRef line : lines) {
    llvm::SmallVector<llvm::StringRef, 4> parts;
    if (!line.contains("mov.b64") || !unpacking.match(line, &parts) || !products.contains(parts[3])) continue;
    const std::string_view low = parts[1];
    const std::string_view high = parts[2];
    const std::string_view source = parts[3];
    result.append(copied, parts[0].begin());
    result += detail::format("{{ .reg .b64 shifted; shr.u64 shifted, {}, 32;", source);
    if (low != "_") result += detail::format(" cvt.u32.u64 {}, {};", low, source);
    if (high != "_") result += detail::format(" cvt.u32.u64 {}, shifted;", high);
    result += " }";
    copied = parts[0].end();
  }
  return result.append(copied, ptx.data() + ptx.size());
}

}  // namespace ruda::codegen
