// export: a kernel's code, and a C header that launches it with the driver alone.

#include <iostream>

#include "commands/commands.hpp"
#include "export/header.hpp"
#include "support/format.hpp"
#include "system/files.hpp"
#include "system/text.hpp"
#include "system/toolkit.hpp"

namespace ruda::cli {
namespace {

std::vector<codegen::Target> targets_of(Selection selection) {
  std::vector<std::string> names = split(selection.architecture, ",");
  if (names.empty()) names.emplace_back();
  std::vector<codegen::Target> targets;
  for (const std::string& name : names) {
    selection.architecture = name;
    const codegen::Target target = target_of(selection);
    if (!target.is_gpu()) throw ArgumentError("export is for GPUs; name an architecture such as sm_90");
    if (std::ranges::count(targets, target) == 0) targets.push_back(target);
  }
  return targets;
}

/// Only what a launch can be refused for.
codegen::Variant promised_part(const codegen::Variant& variant) {
  return {.checked = variant.checked, .flat_grid = variant.flat_grid, .units = variant.units};
}

}  // namespace

int export_kernel(CompileRequest request, const ExportRequest& wanted) {
  if (is_op(request.kernel))
    throw ArgumentError("a library's op chooses its kernels and their arguments as it runs, so it cannot be exported");
  if (!wanted.name.empty() && c_identifier(wanted.name) != wanted.name)
    detail::fail<ArgumentError>("--name takes a C identifier that starts with a letter, not {}",
                                printable(wanted.name));
  const std::vector<codegen::Target> targets = targets_of(request.kernel);
  request.kernel.architecture = targets[0].name();
  const Compilation first = compile(request);
  const ir::Function& function = first.program.function();
  if (std::ranges::count(function.insts, ir::Op::print, &ir::Inst::op) != 0)
    throw Error("the kernel calls print_, which needs ruda at run time");

  const std::string name = wanted.name.empty() ? c_identifier(function.name) : wanted.name;
  const codegen::Variant general = promised_part(first.options.variant);
  std::vector<std::pair<std::string, std::string>> files;
  std::vector<ExportedImage> images;
  for (const codegen::Target& target : targets) {
    const auto code_for = [&](const codegen::Variant& variant, const char* infix) {
      std::string code = codegen::compile(function, {target, variant, request.line_info}).code;
      if (wanted.cubins) code = toolkit::assemble(code, target, request.line_info).cubin;
      files.emplace_back(detail::format("{}.{}{}.{}", name, target.name(), infix, wanted.cubins ? "cubin" : "ptx"),
                         code);
      return code;
    };
    images.push_back({target, !wanted.cubins, code_for(general, "")});
    if (!request.general) images.back().typical = code_for(first.options.variant, ".typical");
  }
  files.emplace_back(name + ".h", export_header(name, function, general, images));

  const fs::path folder = wanted.folder;
  std::error_code reported_below;
  fs::create_directories(folder, reported_below);
  for (const auto& [file, contents] : files) {
    write_file(folder / file, contents);
    std::cout << (folder / file).string() << '\n';
  }
  return exit_success;
}

}  // namespace ruda::cli
