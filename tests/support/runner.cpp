#include "support/runner.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <system_error>

#include "support/devices.hpp"
#include "support/format.hpp"
#include "support/paths.hpp"

namespace ruda::test {
namespace {

template <class T>
T checked(T result, const char* call) {
  if (result == T(-1)) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

/// Zeroed memory that forked processes share, until they end.
template <class T>
std::span<T> shared_array(usize count) {
  void* memory = mmap(nullptr, count * sizeof(T) + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {static_cast<T*>(checked(memory, "mmap")), count};
}

class Pool {
 public:
  Pool(const std::vector<std::string>& names, bool shows_times, const std::function<Verdict(const std::string&)>& run)
      : names_(names), shows_times_(shows_times), run_one_(run), slots_(shared_array<Slot>(names.size())) {}

  Tally run(unsigned jobs) {
    for (unsigned job = 0; job < jobs; ++job) start_worker();
    Tally tally;
    for (int status = 0; workers_ != 0; --workers_) {
      const pid_t worker = checked(wait(&status), "wait");
      for (usize i = 0; i < slots_.size(); ++i) {
        if (slots_[i].worker != worker || slots_[i].is_done) continue;
        slots_[i] = {worker, true, Verdict::failed};
        show(read_file(output_of(i)) + detail::format("\"{}\" ended its process\n", names_[i]));
        start_worker();
      }
    }
    for (const Slot& slot : slots_) tally.verdicts.push_back(slot.is_done ? slot.verdict : Verdict::failed);
    std::ifstream devices(folder_ / "devices");
    for (std::string device; std::getline(devices, device);) tally.devices.insert(device);
    return tally;
  }

 private:
  struct Slot {
    pid_t worker;
    bool is_done;
    Verdict verdict;
  };

  std::filesystem::path output_of(usize i) const { return folder_ / std::to_string(i); }

  void show(const std::string& text) const {
    for (std::string_view rest = text; !rest.empty();)
      rest.remove_prefix(checked(write(console_, rest.data(), rest.size()), "write"));
  }

  void start_worker() {
    std::cout.flush();
    ++workers_;
    if (checked(fork(), "fork") != 0) return;
    for (usize i = next_++; i < names_.size(); i = next_++) run_and_report(i);
    std::ofstream devices(folder_ / "devices", std::ios::app);
    for (const std::string& device : tested_devices()) devices << device << '\n';
    devices.close();
    // This runs the library's handlers for exit, but leaves the caller's folders to the caller.
    std::exit(0);
  }

  void run_and_report(usize i) {
    slots_[i].worker = getpid();
    const int file = checked(open(output_of(i).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "open");
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) checked(dup2(file, stream), "dup2");
    close(file);
    const auto start = std::chrono::steady_clock::now();
    const Verdict verdict = run_one_(names_[i]);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout.flush();

    std::string report = shows_times_ ? detail::format("{:.3f} s: {}\n", time.count(), names_[i]) : "";
    std::istringstream lines(read_file(output_of(i)));
    for (std::string line; std::getline(lines, line);) {
      if (verdict == Verdict::failed || line.starts_with("skipped ")) report += line + '\n';
    }
    show(report);
    slots_[i] = {getpid(), true, verdict};
  }

  const std::vector<std::string>& names_;
  bool shows_times_;
  const std::function<Verdict(const std::string&)>& run_one_;
  std::span<Slot> slots_;
  std::atomic<usize>& next_ = shared_array<std::atomic<usize>>(1)[0];
  const int console_ = checked(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "fcntl");
  const TempFolder folder_;
  usize workers_ = 0;
};

}  // namespace

Tally run_in_processes(const std::vector<std::string>& names, unsigned jobs, bool shows_times,
                       const std::function<Verdict(const std::string&)>& run_one) {
  return Pool(names, shows_times, run_one).run(jobs);
}

}  // namespace ruda::test
