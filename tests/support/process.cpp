#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "support/format.hpp"
#include "support/paths.hpp"

namespace ruda::test {
namespace {

constexpr const char* child_marker = "RUDA_TEST_CHILD";

std::vector<std::string> environment_for(const RunOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!options.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(std::vector<std::string> argv, const RunOptions& options, const TempFolder& outputs) {
  std::vector<std::string> environment = environment_for(options);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (outputs / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (outputs / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  if (!options.directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());

  // A process group of its own lets a timeout reach the program's children too.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv.at(0).c_str(), &actions, &attributes, pointers_to(argv).data(),
                                 pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + argv[0]);
  return pid;
}

}  // namespace

std::string RunResult::describe() const {
  return detail::format("status {}{}\n--- stdout\n{}--- stderr\n{}", status, timed_out ? " (timed out)" : "", out, err);
}

RunResult run(const std::vector<std::string>& argv, const RunOptions& options) {
  const TempFolder outputs;
  const pid_t pid = spawn(argv, options, outputs);
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;

  RunResult result;
  int status = 0;
  for (pid_t ended = 0; ended != pid; ended = waitpid(pid, &status, WNOHANG)) {
    if (ended < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), "lost " + argv[0]);
    if (!result.timed_out && std::chrono::steady_clock::now() > deadline) {
      result.timed_out = true;
      kill(-pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  result.out = read_file(outputs / "out");
  result.err = read_file(outputs / "err");
  return result;
}

std::string filter_for(const std::string& name) {
  std::string pattern;
  for (const char c : name) {
    if (c == ',' || c == '[' || c == '"' || c == '~' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return pattern;
}

RunResult run_child_test(const std::string& name, RunOptions options) {
  options.environment[child_marker] = "1";
  return run({test_binary(), "--warn", "NoTests", filter_for(name)}, options);
}

bool is_child_test() { return std::getenv(child_marker) != nullptr; }

}  // namespace ruda::test
