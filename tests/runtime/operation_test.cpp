// Lazy operations.
#include <coroutine>
#include <future>

#include <ruda/runtime/operation.hpp>

#include "runtime/gate.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

namespace {

Operation<Buffer<i32>> uploaded(const Ints& values) {
  return defer([values](const ComputeClient& stream) { return stream.upload(values); });
}

/// A stage that adds one to `count` elements.
auto increment(usize count) {
  return [count](const ComputeClient& stream, const Buffer<i32>& data) {
    add(stream, data, 1, count);
    return data;
  };
}

/// The least that makes a coroutine.
struct Task {
  struct promise_type : std::promise<Ints> {  // NOLINT(readability-identifier-naming): the language's name
    Task get_return_object() { return {get_future()}; }
    std::suspend_never initial_suspend() { return {}; }         // NOLINT(*-to-static)
    std::suspend_never final_suspend() noexcept { return {}; }  // NOLINT(*-to-static)
    void return_value(const Ints& values) { set_value(values); }
    void unhandled_exception() { set_exception(std::current_exception()); }
  };

  std::future<Ints> result;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine outlives its caller's arguments
Task read_later(ComputeClient client, Operation<Buffer<i32>> operation) {
  const Buffer<i32> data = co_await operation.start(client);
  co_return client.read(data);
}

}  // namespace

TEST_CASE("an operation runs only when it starts, and again each time", "[runtime]") {
  const ComputeClient client = each_device();
  const Buffer<i32> data = client.zeros<i32>(1);
  const Operation<> bump = defer([&](const ComputeClient& stream) { add(stream, data, 1); });
  CHECK(client.read(data) == Ints{0});
  bump.sync(client);
  const auto reading = bump.and_then([&](const ComputeClient& stream) { return stream.read_async(data); });
  CHECK(reading.sync(client).get() == Ints{2});
  CHECK(defer([](const ComputeClient&) { return std::make_unique<int>(4); }).sync(client) != nullptr);
  CHECK_FAILS(client.capture([&] { bump.sync(client); }), ArgumentError, "operation", "capture");
}

TEST_CASE("zipped operations run side by side, and what follows waits for all", "[runtime][threads]") {
  const ComputeClient client = each_ready_device();
  const Gate gate(client);
  const auto held = defer([&](const ComputeClient& stream) { gate.hold(stream); });
  const auto slow = held.and_then([](const ComputeClient& stream) { return stream.upload(Ints{1, 2}); });
  std::optional<Event> quick_end;
  const auto quick = defer([&](const ComputeClient& stream) {
    quick_end = stream.record();
    return std::tuple(7, 'x');
  });
  auto running =
      zip(quick, slow.and_then(increment(2)), uploaded({5}))
          .and_then([](const ComputeClient& stream, int number, char, const Buffer<i32>& a, const Buffer<i32>& b) {
    add(stream, a, number);
    return std::tuple(a, b);
  }).start(client);
  quick_end.value().wait();  // NOLINT(bugprone-unchecked-optional-access): it throws if the stage never ran
  CHECK(!running.is_done());
  gate.open();
  const auto [a, b] = std::move(running).sync();
  CHECK(client.read(a, b) == std::tuple(Ints{9, 10}, Ints{5}));
}

TEST_CASE("a stage may return the operation that follows it", "[runtime]") {
  const ComputeClient client = each_device();
  const auto twice = [](const ComputeClient&, usize count) {
    return zip(uploaded(Ints(count, 1)).and_then(increment(count)), uploaded({7}));
  };
  const auto [a, b] = defer([](const ComputeClient&) { return usize{3}; }).and_then(twice).sync(client);
  CHECK(client.read(a, b) == std::tuple(Ints{2, 2, 2}, Ints{7}));
}

TEST_CASE("a stream can wait for a running operation", "[runtime]") {
  const ComputeClient client = each_ready_device();
  const Buffer<i32> data = client.zeros<i32>(1);
  const Gate gate(client);
  const auto running = defer([&](const ComputeClient& stream) {
    gate.hold(stream);
    add(stream, data, 4);
  }).start(client);
  client.wait(running.event());
  const PendingRead<i32> seen = client.read_async(data);
  CHECK(!seen.is_done());
  gate.open();
  CHECK(seen.get() == Ints{4});
}

TEST_CASE("a stage that throws leaves no stream or buffer behind", "[runtime]") {
  const ComputeClient client = each_device();
  const usize buffers = client.memory_usage().buffers;
  const auto broken = uploaded({1}).and_then(increment(1)).and_then([](const ComputeClient&, const Buffer<i32>&) {
    throw std::range_error("from a stage");
  });
  CHECK_FAILS(zip(uploaded({2}), broken).sync(client), std::range_error, "from a stage");
  CHECK(client.memory_usage().buffers == buffers);
}

TEST_CASE("an operation hears of its own kernels' errors only", "[runtime]") {
  const ComputeClient client = each_device();
  auto bad = zip(uploaded({1}), uploaded({1}).and_then(increment(2))).start(client);
  CHECK(client.read(uploaded({1}).and_then(increment(1)).sync(client)) == Ints{2});
  CHECK_FAILS(std::move(bad).sync(), BoundsError, "add_amount");
  CHECK_NOTHROW(client.sync());
}

TEST_CASE("a coroutine awaits an operation, which follows the client's earlier work", "[runtime][threads]") {
  const ComputeClient client = each_ready_device();
  const Gate gate(client);
  gate.hold(client);
  Task good = read_later(client, uploaded({1, 2}).and_then(increment(2)));
  Task bad = read_later(client, uploaded({1, 2}).and_then(increment(3)));
  CHECK(good.result.wait_for(std::chrono::seconds(0)) == std::future_status::timeout);
  gate.open();
  CHECK(good.result.get() == Ints{2, 3});
  CHECK_THROWS_AS(bad.result.get(), BoundsError);
}
