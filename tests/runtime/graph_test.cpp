// Capture and replay.
#include <thread>

#include "runtime/gate.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

TEST_CASE("a graph runs its work at each replay, and not before", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> total = client.zeros<i32>(2);
  const PinnedBuffer<i32> input = client.pinned<i32>(1);
  const Graph graph = client.capture([&] {
    add(client, total, 3);
    client.copy(input, total.slice(1, 2));
  });
  CHECK(graph.size() == 2);
  CHECK(client.read(total) == Ints{0, 0});
  for (i32 i = 1; i <= 3; ++i) {
    input[0] = -i;
    graph.replay();
    CHECK(client.read(total) == Ints{3 * i, -i});
  }
  client.capture([&] { graph.replay(), graph.replay(); }).replay();
  client.capture([] {}).replay();
  CHECK(client.read(total) == Ints{15, -3});
}

TEST_CASE("a graph keeps its kernels and buffers, even those made in the capture", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const Buffer<i32> out = client.zeros<i32>(2);
  const usize buffers = client.memory_usage().buffers;
  std::optional<Graph> graph = client.capture([&] {
    const Buffer<i32> scratch = client.zeros<i32>(2);
    Kernel{"short_lived", [](const Array<i32>& in, Array<i32>& sum, Array<i32>& total) {
      sum[UNIT_POS] += in[UNIT_POS];
      total[UNIT_POS] += sum[UNIT_POS];
    }}.launch(client, {.units = 2}, client.upload(Ints{4, 5}), scratch, out);
  });
  client.sync();
  cache::clear_memory();
  for (int i = 0; i < 80; ++i) Kernel{"passing", [](Array<i32>&) {}}.prepare(client, one_unit, out);
  const Buffer<i32> bystander = client.upload(Ints{9, 9});

  const Gate gate(client);
  const Event held = gate.hold(client);
  graph->replay();
  graph->replay();
  graph.reset();
  CHECK(!held.is_done());
  CHECK(client.memory_usage().buffers == buffers + 1);
  gate.open();
  CHECK(client.read(out, bystander) == std::tuple(Ints{8, 10}, Ints{9, 9}));
}

TEST_CASE("each replay reports its bounds error", "[runtime]") {
  const ComputeClient client = each_device();
  const Graph graph = client.capture([&] { add(client, client.zeros<i32>(2), 1, 3); });
  CHECK_NOTHROW(client.sync());
  for (int i = 0; i < 2; ++i) {
    graph.replay();
    CHECK_FAILS(client.sync(), BoundsError, "add_amount", "length is 2");
  }
}

TEST_CASE("a call that waits is refused in a capture, and the client stays usable", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> data = client.zeros<i32>(1);
  const Event event = client.record();
  const Graph graph = client.capture([&] {
    CHECK_FAILS(client.sync(), ArgumentError, "sync", "capture");
    CHECK_FAILS(client.read(data), ArgumentError, "read", "capture");
    CHECK_FAILS(client.read(data, data), ArgumentError, "read", "capture");
    CHECK_FAILS(client.read_async(data), ArgumentError, "read", "capture");
    CHECK_FAILS(client.record(), ArgumentError, "record", "capture");
    CHECK_FAILS(client.wait(event), ArgumentError, "wait", "capture");
    add(client, data, 1);
  });
  CHECK_THROWS_AS(client.capture([&] { add(client, data, 100), client.sync(); }), ArgumentError);
  graph.replay();
  CHECK(client.read(data) == Ints{1});
}

TEST_CASE("a capture leaves other threads alone", "[runtime][threads]") {
  const ComputeClient client = each_device();
  const Buffer<i32> data = client.zeros<i32>(1);
  Ints seen;
  const Graph graph =
      client.capture([&] { std::jthread([&] { add(client, data, 1), seen = client.read(data); }).join(); });
  CHECK(graph.size() == 0);
  CHECK(seen == Ints{1});
}
