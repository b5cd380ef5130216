#include "check/planted.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

TEST_CASE("a racy kernel feeds a sound one", "[.child]") {
  const ComputeClient client = ComputeClient::open();
  const Buffer<u32> x = client.empty<u32>(1);
  const Kernel racy{"racy", [](Array<u32>& out) { out[0] = 1; }};
  for (const u32 units : {2, 3}) racy.launch(client, {.units = units}, x);
  Kernel{"sound", [](Array<u32>& out) { out[0] += 1; }}.launch(client, one_unit, x);
  CHECK(client.read(x)[0] == 2);
}

TEST_CASE("check reports each finding once, and can be narrowed", "[check]") {
  const std::string child = "a racy kernel feeds a sound one";
  const auto check_run = [](const RunResult& result, int status, const Mentions& text) {
    INFO(result.describe());
    CHECK(result.status == status);
    CHECK_THAT(result.err, text);
  };
  check_run(run_checked(child), 1, {"race: kernel \"racy\"", "1 finding in 2 checked kernels"});
  check_run(run_checked(child, {"-k", "racy"}), 1, {"1 finding in 1 checked kernel"});
  check_run(run_checked(child, {"-k", "sound"}), 0, {"no findings in 1 checked kernel"});
  check_run(run_checked(child, {"-k", "sound", "--kernel", "snoud"}), 1, {"no kernel named snoud"});
  check_run(run_child_test(child, {.environment = {{"RUDA_CHECK", "1"}, {"RUDA_DEVICE", "cpu"}}}), 0, {"race: kernel"});
  check_run(run_ruda({"check", "--", "true"}), 1, {"ran no kernel"});
  check_run(run_ruda({"check", "--", "sh", "-c", "exit 7"}), 7, {"status 7"});
  check_refused(run_ruda({"check", "--", "sh", "-c", R"(printf '2\0' >> "$RUDA_CHECK_REPORT")"}), 1, {"version"});
  check_refused(run_ruda({"check"}), 2, {"./program"});
  check_refused(run_ruda({"check", "-k", "", "--", "true"}), 2, {"--kernel"});
  check_refused(run_ruda({"check", "--", "./no such program"}), 127, {"no such program"});
}

TEST_CASE("a launch whose groups would be merged", "[.child]") {
  const auto count = [](Array<u32>& out) { out[ABSOLUTE_POS] += cast<u32>(ABSOLUTE_POS); };
  CHECK(results<u32>(ComputeClient::open(), 22, count, {.groups = 11, .units = 2}) == counting<u32>(22));
}

TEST_CASE("check runs every group of a merged launch", "[check]") {
  const ScopedEnvironment merged("RUDA_MERGE_GROUPS", "4");
  check_findings("a launch whose groups would be merged");
}

TEST_CASE("every sample comes out of check clean", "[check][samples]") {
  const TempFolder folder;
  usize count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_root() / "samples")) {
    if (entry.path().extension() != ".cpp") continue;
    const std::string sample = binary_folder() / ("sample_" + entry.path().stem().string());
    const bool needs_mpi = entry.path().stem() == "data_parallel";
    if (needs_mpi && !std::filesystem::exists(sample)) continue;
    const char* leaks = needs_mpi ? "detect_leaks=0" : "";  // Open MPI leaks.
    const RunResult result = run_ruda({"check", "--nan", "--", sample},
                                      {.environment = {{"LSAN_OPTIONS", leaks}}, .directory = folder.path()});
    INFO(sample << ": " << result.describe());
    CHECK(result.ok());
    CHECK_THAT(result.err, Mentions{"no findings"});
    ++count;
  }
  CHECK(count >= 8);
}

TEST_CASE("every built-in kernel comes out of check clean", "[check]") {
  const RunResult result = run_checked("*built-in add takes*,*other built-in kernels*,*built-in histogram*", {"--nan"});
  INFO(result.describe());
  CHECK(result.ok());
  CHECK_THAT(result.err, Mentions{"no findings in 6 checked kernels"});
}

const std::string debugged_line = line(2);
void debugged(Array<u32>& out) {
  out[UNIT_POS] = UNIT_POS * 3;  //
}

TEST_CASE("a kernel for the debugger", "[.child]") { run_on_zeros("debugged", {.units = 2}, debugged); }

TEST_CASE("gdb stops on a kernel's line", "[check]") {
  if (!find_tool("gdb")) return skip("gdb is not on PATH");
  if (!run({"gdb", "-nx", "-batch", "-ex", "run", "true"}).ok()) return skip("gdb cannot trace a process here");
  const RunResult result = run({"gdb",
                                "-nx",
                                "-batch",
                                "-iex",
                                "set debuginfod enabled off",
                                "-ex",
                                "set breakpoint pending on",
                                "-ex",
                                "break ruda_debugged",
                                "-ex",
                                "run",
                                "-ex",
                                "delete",
                                "-ex",
                                "break " + debugged_line,
                                "-ex",
                                "continue",
                                "--args",
                                test_binary(),
                                "a kernel for the debugger"},
                               {.environment = {{"RUDA_LINE_INFO", "1"}, {"RUDA_DEVICE", "cpu"}}});
  INFO(result.describe());
  const usize stop = result.out.find("hit Breakpoint 2");
  REQUIRE(stop != std::string::npos);
  CHECK_THAT(result.out.substr(stop), (Mentions{"ruda_debugged", debugged_line}));
}

}  // namespace
}  // namespace ruda::test
