#include <ruda/runtime/interop.hpp>

#include "gate.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

TEST_CASE("an adopted buffer is the same memory", "[runtime][interop]") {
  const ComputeClient client = each_device();
  const Buffer<i32> whole = client.upload(counting<i32>(5));
  const Buffer<i32> adopted = adopt_buffer(client, device_pointer(client, whole) + 1, 3);
  CHECK(adopted.device().id == client.device().id);
  add(client, adopted, 10);
  CHECK(client.read(whole) == std::vector<i32>{0, 11, 12, 13, 4});
  add(client, adopted, 0, 4);
  CHECK_FAILS(client.sync(), BoundsError, "length is 3");
  CHECK(adopt_buffer(client, static_cast<i32*>(nullptr), 0).empty());
}

TEST_CASE("an owner is kept until every stream has finished with its memory", "[runtime][interop]") {
  const ComputeClient client = each_ready_device();
  const ComputeClient other = client.new_stream();
  const Buffer<i32> memory = client.zeros<i32>(1);
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  Buffer<i32> adopted = adopt_buffer(client, device_pointer(client, memory), 1, std::move(owner));
  add(client, adopted, 1);
  client.sync();
  CHECK_FALSE(watched.expired());

  SECTION("idle") { adopted = {}; }
  SECTION("busy") {
    const Gate gate(client);
    const Event held = gate.hold(other);
    add(other, adopted, 1);
    adopted = {};
    client.sync();
    CHECK_FALSE(held.is_done());
    CHECK_FALSE(watched.expired());
    gate.open();
    other.sync();
  }
  SECTION("captured") {
    std::optional<Graph> graph = client.capture([&] { add(client, adopted, 1); });
    adopted = {};
    graph->replay();
    client.sync();
    CHECK_FALSE(watched.expired());
    graph.reset();
  }
  CHECK(watched.expired());
}

TEST_CASE("what cannot be adopted or handed out is refused", "[runtime][interop]") {
  const ComputeClient client = each_device();
  const Buffer<i32> memory = client.zeros<i32>(4);
  i32* const pointer = device_pointer(client, memory);
  CHECK_FAILS(adopt_buffer(client, static_cast<i32*>(nullptr), 1), ArgumentError, "null");
  CHECK_FAILS(adopt_buffer(client, pointer, -1), ArgumentError, "-1 elements");
  CHECK_FAILS(adopt_buffer(client, pointer, u64{1} << 62), ArgumentError, "no memory holds");
  CHECK_FAILS(adopt_buffer(client, reinterpret_cast<i64*>(pointer + 1), 1), ArgumentError, "aligned");
  CHECK_FAILS(client.capture([&] { cuda_stream(client); }), ArgumentError, "cuda_stream", "capture");
  CHECK_FAILS(client.capture([&] { device_pointer(client, memory); }), ArgumentError, "device_pointer", "capture");
  if (client.device().is_gpu()) {
    std::vector<i32> host(4);
    CHECK_FAILS(adopt_buffer(client, host.data(), 4), ArgumentError, "not memory that CUDA has allocated");
    CHECK_FAILS(device_pointer(ComputeClient::open("cpu"), memory), ArgumentError, "client is on cpu");
  } else {
    CHECK_FAILS(cuda_stream(client), ArgumentError, "needs a GPU");
    CHECK_FAILS(adopt_stream(client, nullptr), ArgumentError, "needs a GPU");
    CHECK_FAILS(submit_to_stream(client, nullptr, [] {}), ArgumentError, "needs a GPU");
  }
}

TEST_CASE("on an adopted stream, the next call throws a pending error", "[runtime][interop]") {
  const auto gpu = gpu_or_skip();
  if (!gpu) return;
  const ComputeClient lender = gpu->new_stream();
  const ComputeClient client = adopt_stream(*gpu, cuda_stream(lender));
  const Buffer<i32> data = client.zeros<i32>(2);
  const Buffer<i32> spare = client.zeros<i32>(2);
  const Graph graph = client.capture([&] { add(client, data, 100); });
  const Event event = client.record();
  const std::vector<std::function<void()>> calls{
      [&] { add(client, data, 100); },
      [&] { client.empty<i32>(1); },
      [&] { client.write(data, std::vector<i32>{100, 100}); },
      [&] { client.copy(spare, data); },
      [&] { client.fill_bytes(data.raw(), 100); },
      [&] { client.read(data); },
      [&] { client.read_async(data); },
      [&] { client.record(); },
      [&] { client.wait(event); },
      [&] { client.flush(); },
      [&] { client.capture([] {}); },
      [&] { graph.replay(); },
      [&] { device_pointer(client, data); },
      [&] { cuda_stream(client); },
  };
  for (usize i = 0; i < calls.size(); ++i) {
    CAPTURE(i);
    add(client, data, 1, 3);
    lender.sync();
    CHECK_FAILS(calls[i](), BoundsError, "add_amount", "length is 2");
  }
  CHECK(client.read(data) == std::vector<i32>(2, static_cast<i32>(calls.size())));
}

TEST_CASE("our kernels run inside a CUDA runtime program", "[runtime][interop][compiler]") {
  if (!find_tool("nvcc")) return skip("nvcc is not on PATH");
  const TempFolder folder;
  const DeviceInfo first = list_devices().front();
  std::vector<std::string> command{"nvcc", "-arch=sm_" + std::to_string(first.is_gpu() ? first.compute_capability : 90),
                                   "-o", folder / "program",
                                   source_root() / "tests/runtime/programs/runtime_program.cu"};
  std::ranges::copy(compile_flags(), std::back_inserter(command));
  std::ranges::remove_copy(link_flags(), std::back_inserter(command), "-pthread");
  const RunResult built = run(command);
  INFO(built.describe());
  REQUIRE(built.ok());
  if (!gpu_or_skip()) return;
  const RunResult result = run({folder / "program"}, {.timeout = std::chrono::seconds(60)});
  INFO(result.describe());
  CHECK(result.ok());
}

}  // namespace
}  // namespace ruda::test
