#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

namespace ruda::test {

enum class Verdict : char { passed = 'p', failed = 'f', skipped = 's' };

struct Tally {
  std::vector<Verdict> verdicts;
  std::set<std::string> devices;
};

/// Shares the named test cases among `jobs` forked processes, each of which calls `run_one` with its next name. Each
/// test case's output is shown in one piece: whole if it fails, and else only its reason for a skip and, with
/// `shows_times`, its seconds. One that ends its process has failed, and the rest go on. The caller must have no
/// threads yet.
Tally run_in_processes(const std::vector<std::string>& names, unsigned jobs, bool shows_times,
                       const std::function<Verdict(const std::string&)>& run_one);

}  // namespace ruda::test
