#define CATCH_CONFIG_RUNNER
#include <algorithm>
#include <iostream>

#include <catch2/catch.hpp>

#include "support/devices.hpp"
#include "support/format.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/runner.hpp"
#include "support/skip.hpp"

namespace {

using namespace ruda;

test::Tally tally;

struct TallyListener : Catch::TestEventListenerBase {
  using TestEventListenerBase::TestEventListenerBase;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    using enum test::Verdict;
    const bool was_skipped = test::take_skip();
    tally.verdicts.push_back(!stats.totals.assertions.allOk() ? failed : was_skipped ? skipped : passed);
    TestEventListenerBase::testCaseEnded(stats);
  }
};

/// Catch lets a filter that only excludes, such as `~[compiler]`, select the hidden test cases too.
void keep_hidden_tests_out(std::vector<std::string>& filters) {
  const auto excludes = [](const std::string& filter) { return filter.starts_with('~'); };
  if (!filters.empty() && std::ranges::all_of(filters, excludes)) filters.emplace_back("~[.]");
}

std::vector<std::string> chosen_tests(const Catch::Config& config) {
  std::vector<std::string> names;
  for (const auto& test : Catch::filterTests(Catch::getAllTestCasesSorted(config), config.testSpec(), config))
    names.push_back(test.name);
  return names;
}

int run_chosen(Catch::Session& session, unsigned jobs) {
  const Catch::ConfigData all = session.configData();
  const bool only_tells = all.showHelp || all.listTests || all.listTestNamesOnly || all.listTags || all.listReporters;
  const bool reports_to_console = all.reporterName == "console" && all.outputFilename.empty();
  const std::vector<std::string> names = chosen_tests(Catch::Config(all));
  if (jobs <= 1 || names.size() <= 1 || only_tells || !reports_to_console || all.filenamesAsTags) {
    const int status = session.run();
    tally.devices = test::tested_devices();
    return status;
  }
  tally = test::run_in_processes(names, jobs, all.showDurations == Catch::ShowDurations::Always, [&](const auto& name) {
    Catch::ConfigData one = all;
    one.testsOrTags = {test::filter_for(name)};
    session.useConfigData(one);
    tally.verdicts.clear();
    return session.run() == 0 && tally.verdicts.size() == 1 ? tally.verdicts[0] : test::Verdict::failed;
  });
  return std::ranges::count(tally.verdicts, test::Verdict::failed) == 0 ? 0 : 1;
}

void print_summary() {
  if (!tally.devices.empty()) {
    std::cout << "Devices tested: " << detail::join(tally.devices) << '\n';
    const std::string reason = why_no_gpu();
    if (!reason.empty()) std::cout << "The GPU half of each test was skipped: " << reason << '\n';
  }
  using enum test::Verdict;
  const auto count = [](test::Verdict verdict) { return std::ranges::count(tally.verdicts, verdict); };
  std::cout << detail::format("{} passed, {} failed, {} skipped\n", count(passed), count(failed), count(skipped));
}

}  // namespace

CATCH_REGISTER_LISTENER(TallyListener)

int main(int argc, char** argv) {
  Catch::Session session;
  unsigned jobs = 1;
  session.cli(session.cli() | Catch::clara::Opt(jobs, "count")["-j"]["--jobs"]("share the tests among processes"));
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  if (test::is_child_test()) return session.run();

  keep_hidden_tests_out(session.configData().testsOrTags);
  const test::TempFolder cache;
  const test::ScopedEnvironment private_cache("RUDA_CACHE_DIR", cache.path());
  const int status = run_chosen(session, jobs);
  if (!tally.verdicts.empty()) print_summary();
  return status;
}
