// The memory pool.
#include <random>
#include <thread>

#include "runtime/gate.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

namespace {

constexpr usize mebibyte = usize{1} << 20;

/// Lets the pool grow by only so much while it lives.
class Headroom {
 public:
  Headroom(const ComputeClient& client, usize bytes) : client_(client) {
    client.limit_memory(client.memory_usage().reserved_bytes + bytes);
  }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom() { client_.limit_memory(no_memory_limit); }

 private:
  ComputeClient client_;
};

}  // namespace

TEST_CASE("freed while another stream uses it", "[runtime][faults][threads]") {
  const ComputeClient client = each_ready_device();
  // Past 64, streams are tracked in another way.
  std::vector<ComputeClient> streams;
  for (int i = GENERATE(1, 66); i > 0; --i) streams.push_back(client.new_stream());
  const ComputeClient& slow = streams.back();
  Buffer<i32> ones = client.upload(Ints(mebibyte, 1));
  const u64 address = ones.raw().address();
  const Buffer<i32> seen = slow.empty<i32>(mebibyte);
  client.sync();
  const Gate gate(client);
  const Event held = gate.hold(slow);
  slow.copy(ones, seen);
  ones = {};
  const Buffer<i32> twos = client.upload(Ints(mebibyte, 2));
  CHECK(twos.raw().address() != address);
  CHECK(!held.is_done());
  gate.open();
  CHECK((slow.read(seen) == Ints(mebibyte, 1)));
  client.sync();
  CHECK(client.empty<i32>(mebibyte).raw().address() == address);
}

TEST_CASE("a stream reuses its own memory at once, and another's first use queues behind the old work", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const ComputeClient other = client.new_stream();
  const Gate gate(client);
  gate.hold(client);
  const u64 address = client.zeros<i32>(mebibyte).raw().address();
  const Buffer<i32> reused = client.empty<i32>(mebibyte);
  CHECK(reused.raw().address() == address);
  other.fill_bytes(reused.raw(), 0xff);
  const Event filled = other.record();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // lets a fill that is wrongly free to run do so
  CHECK(!filled.is_done());
  gate.open();
  client.sync();
  CHECK((other.read(reused) == Ints(mebibyte, -1)));
}

TEST_CASE("pinned memory is not handed out while a copy uses it", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const Buffer<i32> data = client.empty<i32>(50);
  const Gate gate(client);
  gate.hold(client);
  for (i32 i = 0; i < 50; ++i) {
    const PinnedBuffer<i32> source = client.pinned<i32>(1);
    source[0] = i;
    client.copy(source, data.slice(i, i + 1));
  }
  gate.open();
  CHECK(client.read(data) == counting<i32>(50));
}

TEST_CASE("the pool counts its memory, splits and merges it, and gives it back", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const MemoryUsage before = client.memory_usage();
  client.empty_bytes(32 * mebibyte);
  {
    std::vector<Buffer<u8>> parts;
    for (const usize size : {9, 3, 13, 7}) parts.push_back(client.empty_bytes(size * mebibyte - 1));
    CHECK(client.memory_usage().used_bytes == before.used_bytes + 32 * mebibyte);
    CHECK(client.memory_usage().buffers == before.buffers + 4);
    CHECK(client.trim_memory() == 0);
  }
  client.empty_bytes(32 * mebibyte);
  const MemoryUsage after = client.memory_usage();
  CHECK(after.device_allocations == before.device_allocations + 1);
  CHECK(after.used_bytes == before.used_bytes);
  CHECK(after.peak_used_bytes >= before.used_bytes + 32 * mebibyte);
  CHECK(client.trim_memory() == 32 * mebibyte);
  CHECK(client.memory_usage().reserved_bytes == before.reserved_bytes);
}

TEST_CASE("a small buffer does not keep a large segment from the device", "[runtime]") {
  const ComputeClient client = each_ready_device();
  client.empty_bytes(16 * mebibyte);
  std::vector<Buffer<u8>> small(10);
  for (Buffer<u8>& buffer : small) buffer = client.empty_bytes(mebibyte / 2);
  client.trim_memory();
  CHECK(client.memory_usage().reserved_bytes <= client.memory_usage().used_bytes + 6 * mebibyte);
}

TEST_CASE("the pool waits and releases its cache before it reports exhaustion", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const ComputeClient other = client.new_stream();
  const Headroom headroom(client, 41 * mebibyte);
  const Gate gate(client);
  gate.hold(other);
  std::vector{other.zeros<u8>(16 * mebibyte), other.zeros<u8>(16 * mebibyte)}.clear();
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    gate.open();
  });
  const Buffer<u8> all = client.empty_bytes(41 * mebibyte);
  CHECK_FAILS(client.empty_bytes(3 * mebibyte), OutOfMemoryError, client.device().id, "limit");
  CHECK(client.read(client.zeros<i32>(2)) == Ints{0, 0});
}

TEST_CASE("buffers of random sizes and lives on several threads keep their contents", "[runtime][threads]") {
  const ComputeClient client = each_ready_device();
  const MemoryUsage before = client.memory_usage();
  std::atomic<int> wrong = 0;
  const auto churn = [&](u32 seed) {
    std::minstd_rand random(seed);
    const std::array streams{client, client.new_stream(), client.new_stream()};
    std::array<Buffer<u8>, 12> live;
    std::vector<std::pair<PendingRead<u8>, u8>> reads;
    for (int step = 0; step < 400; ++step) {
      const ComputeClient& writer = streams.at(random() % 3);
      const ComputeClient& reader = streams.at(random() % 3);
      const auto value = static_cast<u8>(random());
      const usize size = 1 + random() % (usize{2} << random() % 20);
      const Buffer<u8>& buffer = live.at(random() % live.size()) = streams.at(random() % 3).empty_bytes(size);
      writer.fill_bytes(buffer.raw(), value);
      reader.wait(writer.record());
      const usize at = random() % size;
      reads.emplace_back(reader.read_async(buffer.slice(at, at + 1)), value);
    }
    for (const auto& [read, value] : reads) wrong += read.wait()[0] != value ? 1 : 0;
  };
  std::array{std::jthread(churn, 1), std::jthread(churn, 2), std::jthread(churn, 3)}[0].join();
  CHECK(wrong == 0);
  client.trim_memory();
  CHECK(client.memory_usage().used_bytes == before.used_bytes);
  CHECK(client.memory_usage().reserved_bytes == before.reserved_bytes);
}
