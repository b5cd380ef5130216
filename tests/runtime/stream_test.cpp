// Streams, events between them, pinned memory and asynchronous copies.
#include "runtime/gate.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

TEST_CASE("streams run beside each other until an event orders them", "[runtime][threads]") {
  const ComputeClient client = each_ready_device();
  const ComputeClient producer = client.new_stream();
  const ComputeClient consumer = client.new_stream();
  const Buffer<i32> data = producer.zeros<i32>(3);
  const Gate gate(client);
  const Event held = gate.hold(producer);
  add(producer, data, 5);
  CHECK(consumer.read(consumer.upload(Ints{7})) == Ints{7});

  consumer.wait(producer.record());
  const PendingRead<i32> seen = consumer.read_async(data);
  CHECK(!held.is_done());
  CHECK(!seen.is_done());
  gate.open();
  CHECK(seen.get() == Ints{5, 5, 5});
}

TEST_CASE("nothing but sync and read waits for a stream", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const PinnedBuffer<i32> pinned = client.pinned<i32>(3'000'001);
  const Gate gate(client);
  const Event held = gate.hold(client);
  const auto without_waiting = [&](const char* call) {
    INFO(call);
    REQUIRE(!held.is_done());
  };
  std::ranges::fill(pinned, 1);
  Buffer<i32> data = client.upload(pinned);
  without_waiting("upload, which grows both pools");
  std::ranges::fill(pinned, 2);  // upload has taken its copy, though the source is pinned
  add(client, data.slice(0, 4), 10);
  without_waiting("launch");
  const PendingRead<i32> pending = client.read_async(data);
  without_waiting("read_async");
  client.copy(data.slice(3, 5), pinned.slice(0, 2));
  without_waiting("a copy to pinned memory");
  client.copy(pinned.slice(0, 1), pinned.slice(3, 4));
  client.write(pinned.slice(4, 5), Ints{6});
  without_waiting("a copy within pinned memory");
  data = {};
  client.zeros<i32>(100);
  without_waiting("dropping a buffer, or zeros");
  client.new_stream();
  without_waiting("new_stream");
  client.flush();
  CHECK(client.memory_usage().buffers > 0);
  without_waiting("flush or memory_usage");
  CHECK(pinned[0] == 2);

  gate.open();
  Ints expected(pinned.size(), 1);
  std::fill_n(expected.begin(), 4, 11);
  CHECK((pending.get() == expected));
  client.sync();
  CHECK(Ints(pinned.begin(), pinned.begin() + 6) == Ints{11, 1, 2, 11, 6, 2});
}

TEST_CASE("a pending read sees its own point in the stream, and does not wait for later work", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const Gate gate(client);
  gate.open();
  gate.hold(client).wait();  // loads its kernel
  const Gate later(client);
  const Buffer<i32> data = client.upload(Ints{1, 2});
  const PendingRead<i32> before = client.read_async(data);
  const Event held = later.hold(client);
  add(client, data, 1);
  CHECK(before.get() == Ints{1, 2});
  CHECK((before.is_done() && !held.is_done()));
  later.open();
  CHECK(client.read_async(data).wait()[1] == 3);
  CHECK(client.read_async(Buffer<i32>()).get().empty());
}

TEST_CASE("copies and kernels reach pinned memory", "[runtime]") {
  const ComputeClient client = each_device();
  const PinnedBuffer<i32> host = client.pinned<i32>(6);
  std::iota(host.begin(), host.end(), 0);
  const Buffer<i32> data = client.empty<i32>(3);
  client.copy(host.slice(1, 4), data);
  add(client, data, 10);
  client.copy(data, host.slice(3, 6));
  add(client, host, 100);
  client.sync();
  CHECK(Ints(host.begin(), host.end()) == Ints{100, 101, 102, 111, 112, 113});
  CHECK(client.read(Buffer<i32>(host.slice(5, 6))) == Ints{113});
  CHECK_FAILS(client.copy(host, data), ArgumentError, "24", "12");
  CHECK_FAILS(host.slice(2, 7), ArgumentError, "7", "6");
  CHECK_FAILS(client.pinned<i32>(-1), ArgumentError, "-1");
  CHECK_THROWS_AS(client.pinned<f64>(u64{1} << 61), OutOfMemoryError);
}

TEST_CASE("a large write pins only part of its size", "[runtime]") {
  const ComputeClient client = each_device();
  client.trim_memory(MemoryKind::pinned);
  const usize before = client.memory_usage(MemoryKind::pinned).reserved_bytes;
  std::vector<u8> values((usize{100} << 20) + 3);
  for (usize i = 0; i < values.size(); i += 4099) values[i] = static_cast<u8>(i % 251);
  CHECK((client.read(client.upload(values)) == values));
  CHECK(client.memory_usage(MemoryKind::pinned).reserved_bytes <= before + (usize{68} << 20));
}

TEST_CASE("several buffers are read with one wait", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> numbers = client.upload(Ints{1, 2});
  const auto [a, b, c] = client.read(numbers, client.upload(std::vector{true, false}), Buffer<f64>());
  CHECK((a == Ints{1, 2} && b == std::vector{true, false} && c.empty()));
  add(client, numbers, 1, 3);
  CHECK_THROWS_AS(client.read(numbers, numbers), BoundsError);
}

TEST_CASE("a kernel's error goes to its own stream, and to a pending read", "[runtime]") {
  const ComputeClient client = each_device();
  const ComputeClient other = client.new_stream();
  const Buffer<i32> data = other.zeros<i32>(2);
  add(other, data, 1, 3);
  const PendingRead<i32> pending = other.read_async(data);
  client.wait(other.record());
  CHECK_NOTHROW(client.sync());
  CHECK_FAILS(pending.get(), BoundsError, "add_amount");
  CHECK(other.read(data) == Ints{1, 1});
}

TEST_CASE("a report keeps its kernel's name while other kernels come and go", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> data = client.zeros<i32>(1);
  Kernel{"long_gone", [](Array<i32>& out) { out[1] = 1; }}.launch(client, one_unit, data);
  ComputeClient::open(client.device().id).sync();  // the stream has finished, but this client has not heard
  for (int i = 0; i < 80; ++i) Kernel{"passing", [](Array<i32>&) {}}.prepare(client, one_unit, data);
  CHECK_FAILS(client.sync(), BoundsError, "long_gone");
}

TEST_CASE("an event that was moved from is still that event", "[runtime]") {
  Event event = each_device().record();
  const Event moved = std::move(event);           // NOLINT(performance-move-const-arg)
  CHECK(event.milliseconds_since(moved) == 0.0);  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a stream cannot wait for another device", "[runtime]") {
  const std::optional<ComputeClient> gpu = gpu_or_skip();
  if (!gpu) return;
  const ComputeClient cpu = ComputeClient::open("cpu");
  CHECK_FAILS(gpu->wait(cpu.record()), ArgumentError, "cpu", "cuda:");
  CHECK_FAILS(cpu.read_async(gpu->pinned<i32>(1)), ArgumentError, "cpu", "cuda:");
}
