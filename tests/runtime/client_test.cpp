// Devices, clients, buffers and events.
#include <thread>

#include "support/kernels.hpp"
#include "support/process.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

namespace {

/// Opens the default device in a new process that sees no GPU.
RunResult open_without_gpu(const std::optional<std::string>& device, const std::optional<std::string>& log = {}) {
  return run_child_test("child opens the default device",
                        {.environment = {{"CUDA_VISIBLE_DEVICES", "-1"}, {"RUDA_DEVICE", device}, {"RUDA_LOG", log}}});
}

/// Reads `in[0]` again and again, so that it is still running long after its launch.
const Kernel slow_sum{"slow_sum", [](Array<Atomic<u32>>& in, Val<usize> rounds, Array<u32>& out) {
  Var<u32> total;
  for_(0, rounds, [&] { total += in[0].load(); });
  out[0] = total;
}};

}  // namespace

TEST_CASE("the devices are the GPUs and then the CPU, each with its limits", "[runtime]") {
  const std::vector<DeviceInfo> devices = list_devices();
  REQUIRE(devices.back().id == "cpu");
  CHECK(why_no_gpu().empty() == (devices.size() > 1));
  for (const DeviceInfo& device : devices) {
    INFO(device.id);
    CHECK(ComputeClient::open(device.id).device().id == device.id);
    CHECK(device.is_gpu() == device.id.starts_with("cuda:"));
    CHECK(device.is_gpu() == (device.compute_capability >= 75 && device.driver_version >= 11000));
    CHECK(!device.name.empty());
    CHECK((device.multiprocessors > 0 && device.memory_bytes > 0 && device.max_units == 1024));
    CHECK(device.max_shared_bytes >= 48 * 1024);
  }
}

TEST_CASE("a bad device name lists the good ones, and a missing GPU is an error", "[runtime]") {
  for (const char* name : {"", "gpu", "CPU", "cpu:1", "cuda:", "cuda:x", "cuda:-1", "cuda:0 ", "cuda0", "cuda:1.5"}) {
    INFO(name);
    CHECK_FAILS(ComputeClient::open(name), ArgumentError, '"' + std::string(name) + '"', "cpu", "cuda:");
  }
  CHECK_FAILS(ComputeClient::open("cuda:999"), DeviceError, "cuda:999");
  CHECK_THROWS_AS(ComputeClient::open("cuda:18446744073709551616"), Error);
}

TEST_CASE("child opens the default device", "[.child]") {
  try {
    std::printf("opened %s\n", ComputeClient::open().device().id.c_str());
  } catch (const DeviceError& error) {
    std::printf("DeviceError: %s\n", error.what());
  } catch (const ArgumentError& error) {
    std::printf("ArgumentError: %s\n", error.what());
  }
  std::printf("reason <%s>\n", why_no_gpu().c_str());
}

TEST_CASE("falling back to the CPU is logged with its reason", "[runtime]") {
  const RunResult fallback = open_without_gpu(std::nullopt);
  INFO(fallback.describe());
  const usize begin = fallback.out.find('<') + 1;
  const std::string reason = fallback.out.substr(begin, fallback.out.rfind('>') - begin);
  REQUIRE(reason.size() > 10);
  CHECK_THAT(fallback.out, Mentions{"opened cpu"});
  CHECK_THAT(fallback.err, (Mentions{"CPU", reason}));
  CHECK(open_without_gpu(std::nullopt, "off").err.empty());

  const RunResult asked_for_gpu = open_without_gpu("cuda");
  CHECK_THAT(asked_for_gpu.out, Catch::Matches("[^]*DeviceError: [^]*") && !Catch::Contains("opened"));
  CHECK(asked_for_gpu.out.find(reason) != asked_for_gpu.out.rfind(reason));
}

TEST_CASE("RUDA_DEVICE chooses the default device", "[runtime]") {
  const RunResult cpu = open_without_gpu("cpu");
  CHECK_THAT(cpu.out, Mentions{"opened cpu"});
  CHECK(cpu.err.empty());
  CHECK_THAT(open_without_gpu("tpu").out, (Mentions{"ArgumentError", "RUDA_DEVICE", "tpu"}));
  const RunResult unset = run_child_test("child opens the default device", {.environment = {{"RUDA_DEVICE", ""}}});
  CHECK_THAT(unset.out, Mentions{"opened " + list_devices().front().id});
}

TEST_CASE("a buffer gives back what was uploaded, whatever happens to the source", "[runtime]") {
  const ComputeClient client = each_device();
  for (const usize size : {0, 1, 3, 4097, 3'000'001}) {
    std::vector<u8> values = counting<u8>(size, 5);
    const Buffer<u8> buffer = client.upload(values);
    values.assign(size, 0);
    CHECK(buffer.size() == size);
    CHECK(buffer.device().id == client.device().id);
    CHECK((client.read(buffer) == counting<u8>(size, 5)));
  }
  CHECK(client.read(client.upload(std::vector{true, false, true})) == std::vector{true, false, true});
  CHECK(client.read(client.upload(std::array{1.5, 2.5})) == std::vector{1.5, 2.5});
  CHECK(client.read(Buffer<i32>()).empty());
  CHECK(client.empty<f64>(3).size_bytes() == 24);
  CHECK(client.empty_bytes(3).size_bytes() == 3);
}

TEST_CASE("slices and copies of a buffer share its memory and keep it alive", "[runtime]") {
  std::optional<ComputeClient> client = each_device();
  const std::string device = client->device().id;
  Buffer<i32> whole = client->upload(counting<i32>(8));
  const Buffer<i32> middle = whole.slice(2, 7);
  client->write(middle.slice(1, 3), Ints{-3, -4});
  client->copy(whole.slice(0, 2), middle.slice(3, 5));
  client->fill_bytes(whole.slice(7, 8).raw(), 0xff);
  CHECK(client->read(whole) == Ints{0, 1, 2, -3, -4, 0, 1, -1});
  CHECK(client->read(middle.as<i16>().slice(2, 4)) == std::vector<i16>{-3, -1});

  const Buffer<i32> moved = std::move(whole);
  CHECK(whole.empty());  // NOLINT(*-use-after-move, *.Move): that is what is tested
  client.emplace(ComputeClient::open(device));
  CHECK(client->read(middle) == Ints{2, -3, -4, 0, 1});
}

TEST_CASE("a buffer refuses what does not fit it", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> buffer = client.upload(counting<i32>(5));
  CHECK_FAILS(buffer.slice(2, 6), ArgumentError, "2", "6", "5");
  CHECK_FAILS(buffer.slice(3, 2), ArgumentError, "3", "2");
  CHECK_FAILS(buffer.slice(-1, 2), ArgumentError, "-1");
  CHECK_FAILS(buffer.slice(0, (u64{1} << 62) + 1), ArgumentError, "4611686018427387905");
  CHECK_FAILS(buffer.as<i64>(), ArgumentError, "20", "8");
  CHECK_FAILS(buffer.slice(1, 5).as<i64>(), ArgumentError, "align");
  CHECK_FAILS(client.write(buffer, Ints(4)), ArgumentError, "16", "20");
  CHECK_FAILS(client.copy(buffer.slice(0, 2), buffer.slice(2, 5)), ArgumentError, "8", "12");
  CHECK_FAILS(client.copy(buffer.slice(0, 3), buffer.slice(2, 5)), ArgumentError, "overlap");
  CHECK_FAILS(client.empty<i32>(-1), ArgumentError, "-1");
  CHECK_THROWS_AS(Buffer<i32>().device(), ArgumentError);
  CHECK(buffer.slice(5, 5).empty());
  CHECK(client.read(buffer) == counting<i32>(5));
}

TEST_CASE("exhausted memory is an error, and the client stays usable", "[runtime]") {
  const ComputeClient client = each_device();
  CHECK_FAILS(client.empty_bytes(u64{1} << 50), OutOfMemoryError, client.device().id);
  CHECK_THROWS_AS(client.empty_bytes(2 * client.device().memory_bytes), OutOfMemoryError);
  CHECK_THROWS_AS(client.empty_bytes(~u64{0}), OutOfMemoryError);
  CHECK_THROWS_AS(client.empty<f64>((u64{1} << 61) + 1), OutOfMemoryError);
  if (client.device().is_gpu()) CHECK_FAILS(client.empty_bytes(client.device().memory_bytes), OutOfMemoryError, "free");
  CHECK(client.read(client.zeros<i32>(3)) == Ints(3));
}

TEST_CASE("a buffer of another device is refused", "[runtime]") {
  const std::optional<ComputeClient> gpu = gpu_or_skip();
  if (!gpu) return;
  const ComputeClient cpu = ComputeClient::open("cpu");
  for (const auto& [owner, user] : {std::pair(cpu, *gpu), std::pair(*gpu, cpu)}) {
    const Buffer<u32> foreign = owner.zeros<u32>(1);
    const Buffer<u32> own = user.zeros<u32>(1);
    CHECK_FAILS(user.read(foreign), ArgumentError, "cpu", "cuda:");
    CHECK_FAILS(user.write(foreign, std::array{1U}), ArgumentError, "cpu", "cuda:");
    CHECK_FAILS(user.copy(foreign, own), ArgumentError, "cpu", "cuda:");
    CHECK_FAILS(slow_sum.launch(user, one_unit, own, 1, foreign), ArgumentError, "slow_sum", "cpu", "cuda:");
    CHECK_THROWS_AS(user.record().milliseconds_since(owner.record()), ArgumentError);
  }
}

TEST_CASE("clients of one device share buffers, but not their kernels' errors", "[runtime]") {
  const ComputeClient first = each_device();
  const ComputeClient second = ComputeClient::open(first.device().id);
  const Buffer<i32> buffer = second.zeros<i32>(1);
  Kernel{"both", [](Array<i32>& out) { out[UNIT_POS] = 4; }}.launch(first, {.units = 2}, buffer);
  CHECK(second.read(buffer) == Ints{4});
  CHECK_NOTHROW(first.record().wait());
  CHECK_THROWS_AS(ComputeClient(first).sync(), BoundsError);
  CHECK_NOTHROW(first.sync());
}

TEST_CASE("events mark points in the queue", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<u32> data = client.zeros<u32>(2);
  const auto work = [&] { slow_sum.launch(client, one_unit, data.slice(0, 1), 100'000, data.slice(1, 2)); };
  const Event start = client.record();
  work();
  const Event middle = client.record();
  work();
  const Event stop = client.record();
  CHECK(stop.milliseconds_since(start) > middle.milliseconds_since(start));
  CHECK(middle.milliseconds_since(start) > 0);
  CHECK((start.is_done() && stop.is_done()));
  CHECK(client.time_milliseconds(work) > 0);
}

TEST_CASE("a launch does not wait for the GPU", "[runtime]") {
  const std::optional<ComputeClient> client = gpu_or_skip();
  if (!client) return;
  const Buffer<u32> in = client->zeros<u32>(1);
  const Buffer<u32> out = client->zeros<u32>(1);
  for (int i = 0; i < 2; ++i) slow_sum.launch(*client, one_unit, in, i == 0 ? 4'000'000 : 1, out);
  const Event end = client->record();
  CHECK(!end.is_done());
  client->sync();
  CHECK(end.is_done());
}

TEST_CASE("freed while in use", "[runtime][faults]") {
  const ComputeClient client = each_device();
  const Buffer<u32> out = client.zeros<u32>(1);
  slow_sum.launch(client, one_unit, client.upload(std::array{1U}), 200'000, out);
  const ComputeClient other = ComputeClient::open(client.device().id);
  std::vector<Buffer<u32>> twos(20);
  for (Buffer<u32>& two : twos) two = other.upload(std::array{2U});
  CHECK(client.read(out) == std::vector<u32>{200'000});
}

TEST_CASE("many threads share a client and kernels", "[runtime][threads]") {
  const ComputeClient client = each_device();
  const Kernel add{"threads", [](Val<i32> amount, Array<i32>& data, Array<Atomic<i32>>& launches) {
    data[ABSOLUTE_POS] += amount;
    sync_group();
    if_(ABSOLUTE_POS == 0, [&] { launches[0].fetch_add(1); });
  }};
  const Buffer<i32> launches = client.zeros<i32>(1);
  std::array<Ints, 8> seen;
  std::vector<std::jthread> threads;
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      const Kernel own{"own", [id](Array<i32>& data) { data[UNIT_POS] *= 1 + id % 2; }};
      Buffer<i32> data = client.zeros<i32>(120);
      for (int round = 0; round < 50; ++round) {
        add.launch(client, {.groups = 3, .units = 40}, id, data, launches);
        if (round % 10 == 0) data = client.upload(client.read(data));
      }
      own.launch(client, {.units = 120}, data);
      seen.at(id) = client.read(data);
    });
  }
  threads.clear();
  for (int id = 0; id < 8; ++id) CHECK(seen.at(id) == Ints(120, 50 * id * (1 + id % 2)));
  CHECK(client.read(launches) == Ints{400});
}
