// The memory and disk caches.
#include <sys/resource.h>

#include <csignal>
#include <future>

#include "support/kernels.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"

using namespace ruda;
using namespace ruda::test;
namespace fs = std::filesystem;

namespace {

/// Empty caches in a folder of their own, and counters that start from zero.
class FreshCache {
 public:
  FreshCache() {
    cache::configure({folder.path(), before_.max_bytes});
    cache::clear_memory();
  }
  FreshCache(const FreshCache&) = delete;
  FreshCache& operator=(const FreshCache&) = delete;
  ~FreshCache() { cache::configure(before_); }

  /// What has happened since this was last asked.
  std::string news() {
    const cache::Counters now = cache::counters();
    std::string text;
    const auto note = [&](const char* name, u64 cache::Counters::* counter) {
      if (now.*counter != seen_.*counter) text += std::to_string(now.*counter - seen_.*counter) + " " + name + ";";
    };
    note("memory", &cache::Counters::memory_hits);
    note("disk", &cache::Counters::disk_hits);
    note("compiled", &cache::Counters::compilations);
    note("damaged", &cache::Counters::damaged_entries);
    seen_ = now;
    return text;
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    return found;
  }

  const TempFolder folder;

 private:
  cache::Config before_ = cache::config();
  cache::Counters seen_ = cache::counters();
};

/// Traces anew a kernel that stores `value`, runs it, and checks the result.
void run_storing(const ComputeClient& client, i32 value, const KernelOptions& options = {}) {
  const Buffer<i32> out = client.zeros<i32>(1);
  Kernel{"storing", options, [value](Array<i32>& data) { data[0] = value; }}.launch(client, one_unit, out);
  CHECK(client.read(out).at(0) == value);
}

void run_cold(const ComputeClient& client, i32 value) {
  cache::clear_memory();
  run_storing(client, value);
}

RunResult run_sharing(const std::string& child, const std::string& device, const fs::path& folder) {
  return run_child_test(child, {.environment = {{"RUDA_DEVICE", device}, {"RUDA_CACHE_DIR", folder}}});
}

}  // namespace

TEST_CASE("a kernel is compiled once, and then found in memory or on disk", "[runtime]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  run_storing(client, 1);
  CHECK(fresh.news() == "1 compiled;");
  run_storing(client, 1);
  run_storing(ComputeClient::open(client.device().id), 1);
  CHECK(fresh.news() == "2 memory;");
  run_cold(client, 1);
  CHECK(fresh.news() == "1 disk;");

  const cache::Usage usage = cache::disk_usage();
  CHECK(usage.entries == fresh.files().size());
  write_file(fresh.folder / "notes.txt", "not ruda's");
  CHECK(cache::clear_disk().bytes == usage.bytes);
  CHECK(fresh.files() == std::vector{fresh.folder / "notes.txt"});
  run_cold(client, 1);
  CHECK(fresh.news() == "1 compiled;");
}

TEST_CASE("a shipped cache is read, and never changed", "[runtime]") {
  const ComputeClient client = each_device();
  FreshCache shipped;
  run_storing(client, 1);
  const fs::path entry = shipped.files().at(0);
  const auto written = fs::last_write_time(entry) - std::chrono::hours(1);
  fs::last_write_time(entry, written);

  FreshCache own;
  cache::configure({.directory = own.folder.path(), .shipped_directory = shipped.folder.path()});
  run_cold(client, 1);
  run_cold(client, 2);
  CHECK(own.news() == "1 disk;1 compiled;");
  CHECK(cache::clear_disk().entries == 1);
  CHECK(shipped.files() == std::vector{entry});
  CHECK(fs::last_write_time(entry) == written);

  write_file(entry, "damaged");
  run_cold(client, 1);
  run_cold(client, 1);
  CHECK(own.news() == "1 disk;1 compiled;2 damaged;");
  CHECK(read_file(entry) == "damaged");
}

TEST_CASE("prepare compiles and runs nothing", "[runtime]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  const Kernel kernel{"prepared", [](Array<i32>& out) { out[0] += 1; }};
  const Buffer<i32> out = client.zeros<i32>(1);
  kernel.prepare(client, one_unit, out);
  CHECK(fresh.news() == "1 compiled;");
  kernel.launch(client, one_unit, out);
  CHECK(fresh.news() == "1 memory;");
  CHECK(client.read(out).at(0) == 1);
}

TEST_CASE("stale cache after a change of capture, option, checks or target", "[runtime][faults]") {
  FreshCache fresh;
  for (const DeviceInfo& device : list_devices()) {
    INFO(device.id);
    const ComputeClient client = ComputeClient::open(device.id);
    run_cold(client, 1);
    run_cold(client, 2);
    run_storing(client, 2, {.max_units = 32});
    run_storing(client, 2, {.max_registers = 32});
    run_storing(client, 2, {.line_info = true});
    Kernel{"storing", [](Array<i32>& data) { data[0] = 2; }}.launch_unchecked(client, one_unit, client.zeros<i32>(1));
    CHECK(fresh.news() == "6 compiled;");
  }
}

TEST_CASE("recompiling for every scalar", "[runtime][faults]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  const Kernel add{"add", [](Val<f32> s, Val<usize> at, Array<f32>& x) { x[at] += s; }};
  const Buffer<f32> x = client.zeros<f32>(1000);
  for (int i = 0; i < 1000; ++i) add.launch(client, one_unit, i, i, x.slice(0, i + 1));
  CHECK(fresh.news() == "999 memory;1 compiled;");
  CHECK(client.read(x) == counting<f32>(1000));
}

TEST_CASE("the disk cache keeps to its size, and drops what was used least recently", "[runtime]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  run_cold(client, 100);
  const u64 limit = cache::disk_usage().bytes * 6;
  cache::configure({fresh.folder.path(), limit});
  for (int value = 101; value < 116; ++value) {
    // Time passes, whatever the file system's clock can resolve.
    for (const fs::path& file : fresh.files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(2));
    run_cold(client, 100);
    run_cold(client, value);
    CHECK(cache::disk_usage().bytes <= limit);
  }
  CHECK(fresh.news() == "15 disk;16 compiled;");
  run_cold(client, 101);
  CHECK(fresh.news() == "1 compiled;");
}

TEST_CASE("cache damage: a truncated or bit-flipped entry is compiled again", "[runtime][faults]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  run_cold(client, 1);
  const std::vector<std::function<void(std::string&)>> damages{
      [](std::string& bytes) { bytes.clear(); },      [](std::string& bytes) { bytes.resize(5); },
      [](std::string& bytes) { bytes.pop_back(); },   [](std::string& bytes) { bytes += '\0'; },
      [](std::string& bytes) { bytes.front() ^= 1; }, [](std::string& bytes) { bytes[bytes.size() / 2] ^= 16; },
      [](std::string& bytes) { bytes.back() ^= 64; }};
  for (const auto& damage : damages) {
    for (const fs::path& file : fresh.files()) {
      std::string bytes = read_file(file);
      damage(bytes);
      write_file(file, bytes);
    }
    fresh.news();
    run_cold(client, 1);
    CHECK_THAT(fresh.news(), (Mentions{"1 compiled;", "damaged"}));
    run_cold(client, 1);
    CHECK(fresh.news() == "1 disk;");
  }
}

TEST_CASE("cache damage: a sound entry under another's name is not used", "[runtime][faults]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const FreshCache fresh;
  run_cold(client, 1);
  const std::string other = read_file(fresh.files().at(0));
  run_cold(client, 2);
  for (const fs::path& file : fresh.files()) write_file(file, other);
  run_cold(client, 2);
}

TEST_CASE("cache damage: a folder that cannot be used only costs speed", "[runtime][faults]") {
  const ComputeClient client = each_device();
  FreshCache fresh;
  write_file(fresh.folder / "file", "");
  for (const fs::path& folder : {fresh.folder / "file", fresh.folder / "file" / "below", fs::path()}) {
    cache::configure({folder, 1 << 20});
    run_cold(client, 1);
    run_cold(client, 1);
    CHECK(fresh.news() == "2 compiled;");
    CHECK(cache::disk_usage().entries == 0);
  }
}

TEST_CASE("child runs kernels", "[.child]") {
  const ComputeClient client = ComputeClient::open();
  for (int value = 0; value < 5; ++value) run_storing(client, value);
  CHECK(cache::counters().damaged_entries == 0);
  std::printf("compiled %d\n", static_cast<int>(cache::counters().compilations));
}

TEST_CASE("child runs a kernel on a full disk", "[.child]") {
  const ComputeClient client = ComputeClient::open();
  rlimit limit{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  const rlimit full{100, limit.rlim_max};
  REQUIRE(std::signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &full) == 0);
  run_storing(client, 1);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

TEST_CASE("cache damage: a full disk leaves no part of an entry", "[runtime][faults]") {
  const std::string device = each_device().device().id;
  const FreshCache fresh;
  const RunResult child = run_sharing("child runs a kernel on a full disk", device, fresh.folder.path());
  INFO(child.describe());
  CHECK(child.ok());
  CHECK(fresh.files().empty());
}

TEST_CASE("cache race: eight cold processes share one folder", "[runtime][faults]") {
  const std::string device = each_device().device().id;
  const TempFolder folder;
  const auto run_one = [&] { return run_sharing("child runs kernels", device, folder / "not" / "yet"); };
  std::array<std::future<RunResult>, 8> children;
  for (auto& child : children) child = std::async(std::launch::async, run_one);
  for (auto& child : children) {
    const RunResult result = child.get();
    INFO(result.describe());
    CHECK(result.ok());
  }
  CHECK_THAT(run_one().out, Mentions{"compiled 0\n"});
}
