#include <regex>

#include <nlohmann/json.hpp>

#include <ruda/ir/text.hpp>
#include <ruda/ruda.hpp>

#include "support/skip.hpp"
#include "tools/command.hpp"

namespace ruda::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

json ruda_json(std::vector<std::string> arguments, const RunOptions& options = {}) {
  arguments.emplace_back("--json");
  return json::parse(ruda_output(arguments, options));
}

/// Leaves the command only those of NVIDIA's tools that the test puts in `home`/bin.
RunOptions with_toolkit(const TempFolder& home) {
  return {.environment = {{"PATH", home.path()}, {"CUDA_HOME", home.path()}}};
}

void write_tool(const TempFolder& home, const std::string& name, const std::string& script) {
  fs::create_directories(home / "bin");
  write_file(home / "bin" / name, "#!/bin/sh\n" + script);
  fs::permissions(home / "bin" / name, fs::perms::owner_all);
}

json check_named(const json& report, const std::string& name) {
  for (const json& check : report.at("checks")) {
    if (check.at("name") == name) return check;
  }
  throw std::runtime_error("doctor has no check named " + name);
}

TEST_CASE("every command has help", "[cli]") {
  CHECK_THAT(ruda_output({"--version"}), (Mentions{"ruda " + std::string(library_version), "LLVM 22"}));
  const std::string help = ruda_output({"--help"});
  for (const std::string name : {"list", "ir", "llvm", "ptx", "sass", "stats", "pipeline", "dump", "check", "profile",
                                 "cache", "devices", "doctor"}) {
    CHECK_THAT(help, Mentions{"\n  " + name + ' '});
    CHECK_THAT(ruda_output({name, "--help"}), Mentions{"ruda " + name + " [OPTIONS]"});
  }
}

TEST_CASE("a wrong command line exits with 2 and names the mistake", "[cli]") {
  check_refused(run_ruda({}), 2, {"ruda [OPTIONS]", "doctor"});
  check_refused(run_ruda({"pxt"}), 2, {"pxt", "ptx"});
  check_refused(run_ruda({"ptx"}), 2, {"KERNEL", "ruda ptx --help"});
  check_refused(run_ruda({"ptx", "ad"}), 2, {"\"ad\"", "add, "});
  check_refused(run_ruda({"ptx", "add", "--fast"}), 2, {"--fast"});
  check_refused(run_ruda({"ptx", "add", "--arch", "sm_1"}), 2, {"sm_1", "sm_90"});
  check_refused(run_ruda({"ptx", "add", "--dtype", "u8"}), 2, {"u8", "f32, f16"});
  check_refused(run_ruda({"ptx", "add", "--shape", "4"}), 2, {"no --shape"});
  check_refused(run_ruda({"ptx", "transpose", "--shape", "4"}), 2, {"2 sizes", "rows="});
  check_refused(run_ruda({"ptx", "add", "--kernel", "sub"}), 2, {"\"sub\""});
  check_refused(run_ruda({"ptx", "add", "-DX"}), 2, {"C++ files"});
  check_refused(run_ruda({"list", "--run"}), 2, {"C++ file"});
  check_refused(run_ruda({"ptx", "add", "--color", "red"}), 2, {"red", "never"});
  check_refused(run_ruda({"sass", "add", "--arch", "cpu"}), 2, {"ruda ptx --arch cpu"});
  check_refused(run_ruda({"cache", "burn"}), 2, {"burn"});
  check_refused(run_ruda({"devices", "--", "x"}), 2, {"nothing after --"});
  check_refused(run_ruda({"dump"}), 2, {"./program"});
  for (const char* units : {"0", "1025", "32,33", "1,1,65", "1,2,3,4", "8,", "x", "1.5", "4294967296", "65536,65536"}) {
    check_refused(run_ruda({"ptx", "add", "--units", units}), 2, {"--units"});
  }
}

TEST_CASE("every built-in kernel gives the PTX that the library gives for its IR", "[cli]") {
  const json builtins = ruda_json({"list"});
  REQUIRE(builtins.size() >= 2);
  for (const json& builtin : builtins) {
    if (builtin.at("kind") != "kernel") continue;
    const std::string name = builtin.at("name");
    for (const std::string dtype : builtin.at("dtypes")) {
      CAPTURE(name, dtype);
      const std::string text = ruda_output({"ir", name, "--dtype", dtype});
      CHECK_THAT(text, Mentions{" " + dtype});
      CHECK(ruda_output({"ptx", name, "--dtype", dtype, "--arch", "sm_80"}) == Program(ir::parse(text)).ptx("sm_80"));
    }
  }
}

TEST_CASE("options choose the target and the variant", "[cli]") {
  const Program program(ir::parse(ruda_output({"ir", "saxpy"})));
  const auto check = [&](std::vector<std::string> options, const codegen::Variant& variant) {
    options.insert(options.begin(), {"ptx", "saxpy", "--arch", "sm_90"});
    const std::string ptx = ruda_output(options);
    CHECK(ptx == program.ptx("sm_90", variant));
    CHECK(ptx != program.ptx("sm_90"));
  };
  check({"--general"}, {});
  check({"--general", "--unchecked", "--flat-grid", "--units", "32,4"},
        {.checked = false, .flat_grid = true, .units = {32, 4, 1}});

  const DeviceInfo first = list_devices().front();
  CHECK_THAT(ruda_output({"ptx", "add"}), Mentions{".target " + (first.is_gpu() ? first.target.name() : "sm_90")});
  CHECK_THAT(ruda_output({"ptx", "add", "--line-info"}), (Mentions{".loc", "catalog.cpp"}));
  CHECK_THAT(ruda_output({"ptx", "add", "--arch", "cpu"}), Mentions{"ret"} && !Mentions{".target"});
  CHECK_THAT(ruda_output({"llvm", "row_sums", "--unoptimized"}), Mentions{"alloca"});
  CHECK_THAT(ruda_output({"llvm", "row_sums"}), Mentions{"define "} && !Mentions{"alloca"});
  CHECK_THAT(ruda_output({"ir", "add", "--no-locations"}), !Mentions{"catalog.cpp"});
}

TEST_CASE("an IR file is a kernel, whatever its name", "[cli]") {
  const TempFolder folder;
  const std::string file = folder / "saved kernel";
  CHECK(ruda_output({"ir", "row_sums", "-o", file, "--color", "always"}).empty());
  CHECK(read_file(file) == ruda_output({"ir", "row_sums"}));
  CHECK(ruda_output({"ptx", file}) == ruda_output({"ptx", "row_sums"}));

  ir::Function function = ir::parse(read_file(file));
  function.name = "a \"b\"/../\x1b[31m\n\xff";
  function.bounds.max_units = 64;
  write_file(file, ir::print(function));
  CHECK(ruda_json({"list", file}).at(0).at("name") == "a \"b\"/../\x1b[31m\n\uFFFD");
  for (const char* command : {"list", "stats", "pipeline"}) CHECK_THAT(ruda_output({command, file}), !Mentions{"\x1b"});
  check_refused(run_ruda({"ptx", file, "--units", "128"}), 2, {"128", "max_units is 64"});
  check_refused(run_ruda({"ptx", file, "--dtype", "f16"}), 2, {"built-in"});
}

TEST_CASE("a bad file is named, and an earlier output is kept", "[cli]") {
  const TempFolder folder;
  const std::string file = folder / "bad.ir";
  const std::string output = folder / "kept.ptx";
  write_file(file, ruda_output({"ir", "add"}).substr(0, 100));
  write_file(output, "earlier");
  check_refused(run_ruda({"ptx", file, "-o", output}), 1, {file + ':'});
  CHECK(read_file(output) == "earlier");

  check_refused(run_ruda({"ptx", "-"}), 1, {"<stdin>:1"});
  check_refused(run_ruda({"ptx", folder.path()}), 1, {"cannot read", "directory"});
  check_refused(run_ruda({"ptx", binary_folder() / "ruda"}), 2, {"binary", "ruda dump"});
  check_refused(run_ruda({"ptx", "add", "-o", folder / "no/such"}), 1, {"cannot write", "no/such"});
}

TEST_CASE("colour only adds escapes, and only when asked or on a terminal", "[cli]") {
  for (const char* command : {"ir", "llvm", "ptx", "stats", "list"}) {
    const std::string plain = ruda_output({command, "row_sums"});
    const std::string coloured = ruda_output({command, "row_sums", "--color", "always"});
    CHECK(coloured != plain);
    CHECK(std::regex_replace(coloured, std::regex("\x1b\\[[0-9]+m"), "") == plain);
  }
}

TEST_CASE("without the toolkit, sass says how to get it and the rest still works", "[cli]") {
  const TempFolder home;
  check_refused(run_ruda({"sass", "add"}, with_toolkit(home)), 1, {"ptxas", "pip install"});

  const json stats = ruda_json({"stats", "transpose"}, with_toolkit(home));
  CHECK(stats.at("registers").is_null());
  CHECK(stats.at("shared_bytes") == 32 * 33 * 4);
  CHECK(stats.at("ptx_instructions") > 10);

  const json pipeline = ruda_json({"pipeline", "add"}, with_toolkit(home));
  std::vector<std::string> names;
  for (const json& stage : pipeline.at("stages")) {
    names.push_back(stage.at("name"));
    CHECK(stage.at("milliseconds") > 0);
  }
  CHECK(names == std::vector<std::string>{"ir", "lower", "optimize", "ptx"});
  CHECK(pipeline.at("stages").back().at("text") == ruda_output({"ptx", "add"}));
  CHECK_THAT(ruda_output({"pipeline", "add", "--summary", "--unchecked", "--units", "32,8"}),
             (Mentions{"total", "unchecked, typical arguments, any grid, 32x8x1 units"} && !Mentions{".entry"}));
}

TEST_CASE("the toolkit's reports and failures are passed on", "[cli]") {
  const TempFolder home;
  write_tool(home, "ptxas", R"(
    while [ "$1" != --output-file ]; do shift; done
    echo machine code > "$2"
    echo '    24 bytes stack frame, 132 bytes spill stores, 96 bytes spill loads' >&2
    echo 'ptxas info    : Used 37 registers, used 1 barriers, 4224 bytes smem' >&2
    echo '    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads' >&2)");
  const json stats = ruda_json({"stats", "add"}, with_toolkit(home));
  CHECK(stats.at("registers") == 37);
  CHECK(stats.at("spill_store_bytes") == 132);
  CHECK(stats.at("spill_load_bytes") == 96);
  CHECK(stats.at("stack_bytes") == 24);

  check_refused(run_ruda({"sass", "add"}, with_toolkit(home)), 1, {"nvdisasm", "pip install"});
  write_tool(home, "cuobjdump", R"(read -r code < "$2"; echo "$1 $code")");
  CHECK(ruda_output({"sass", "add"}, with_toolkit(home)) == "--dump-sass machine code\n");

  write_tool(home, "ptxas", "echo 'Unsupported .version' >&2; exit 255");
  check_refused(run_ruda({"stats", "add"}, with_toolkit(home)), 1, {"status 255", "Unsupported .version"});
}

TEST_CASE("stats reads the real ptxas", "[cli]") {
  const json stats = ruda_json({"stats", "add", "--arch", "sm_80"});
  if (stats.at("registers").is_null()) return skip("ptxas is not installed");
  CHECK(stats.at("registers") >= 4);
  CHECK(stats.at("registers") <= 32);
  CHECK(stats.at("spill_store_bytes") == 0);
}

TEST_CASE("sass shows real machine code", "[cli]") {
  const RunResult result = run_ruda({"sass", "add", "--arch", "sm_80"});
  if (result.err.find("pip install") != std::string::npos) return skip("ptxas or nvdisasm is not installed");
  CHECK_THAT(output_of(result), (Mentions{"LDG", "FADD", "STG", "EXIT"}));
}

TEST_CASE("devices lists what the library lists", "[cli]") {
  const json listed = ruda_json({"devices"});
  const std::vector<DeviceInfo> devices = list_devices();
  REQUIRE(listed.size() == devices.size());
  for (usize i = 0; i < devices.size(); ++i) {
    CHECK(listed[i].at("id") == devices[i].id);
    CHECK(listed[i].at("memory_bytes") == devices[i].memory_bytes);
    CHECK_THAT(ruda_output({"devices"}), Mentions{devices[i].name});
  }
}

TEST_CASE("doctor passes with no GPU and no tools, and says how to get them", "[cli]") {
  const TempFolder home;
  RunOptions bare = with_toolkit(home);
  bare.environment.insert({{"CUDA_VISIBLE_DEVICES", ""}, {"CXX", {}}, {"RUDA_DEVICE", {}}});
  write_file(home / "file", "");
  bare.environment["RUDA_CACHE_DIR"] = home / "file/cache";

  const json report = ruda_json({"doctor"}, bare);
  CHECK(report.at("ok") == true);
  CHECK(check_named(report, "cpu").at("status") == "ok");
  for (const char* name : {"GPU", "cache", "C++ compiler", "ptxas", "nvdisasm"}) {
    CAPTURE(name);
    CHECK(check_named(report, name).at("status") == "warning");
    CHECK(check_named(report, name).contains("fix"));
  }

  bare.environment["RUDA_DEVICE"] = "cuda:0";
  const RunResult result = run_ruda({"doctor"}, bare);
  CHECK(result.status == 1);
  CHECK_THAT(result.out, (Mentions{"1 failure", "unset RUDA_DEVICE"}));
}

TEST_CASE("doctor runs a kernel on each device, which cache then shows and clears", "[cli][compiler]") {
  const TempFolder folder;
  const RunOptions options{.environment = {{"RUDA_CACHE_DIR", folder.path()}}};
  write_file(folder / "notes.txt", "mine");
  CHECK(ruda_json({"cache"}, options).at("entries") == 0);

  const json report = ruda_json({"doctor"}, options);
  for (const DeviceInfo& device : list_devices()) CHECK(check_named(report, device.id).at("status") == "ok");
  CHECK(check_named(report, "C++ compiler").at("status") == "ok");

  const json usage = ruda_json({"cache"}, options);
  CHECK(usage.at("folder") == folder.path().string());
  CHECK(usage.at("entries") >= list_devices().size());
  CHECK(ruda_json({"cache", "clear"}, options).at("removed_bytes") == usage.at("bytes"));
  CHECK(ruda_json({"cache"}, options).at("entries") == 0);
  CHECK(read_file(folder / "notes.txt") == "mine");
}

TEST_CASE("dump writes what a program compiles, again on a warm cache", "[cli]") {
  const TempFolder folder;
  const std::string sample = binary_folder() / "sample_first_program";
  output_of(run({sample}));
  fs::create_directory(folder / "ruda-dump");
  write_file(folder / "ruda-dump/earlier.ir", "");

  for (int round = 0; round < 2; ++round) {
    const RunResult result = run_ruda({"dump", "--", sample}, {.directory = folder.path()});
    CHECK(output_of(result).empty());
    CHECK_THAT(result.err, (Mentions{"2 kernels", "add-", "row_sums-", ".ir", ".opt.ll"}) && !Mentions{"earlier"});
  }
  std::vector<std::string> names;
  for (const fs::path& file : fs::directory_iterator(folder / "ruda-dump")) {
    if (file.extension() == ".ir" && file.stem() != "earlier") names.push_back(ruda_json({"list", file})[0].at("name"));
  }
  CHECK_THAT(names, Catch::UnorderedEquals<std::string>({"add", "row_sums"}));
}

TEST_CASE("dump passes on the program's arguments, output and status", "[cli]") {
  const TempFolder folder;
  const auto dump = [&](std::vector<std::string> program) {
    program.insert(program.begin(), {"dump", "-o", "a b/c", "--"});
    return run_ruda(program, {.environment = {{"RUDA_DUMP", "elsewhere"}}, .directory = folder.path()});
  };
  CHECK(output_of(dump({"printenv", "RUDA_DUMP"})) == fs::canonical(folder.path()).string() + "/a b/c\n");
  CHECK(output_of(dump({"echo", "$HOME;", "--", "-o", "--help"})) == "$HOME; -- -o --help\n");
  check_refused(dump({"sh", "-c", "exit 7"}), 7, {"status 7", "no kernel"});
  check_refused(dump({"sh", "-c", "kill -KILL $$"}), 128 + 9, {"signal"});
  check_refused(dump({"./missing"}), 127, {"cannot run ./missing"});
  check_refused(dump({"./a b"}), 126, {"cannot run"});

  write_file(folder / "file", "");
  check_refused(run_ruda({"dump", "-o", folder / "file", "--", "echo", "ran"}), 1, {"cannot make the folder"});
}

}  // namespace
}  // namespace ruda::test
