#include <ruda/codegen/compile.hpp>
#include <ruda/ir/error.hpp>
#include <ruda/ir/text.hpp>

#include "check/check.hpp"
#include "counters.hpp"
#include "disk_cache.hpp"
#include "environment.hpp"
#include "files.hpp"
#include "log.hpp"
#include "profile/timeline.hpp"
#include "program_state.hpp"
#include "support/format.hpp"

namespace ruda::detail {
namespace {

codegen::Effort wanted_effort() {
  const std::string given = environment("RUDA_OPTIMIZE");
  if (given.empty()) return codegen::Effort::by_size;
  if (given == "least" || given == "most") return given == "least" ? codegen::Effort::least : codegen::Effort::most;
  fail<ArgumentError>("RUDA_OPTIMIZE is {}, not least or most", ir::quote(given));
}

void dump(const std::filesystem::path& folder, const ProgramState& program, ir::Hash key,
          const codegen::Artifact& artifact, const std::string& binary) {
  const auto write = [&](std::string_view extension, std::string_view bytes) {
    const auto path = folder / format("{}-{}.{}", program.footprint.entry, key.hex().substr(0, 8), extension);
    if (const std::error_code error = replace_file(path, bytes)) {
      log(LogLevel::warning, format("RUDA_DUMP: cannot write {}: {}", path.string(), error.message()));
    }
  };
  write("ir", ir::print(program.function));
  for (const codegen::Stage& stage : artifact.stages) write(stage.extension, stage.text);
  if (!binary.empty()) write("cubin", binary);
}

DiskCache::Entry compile(Device& device, const ProgramState& program, const codegen::Options& options, ir::Hash key,
                         const std::string& dump_folder) {
  count(&cache::Counters::compilations);
  log(LogLevel::debug, format("compiling kernel {} for {}: {}", ir::quote(program.name), options.target.name(),
                              to_string(options.variant)));
  const profile::Time start = profile::Time::clock::now();
  codegen::Artifact artifact = codegen::compile(program.function, options);
  std::string binary;
  try {
    binary = device.assemble(artifact.code, options.line_info);
  } catch (const CompileError& error) {
    if (!dump_folder.empty()) dump(dump_folder, program, key, artifact, binary);
    fail<CompileError>("kernel {}: {}", ir::quote(program.name), error.what());
  }
  profile::add_compilation(program.name, start);
  if (!dump_folder.empty()) dump(dump_folder, program, key, artifact, binary);
  return {std::move(artifact.code), std::move(binary)};
}

}  // namespace

std::shared_ptr<Executable> load_program(Device& device, const ProgramState& program, const codegen::Variant& variant) {
  const DeviceInfo& info = device.info();
  const std::string dump_folder = environment("RUDA_DUMP");
  const bool is_watched = check::watches(device);
  codegen::Options options{info.target, variant, program.line_info || environment_flag("RUDA_LINE_INFO"),
                           !dump_folder.empty()};
  options.effort = wanted_effort();
  if (is_watched) check::adjust(options, program);
  const ir::Hash key = ir::Hash::of(format("{} {} {}\n{}", program.hash.hex(), info.compute_capability,
                                           info.driver_version, codegen::fingerprint(program.function, options)));
  const auto load = [&](const DiskCache::Entry& entry) {
    if (is_watched) return check::load(entry.code, program, variant);
    return device.load(entry.binary.empty() ? entry.code : entry.binary, program.function, program.footprint);
  };
  // A dump needs the stages, which only compiling gives.
  if (!dump_folder.empty()) return load(compile(device, program, options, key, dump_folder));

  const auto find_or_compile = [&] {
    const DiskCache disk(cache::config());
    for (const auto find : {&DiskCache::find_shipped, &DiskCache::find}) {
      const std::optional<DiskCache::Entry> found = (disk.*find)(key);
      if (!found) continue;
      try {
        auto loaded = load(*found);
        count(&cache::Counters::disk_hits);
        return loaded;
      } catch (const CompileError& error) {
        count(&cache::Counters::damaged_entries);
        log(LogLevel::info, format("a cached kernel does not load, and will be compiled again: {}", error.what()));
      }
    }
    const DiskCache::Entry entry = compile(device, program, options, key, dump_folder);
    disk.store(key, entry);
    return load(entry);
  };
  // What the checker loads knows its program's names and lines, which equal code need not share.
  return is_watched ? find_or_compile() : device.loaded().get(key, find_or_compile);
}

}  // namespace ruda::detail
