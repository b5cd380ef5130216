#include <ruda/codegen/compile.hpp>

#include <chrono>

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "backend.hpp"
#include "features.hpp"
#include "lowering.hpp"
#include "passes.hpp"
#include "support/format.hpp"

namespace ruda::codegen {
namespace {

/// The LLVM objects of one compilation.
class Compilation {
 public:
  Compilation(const ir::Function& function, const Footprint& footprint, const Options& options)
      : options_(options),
        merged_(options.variant.merged_groups > 1 ? merge_groups(function, options.variant) : MergedFunction{}),
        machine_(make_target_machine(options.target, ptx_version(function, options.target))),
        module_(footprint.entry, context_),
        builder_(context_),
        workspace_{merged_.origins.empty() ? function : merged_.function,
                   merged_.origins,
                   footprint,
                   options,
                   module_,
                   builder_} {
    context_.setDiscardValueNames(!options.keep_stages);
    context_.setDiagnosticHandlerCallBack(collect_error, &errors_);
    module_.setTargetTriple(machine_->getTargetTriple());
    module_.setDataLayout(machine_->createDataLayout());
  }

  Artifact run() {
    Lowering(workspace_).run();
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(module_, &stream)) throw InternalError("lowering made invalid LLVM IR: " + problems);
    finish_stage("lower", "ll", [&] { return module_text(); });

    if (options_.target.is_gpu()) link_libdevice(module_);
    optimize(module_, *machine_, options_.target, is_short(workspace_.function, options_));
    finish_stage("optimize", "opt.ll", [&] { return module_text(); });

    constexpr auto assembly = llvm::CodeGenFileType::AssemblyFile;
    if (options_.target.is_gpu()) {
      artifact_.code = avoid_assembler_faults(emit(module_, *machine_, assembly));
      finish_stage("ptx", "ptx", [&] { return artifact_.code; });
    } else {
      const auto copy = options_.keep_stages ? llvm::CloneModule(module_) : nullptr;
      artifact_.code = emit(module_, *machine_, llvm::CodeGenFileType::ObjectFile);
      finish_stage("host", "s", [&] { return emit(*copy, *machine_, assembly); });
    }
    return std::move(artifact_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static void collect_error(const llvm::DiagnosticInfo* diagnostic, void* errors) {
    if (diagnostic->getSeverity() != llvm::DS_Error) return;
    llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
  }

  std::string module_text() const {
    std::string text;
    llvm::raw_string_ostream(text) << module_;
    return text;
  }

  void finish_stage(const char* name, const char* extension, llvm::function_ref<std::string()> text) {
    if (!errors_.empty()) throw CompileError("LLVM failed: " + errors_);
    const std::chrono::duration<double, std::milli> taken = Clock::now() - stage_start_;
    artifact_.stages.push_back({name, extension, options_.keep_stages ? text() : "", taken.count()});
    stage_start_ = Clock::now();
  }

  Clock::time_point stage_start_ = Clock::now();
  const Options& options_;
  MergedFunction merged_;
  std::string errors_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::Module module_;
  llvm::IRBuilder<> builder_;
  Workspace workspace_;
  Artifact artifact_;
};

}  // namespace

Artifact compile(const ir::Function& canonical, const Options& options) {
  const Footprint footprint(canonical);
  std::unique_ptr<Compilation> compilation;
  try {
    compilation = std::make_unique<Compilation>(canonical, footprint, options);
    return compilation->run();
  } catch (const CompileError& error) {
    // LLVM is built without exceptions, so one that passed through it left its objects half changed.
    if (std::string_view(error.what()).starts_with("LLVM failed")) std::ignore = compilation.release();
    detail::fail<CompileError>("kernel {} for {}: {}", ir::quote(canonical.name), options.target.name(), error.what());
  }
}

std::string llvm_version() { return LLVM_VERSION_STRING; }

}  // namespace ruda::codegen
