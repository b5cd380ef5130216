// The scripts of tools/bench. A script that invents its times stands in for ruda_bench, so no GPU is needed.

#include <nlohmann/json.hpp>

#include "support/skip.hpp"
#include "tools/command.hpp"

namespace ruda::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

fs::path script(const std::string& name) {
  return (is_bundle() ? binary_folder().parent_path() : source_root()) / "tools/bench" / name;
}

/// Case `i` has the ratio 2^i. A `width` of 1 is refused, 2 faults the device, and 3 crashes.
constexpr std::string_view stand_in = R"(#!/usr/bin/env python3
import json, os, sys
def send(**message): print(json.dumps(message), flush=True)
if sys.argv[1] == "list":
    for id, shares, cases in ("a.one", True, 0), ("a.two", True, 0), ("b.alone", False, 0), ("sweep", False, 7):
        send(id=id, peer="<peer>", must=0.9, goal=1, defaults={"m": 1, "width": 0, "case": 0}, shares_process=shares, cases=cases)
elif sys.argv[1] == "card":
    send(gpu="Card & Co", ms=1, bytes=1000)
else:
    for id, settings in json.loads(sys.argv[2]):
        width = settings.get("width")
        if width == 3: os.kill(os.getpid(), 9)
        if width in (1, 2): send(error=f"no width {width}")
        else: send(ms=1, peer_ms=2 ** settings.get("case", -1), rel_error=0, bytes=0, label=f"process {os.getpid()}")
        if width == 2: break
)";

struct BenchFolder {
  BenchFolder() {
    fs::create_directories(root / "tools/bench");
    fs::create_directories(root / "bin");
    fs::copy(script("run"), root / "tools/bench/run");
    write_file(root / "bin/ruda_bench", stand_in);
    fs::permissions(root / "bin/ruda_bench", fs::perms::owner_all);
  }

  RunResult measure(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {root / "tools/bench/run", "--json", results});
    return run(arguments);
  }

  json records() const { return json::parse(read_file(results)); }

  TempFolder root;
  std::string results = root / "results.json";
  std::string chart = root / "chart.svg";
};

TEST_CASE("a benchmark goes on after a refusal, a fault and a crash", "[bench]") {
  if (!find_tool("python3")) return skip("python3 is not on PATH");
  const BenchFolder folder;
  const RunResult result = folder.measure({"--filter", "a.one", "--set", "width=4,1,5,2,6,3,7"});
  CHECK(result.status == 1);
  CHECK_THAT(result.out, (Mentions{"FAILED width=1: no width 1", "FAILED width=2: no width 2", "signal 9"}));
  const json records = folder.records();
  REQUIRE(records.size() == 7);
  for (const json& record : records) CHECK(record.contains("error") == (record["settings"]["width"] <= 3));
  CHECK(records[0]["label"] == records[2]["label"]);
  CHECK(records[2]["label"] != records[4]["label"]);
}

TEST_CASE("rows share a process only if they ask, and settings with the same data are neighbours", "[bench]") {
  if (!find_tool("python3")) return skip("python3 is not on PATH");
  const BenchFolder folder;
  output_of(folder.measure({"--filter", "a.*,b.*", "--set", "width=4,5", "m=8,9"}));
  const json records = folder.records();
  REQUIRE(records.size() == 12);
  CHECK(records[1]["settings"] == json{{"m", 8}, {"width", 5}});
  CHECK(records[0]["label"] == records[7]["label"]);
  CHECK(records[7]["label"] != records[8]["label"]);
}

TEST_CASE("a sweep ends with its geometric mean and its worst five, and counts its failures", "[bench]") {
  if (!find_tool("python3")) return skip("python3 is not on PATH");
  const std::string table = BenchFolder().measure({"--filter", "sweep", "--set", "width=0,1"}).out;
  CHECK_THAT(table, (Mentions{"width=0: geometric mean 8.000 over 7 cases", "\n  1.000  case=0", "\n  16.000  case=4",
                              "width=1: 7 of 7 cases FAILED"}));
  CHECK_THAT(table, !Mentions{"\n  32.000"});
  CHECK_THAT(BenchFolder().measure({}).out, Mentions{"a.one"} && !Mentions{"sweep"});
}

TEST_CASE("the chart shows each ratio, keeps text as text, and refuses other files", "[bench]") {
  if (!find_tool("python3")) return skip("python3 is not on PATH");
  const BenchFolder folder;
  folder.measure({"--filter", "*", "--set", "width=0,1"});
  output_of(run({script("chart"), folder.results, folder.chart, "--filter", "a.one,sweep"}));
  const std::string svg = read_file(folder.chart);
  CHECK_THAT(svg, (Mentions{"Card &amp; Co", "&lt;peer&gt;", ">0.50<", ">8.00<", "(mean of 7)", ">failed<"}));
  CHECK_THAT(svg, !Mentions{"a.two"});

  check_refused(run({script("chart"), folder.results, folder.chart, "--filter", "c.*"}), 1, {"no row"});
  check_refused(run({script("chart"), folder.results, folder.results}), 1, {"overwrite"});
  for (const char* text : {"", "{\"id\": 1}", "[{\"id\": \"a\"}]", "7"}) {
    write_file(folder.results, text);
    check_refused(run({script("chart"), folder.results, folder.chart}), 1, {"--json"});
  }
  CHECK(read_file(folder.chart) == svg);
}

}  // namespace
}  // namespace ruda::test
