#include <algorithm>

#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/InferAlignment.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Vectorize/LoadStoreVectorizer.h>

#include "lowering.hpp"
#include "passes.hpp"

namespace ruda::codegen {

namespace {

/// GVN's search for redundant loads is quadratic in the number of blocks. Past a size it is left to EarlyCSE and ptxas.
bool is_too_large_for_gvn(const llvm::Function& function) {
  constexpr std::size_t max_blocks = 128;
  return function.size() > max_blocks;
}

/// All that a few lines without loops have to gain from LLVM. The GPU's own assembler does the rest.
llvm::ModulePassManager short_pipeline() {
  llvm::FunctionPassManager each;
  each.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  each.addPass(llvm::EarlyCSEPass());
  each.addPass(llvm::InstCombinePass());
  each.addPass(llvm::InferAlignmentPass());
  each.addPass(llvm::SimplifyCFGPass());
  each.addPass(llvm::LoadStoreVectorizerPass());
  llvm::ModulePassManager all;
  all.addPass(llvm::AlwaysInlinerPass(false));
  all.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(each)));
  return all;
}

}  // namespace

bool is_short(const ir::Function& function, const Options& options) {
  constexpr usize max_instructions = 32;
  const auto is_plain = [](const ir::Inst& inst) {
    const bool has_own_memory = inst.type.is_memory() && !inst.type.is_global();
    return !inst.is_loop() && !has_own_memory && !calls_math_library(inst) && inst.effect() != ir::Effect::exchanges &&
           ir::info(inst.op).rule != ir::Rule::hardware;
  };
  return options.target.is_gpu() && options.effort != Effort::most &&
         (function.insts.size() <= max_instructions || options.effort == Effort::least) &&
         std::ranges::all_of(function.insts, is_plain);
}

void optimize(llvm::Module& module, llvm::TargetMachine& machine, const Target& target, bool is_short) {
  // The vectorisers are the only source of llvm.masked.load, which InstCombine in LLVM 22 moves past a store to the
  // same address.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;

  llvm::PassInstrumentationCallbacks hooks;
  hooks.registerShouldRunOptionalPassCallback([](llvm::StringRef pass, const llvm::Any& unit) {
    return pass != "GVNPass" || !is_too_large_for_gvn(*llvm::any_cast<const llvm::Function*>(unit));
  });

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder passes(&machine, tuning, std::nullopt, &hooks);
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(call_graph);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, call_graph, modules);
  const auto level = target.is_gpu() ? llvm::OptimizationLevel::O3 : llvm::OptimizationLevel::O2;
  (is_short ? short_pipeline() : passes.buildPerModuleDefaultPipeline(level)).run(module, modules);
  if (is_short) machine.setOptLevel(llvm::CodeGenOptLevel::None);

  for (llvm::Function& function : module) {
    narrow_comparisons(function);
    repair(function);
    apply_cache_hints(function);
    if (target.is_gpu() && !is_short) avoid_assembler_faults(function);
    // At its highest level, the back end would run GVN again.
    if (!is_short && is_too_large_for_gvn(function)) machine.setOptLevel(llvm::CodeGenOptLevel::Default);
  }
}

}  // namespace ruda::codegen
