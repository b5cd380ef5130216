// A plugin for clang-tidy, which tools/lint builds. It keeps the checks away from system and precompiled headers, over
// which they would spend half of their time on every file.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

struct NarrowScope : clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = declaration->getLocation();
      if (!declaration->isFromASTFile() && place.isValid() && !context.getSourceManager().isInSystemHeader(place))
        ours.push_back(declaration);
    }
    context.setTraversalScope(ours);
  }
};

struct Plugin : clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<NarrowScope>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<Plugin> plugin("narrow-scope", "");

}  // namespace
