#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace ruda::test {

struct RunOptions {
  /// Changes to this process's environment. `std::nullopt` removes a variable.
  std::map<std::string, std::optional<std::string>> environment{};

  /// The working folder, or empty for this process's.
  std::string directory{};

  /// Past this, the program and whatever it started are killed.
  std::chrono::seconds timeout{300};
};

struct RunResult {
  /// The exit code, or 128 plus the number of the signal that ended the program.
  int status = 0;
  bool timed_out = false;
  std::string out;
  std::string err;

  bool ok() const { return status == 0; }

  /// The status and both outputs, for `INFO`.
  std::string describe() const;
};

/// Runs a program with no shell and no input, and waits for it. `argv[0]` is a path, or a name to find on `PATH`.
/// Throws `std::system_error` if it cannot be started. Any thread may call it.
RunResult run(const std::vector<std::string>& argv, const RunOptions& options = {});

/// Catch's filter that selects one test case.
std::string filter_for(const std::string& name);

/// Runs the test case `name` of this binary in a new process, which shares this one's cache folder unless `options`
/// names another. Give such a test case the one tag `[.child]`. The status is 0 only if it exists and passes.
RunResult run_child_test(const std::string& name, RunOptions options = {});

/// Whether `run_child_test` started this process.
bool is_child_test();

}  // namespace ruda::test
