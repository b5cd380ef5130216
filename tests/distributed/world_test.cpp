#include <barrier>
#include <future>

#include <ruda/distributed/world.hpp>
#include <ruda/tensor/ops.hpp>

#include "support/devices.hpp"
#include "support/errors.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"
#include "support/skip.hpp"

namespace ruda::test {
namespace {

using distributed::World;
using Numbers = std::vector<f64>;

constexpr usize ranks = 3;

struct Table {
  std::barrier<> meeting{ranks};
  std::array<std::vector<std::byte>, ranks> offers;
};

/// Between threads.
class TableTransport final : public distributed::Transport {
 public:
  TableTransport(Table& table, usize rank) : table_(table), rank_(rank) {}

  usize rank() const override { return rank_; }
  usize ranks() const override { return test::ranks; }
  usize local_rank() const override { return rank_; }

  void broadcast(std::span<std::byte> bytes, usize root) override {
    exchange(bytes, [&] { std::ranges::copy(table_.offers[root], bytes.begin()); });
  }

  void sum(std::span<std::byte> elements, DType dtype) override {
    const auto add = [&]<class T>(T) {
      for (usize i = 0; i < elements.size() / sizeof(T); ++i) {
        T total = 0;
        for (const auto& offer : table_.offers) total += reinterpret_cast<const T*>(offer.data())[i];
        reinterpret_cast<T*>(elements.data())[i] = total;
      }
    };
    exchange(elements, [&] { dtype == DType::f32 ? add(f32{}) : (dtype == DType::f64 ? add(f64{}) : add(i64{})); });
  }

 private:
  void exchange(std::span<std::byte> bytes, const std::function<void()>& take) {
    table_.offers[rank_].assign(bytes.begin(), bytes.end());
    table_.meeting.arrive_and_wait();
    take();
    table_.meeting.arrive_and_wait();
  }

  Table& table_;
  usize rank_;
};

/// What `body` gives on each rank. Catch's checks are for one thread only.
template <class Body>
auto on_each_rank(Body body) {
  Table table;
  std::vector<std::future<decltype(body(std::declval<World>()))>> running;
  for (usize rank = 0; rank < ranks; ++rank) {
    running.push_back(std::async(std::launch::async, [&, rank] {
      return body(World(ComputeClient::open("cpu").new_stream(), std::make_shared<TableTransport>(table, rank)));
    }));
  }
  for (const auto& one : running) one.wait();
  return running;
}

TEST_CASE("ranks share sums, means and tensors", "[distributed][threads]") {
  for (auto& rank : on_each_rank([](const World& world) {
    const Tensor own = Tensor::arange(world.client(), 6).reshape({2, 3}).transpose() * (world.rank() + 1);
    const Tensor every_other = own.to(DType::u8).clone().flatten().slice(0, 0, 6, 2);
    const Tensor whole = own.contiguous().clone();
    world.broadcast({{"strided", every_other}, {"part", whole[1]}, {"empty", Tensor::empty(world.client(), {0})}}, 2);
    world.barrier();
    return to_vectors<f64>({world.sum(own.to(DType::i32)), world.mean(own.to(DType::bf16)), every_other, whole[1],
                            whole[2] / (world.rank() + 1)});
  })) {
    CHECK(rank.get() == std::vector<Numbers>{{0, 18, 6, 24, 12, 30}, {0, 6, 2, 8, 4, 10}, {0, 3, 6}, {3, 12}, {2, 5}});
  }
}

TEST_CASE("a gradient that only some ranks have counts as zeros on the others", "[distributed]") {
  for (auto& rank : on_each_rank([](const World& world) {
    NamedTensors parameters;
    for (const char* name : {"all", "one", "none"})
      parameters.push_back({name, Tensor::ones(world.client(), {2}).set_requires_grad()});
    sum(parameters[0].tensor * world.rank()).backward();
    if (world.rank() == 1) sum(parameters[1].tensor * 12).backward();
    world.average_gradients(parameters);
    return std::pair(to_vectors<f64>({parameters[0].tensor.grad(), parameters[1].tensor.grad()}),
                     parameters[2].tensor.grad().is_defined());
  })) {
    CHECK(rank.get() == std::pair(std::vector<Numbers>{{1, 1}, {4, 4}}, false));
  }
}

TEST_CASE("when ranks disagree, all of them throw", "[distributed]") {
  const auto all_fail = [](const std::string& words, const std::function<void(const World&)>& body) {
    for (auto& rank : on_each_rank(body)) CHECK_FAILS(rank.get(), ArgumentError, words);
  };
  const auto ones = [](const World& world, usize size = 1, DType dtype = DType::f32) {
    return Tensor::ones(world.client(), {size}, dtype);
  };
  all_fail("1 of 3 ranks make another call", [&](const World& w) { w.sum(ones(w, w.rank() == 2 ? 3 : 2)); });
  all_fail("another call", [&](const World& w) { w.rank() == 0 ? w.barrier() : w.broadcast({{"x", ones(w)}}); });
  all_fail("another call", [&](const World& w) { w.broadcast({{"x", ones(w)}}, w.rank()); });
  all_fail("another call", [&](const World& w) { w.average_gradients(NamedTensors(w.rank(), {"x", ones(w)})); });
  all_fail("the root is 3", [&](const World& w) { w.broadcast({}, 3); });
  all_fail("x is i32[1], a type", [&](const World& w) { w.mean(ones(w, 1, DType::i32)); });
  all_fail("sum: ", [&](const World& w) { w.sum(w.rank() == 1 ? Tensor() : ones(w)); });
  all_fail("another device or stream", [&](const World& w) { w.sum(Tensor::ones(w.client().new_stream(), {})); });
  all_fail("a graph cannot hold it", [&](const World& w) { w.client().capture([&] { w.sum(ones(w)); }); });
}

TEST_CASE("one rank on a GPU goes through NCCL, in a graph too", "[distributed]") {
  const auto gpu = gpu_or_skip();
  if (!gpu) return;
  std::optional<World> world;
  try {
    world.emplace(*gpu);
  } catch (const DeviceError& error) {
    REQUIRE_THAT(error.what(), (Mentions{"cannot load NCCL", "RUDA_NCCL"}));
    return skip("NCCL is not installed");
  }
  const DType dtype = GENERATE(DType::f16, DType::bf16, DType::f32, DType::f64);
  const Tensor x = Tensor::arange(*gpu, 1, 4, 1, dtype).evaluate();
  const Tensor w = Tensor::ones(*gpu, {3}, dtype).evaluate().set_requires_grad();
  Tensor total;
  const Graph step = gpu->capture([&] {
    sum(w * x).backward();
    world->average_gradients({{"w", w}});
    total = world->sum(x.to(DType::i64).flip(0));
  });
  x *= 2;
  world->broadcast({{"x", x}});
  step.replay();
  CHECK(to_vectors<f64>({w.grad(), total, world->mean(x)}) == std::vector<Numbers>{{2, 4, 6}, {6, 4, 2}, {2, 4, 6}});
}

TEST_CASE("ranks under mpirun match one process with their whole batch", "[distributed][samples]") {
  const std::string sample = binary_folder() / "sample_data_parallel";
  if (!std::filesystem::exists(sample) || !find_tool("mpirun")) return skip("MPI is not installed");
  const DeviceInfo device = each_device().device();
  const std::string count = device.is_gpu() ? "1" : "2";
  // Open MPI's settings keep it to this machine, however few cores that has.
  const RunResult result =
      run({"mpirun", "-n", count, sample}, {.environment = {{"RUDA_DEVICE", device.id},
                                                            {"LSAN_OPTIONS", "detect_leaks=0"},  // Open MPI leaks.
                                                            {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                                            {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                                            {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                                            {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                                            {"OMPI_MCA_btl", "self,vader"}}});
  if (result.err.find("cannot load NCCL") != std::string::npos) return skip("NCCL is not installed");
  INFO(result.describe());
  CHECK(result.ok());
  CHECK_THAT(result.out, Mentions{count + " ranks on " + device.name});
}

}  // namespace
}  // namespace ruda::test
