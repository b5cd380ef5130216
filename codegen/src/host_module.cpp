#include <ruda/codegen/detail/host_module.hpp>

#include <atomic>

#include <llvm/ExecutionEngine/Orc/Debugging/ELFDebugObjectPlugin.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include <ruda/ir/error.hpp>

#include "backend.hpp"
#include "machine.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

using namespace codegen;

void check(llvm::Error error) {
  if (error) detail::fail<CompileError>("cannot load host code: {}", llvm::toString(std::move(error)));
}

template <class T>
T take(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

/// Tells a debugger of each object that has line info.
void register_with_debuggers(llvm::orc::LLJIT& jit) {
  auto* linker = llvm::dyn_cast<llvm::orc::ObjectLinkingLayer>(&jit.getObjLinkingLayer());
  if (linker == nullptr) return;
  llvm::Error error = llvm::Error::success();
  auto plugin = std::make_shared<llvm::orc::ELFDebugObjectPlugin>(
      jit.getExecutionSession(), /*RequireDebugSections=*/true, /*AutoRegisterCode=*/true, error);
  check(std::move(error));
  linker->addPlugin(std::move(plugin));
}

/// One JIT serves the process, and is never destroyed: a kernel may still be running while the process exits.
llvm::orc::LLJIT& jit() {
  static llvm::orc::LLJIT* const instance = [] {
    initialize_llvm();
    auto made = take(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create());
    // Compiled code calls libm, the compiler's helpers and memset, whether or not the program has made them global.
    for (const char* library : {"libm.so.6", "libgcc_s.so.1", "libc.so.6"}) {
      made->getMainJITDylib().addGenerator(take(llvm::orc::DynamicLibrarySearchGenerator::Load(library, '\0')));
    }
    register_with_debuggers(*made);
    return made.release();
  }();
  return *instance;
}

}  // namespace

HostModule::HostModule(std::string_view object_code) {
  static std::atomic<u64> serial = 0;
  llvm::orc::JITDylib& library = jit().getExecutionSession().createBareJITDylib(std::to_string(serial++));
  // ORC never tells a debugger that code has gone, so code that may hold breakpoints stays.
  if (object_code.find(".debug_line") == std::string_view::npos) {
    code_.reset(&library, [](llvm::orc::JITDylib* unused) {
      llvm::consumeError(jit().getExecutionSession().removeJITDylib(*unused));
    });
  }
  library.addToLinkOrder(jit().getMainJITDylib());
  check(jit().addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object_code)));
  entry_ = take(jit().lookup(library, host_entry_name)).toPtr<abi::HostEntry>();
}

}  // namespace ruda::detail
