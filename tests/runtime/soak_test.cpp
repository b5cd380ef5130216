// Threads with streams of their own compile, allocate, launch and free. RUDA_TEST_SECONDS sets the length of the soak.
#include <future>

#include "support/format.hpp"
#include "support/kernels.hpp"
#include "support/paths.hpp"

namespace ruda::test {
namespace {

using Clock = std::chrono::steady_clock;

struct Work {
  u64 rounds = 0;
  u64 wrong = 0;
};

Kernel<void(const Array<u32>&, Array<u32>&)> scaling_by(u32 factor) {
  return {"scale", [factor](const Array<u32>& x, Array<u32>& y) {
    if_(ABSOLUTE_POS < y.len(), [&] { y[ABSOLUTE_POS] = x[ABSOLUTE_POS] * factor + 1; });
  }};
}

Work work_until(const ComputeClient& device, unsigned seed, const std::function<bool(u64 rounds)>& is_done) {
  std::mt19937 random(seed);
  ComputeClient client = device.new_stream();
  Work work;
  for (; !is_done(work.rounds); ++work.rounds) {
    if (random() % 16 == 0) client = device.new_stream();
    // Some kernels are new, and the others are those of other threads too.
    const auto factor = static_cast<u32>(random() % 2 == 0 ? random() : random() % 4);
    const auto kernel = scaling_by(factor);
    std::vector<u32> values = counting<u32>(1 + random() % (usize{1} << random() % 19), random());
    Buffer<u32> x = client.upload(values);
    const auto step = [&] {
      const Buffer<u32> y = client.empty<u32>(x.size());
      kernel.launch(client, Grid::cover(x.size()), x, y);
      x = y;
      for (u32& value : values) value = value * factor + 1;
    };
    for (usize steps = random() % 8; steps > 0; --steps) step();
    if (random() % 4 == 0) client.capture(step).replay();
    // Its buffers and its kernel may well go while they are in use.
    if (random() % 4 != 0 && client.read(x) != values) ++work.wrong;
  }
  client.sync();
  return work;
}

/// Gives the rounds that all threads have made.
u64 check_threads(const ComputeClient& client, unsigned first_seed, unsigned count,
                  const std::function<bool(u64)>& is_done) {
  std::vector<std::future<Work>> threads;
  for (unsigned i = 0; i < count; ++i)
    threads.push_back(std::async(std::launch::async, work_until, client, first_seed + i, is_done));
  u64 rounds = 0;
  for (std::future<Work>& thread : threads) {
    const Work work = thread.get();
    CHECK(work.wrong == 0);
    rounds += work.rounds;
  }
  return rounds;
}

f64 resident_mebibytes() {
  const std::string status = read_file("/proc/self/status");
  return std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024;
}

TEST_CASE("threads with their own streams compile, launch and free", "[runtime][threads]") {
  check_threads(each_device(), 0, 4, [](u64 rounds) { return rounds == 12; });
}

TEST_CASE("sixteen threads do so for minutes, and memory stays flat", "[.soak]") {
  const ComputeClient client = each_device();
  const char* given = std::getenv("RUDA_TEST_SECONDS");
  const std::chrono::duration<f64> half(given != nullptr ? std::stod(given) / 2 : 60);
  std::array<MemoryUsage, 2> device;
  std::array<f64, 2> host{};
  // The first half fills the caches and the pools.
  for (unsigned part = 0; part < 2; ++part) {
    const u64 rounds =
        check_threads(client, 16 * part, 16, [end = Clock::now() + half](u64) { return Clock::now() > end; });
    device.at(part) = client.memory_usage();
    host.at(part) = resident_mebibytes();
    WARN(detail::format("{} rounds, {} kernels compiled so far; the process has {:.0f} MiB, and the pool {} MiB",
                        rounds, cache::counters().compilations, host.at(part), device.at(part).reserved_bytes >> 20));
  }
  CHECK(device[1].buffers == device[0].buffers);
  CHECK(device[1].reserved_bytes <= device[0].reserved_bytes * 5 / 4);
  CHECK(host[1] <= host[0] * 1.1);
}

}  // namespace
}  // namespace ruda::test
