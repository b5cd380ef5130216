#include <cctype>

#include <ruda/codegen/detail/footprint.hpp>

#include "commands/commands.hpp"
#include "output/json.hpp"
#include "output/terminal.hpp"
#include "support/format.hpp"
#include "system/text.hpp"
#include "system/toolkit.hpp"

namespace ruda::cli {
namespace {

/// The same facts, for programs and for people.
struct Sheet {
  void add(const char* key, const Json& value, const char* title, const Cell& shown) {
    document[key] = value;
    rows.push_back({{title, Style::dim}, shown});
  }

  void add_count(const char* key, const char* title, u64 count) { add(key, count, title, std::to_string(count)); }

  void add_bytes(const char* key, const char* title, u64 bytes, std::string_view scope = {},
                 Style style = Style::plain) {
    add(key, bytes, title, {detail::format("{} {}", count_of(bytes, "byte"), scope), style});
  }

  Json document;
  std::vector<Row> rows;
};

/// An instruction starts with its operation or its guard, and a declaration with a dot.
u64 count_instructions(const std::string& ptx) {
  u64 count = 0;
  for (const std::string& line : split(ptx, "\n")) {
    const std::string_view code = trim(std::string_view(line).substr(0, line.find("//")));
    if (code.ends_with(';') && (code[0] == '@' || std::islower(static_cast<unsigned char>(code[0])) != 0)) ++count;
  }
  return count;
}

void add_assembler_figures(Sheet& sheet, const Compilation& compiled) {
  if (!toolkit::find_assembler()) {
    sheet.add("registers", nullptr, "registers", {"unknown without ptxas", Style::yellow});
    print_note(detail::format("registers and spills need ptxas: {}", toolkit::how_to_get_assembler));
    return;
  }
  const toolkit::Assembled code =
      toolkit::assemble(compiled.artifact.code, compiled.options.target, compiled.options.line_info);
  const Style spills = code.spill_store_bytes + code.spill_load_bytes == 0 ? Style::plain : Style::yellow;
  sheet.add("registers", code.registers, "registers", detail::format("{} for each unit", code.registers));
  sheet.add_bytes("spill_store_bytes", "spill stores", code.spill_store_bytes, {}, spills);
  sheet.add_bytes("spill_load_bytes", "spill loads", code.spill_load_bytes, {}, spills);
  sheet.add_bytes("stack_bytes", "stack", code.stack_bytes, "for each unit");
}

}  // namespace

int stats(const CompileRequest& request, bool json) {
  const Compilation compiled = compile(request);
  const Program& program = compiled.program;
  const codegen::Target& target = compiled.options.target;
  const detail::Footprint footprint(program.function());
  const std::string variant = compiled.describe_variant();

  Sheet sheet;
  sheet.add("kernel", program.name(), "kernel", {printable(program.name()), Style::bold});
  sheet.add("entry", footprint.entry, "entry", footprint.entry);
  sheet.add("hash", program.hash().hex(), "hash", program.hash().hex());
  sheet.add("target", target.name(), "target", target.name());
  sheet.add("variant", variant, "variant", variant);
  if (compiled.launch) sheet.add_count("groups", "groups", compiled.launch->grid.groups.count());
  if (target.is_gpu()) add_assembler_figures(sheet, compiled);
  sheet.add_bytes("shared_bytes", "shared memory", footprint.shared_bytes, "for each group");
  sheet.add_bytes("local_bytes", "local arrays", footprint.local_bytes, "for each unit");
  sheet.add_bytes("argument_bytes", "arguments", footprint.argument_bytes);
  sheet.add_count("ir_instructions", "IR instructions", program.function().insts.size());
  if (target.is_gpu()) {
    sheet.add_count("ptx_instructions", "PTX instructions", count_instructions(compiled.artifact.code));
  }
  report(json, sheet.document, table(sheet.rows));
  return exit_success;
}

}  // namespace ruda::cli
