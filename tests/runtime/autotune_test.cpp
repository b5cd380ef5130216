#include <thread>

#include <ruda/runtime/autotune.hpp>

#include "gate.hpp"
#include "support/paths.hpp"
#include "support/process.hpp"

namespace ruda::test {
namespace {

using Source = Tuning::Source;
using OfBuffer = Autotuner<Buffer<i32>>;

/// A cache folder in which nothing has been tuned, for this process and its children.
struct FreshCache {
  FreshCache() { cache::configure({folder.path()}); }
  ~FreshCache() { cache::configure(before); }

  cache::Config before = cache::config();
  TempFolder folder;
  ScopedEnvironment variable{"RUDA_CACHE_DIR", folder.path().string()};
};

/// Keeps the stream busy for some tens of milliseconds, which is thousands of times what the candidates here need.
void dawdle(const ComputeClient& client) {
  static const Kernel spin{"dawdle", [](Array<u32>& out, Val<u32> rounds) {
    Var<u32> noise = 1;
    for_(0, rounds, [&] { noise = noise * noise + 12345; });
    out[0] = noise;
  }};
  spin.launch(client, one_unit, client.empty<u32>(1), client.device().is_gpu() ? 1U << 23 : 1U << 25);
}

OfBuffer::Candidate adding(const std::string& name, i32 amount = 1) {
  return {name, [=](const ComputeClient& client, const Buffer<i32>& x) { add(client, x, amount); }};
}

/// The same candidate, but sure to lose.
template <class Candidate>
Candidate slowed(Candidate candidate) {
  candidate.run = [fast = candidate.run](const ComputeClient& client, const auto&... arguments) {
    dawdle(client);
    fast(client, arguments...);
  };
  return candidate;
}

OfBuffer increment(const AutotuneOptions& options = {}) {
  return {"increment", options, {slowed(adding("slow")), adding("fast")}};
}

TEST_CASE("the fastest right candidate wins, and changes the data once", "[runtime][autotune][faults]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const OfBuffer tuner{"increment",
                       {{"throws", [](auto&&...) { throw std::runtime_error("no luck"); }},
                        slowed(adding("slow")),
                        adding("wrong", 2),
                        {"idle", [](auto&&...) {}},
                        {"overruns", [](const auto& stream, const auto& x) { add(stream, x, 1, x.size() + 1); }},
                        {"both", [](const auto& stream, const auto& x) { add(stream, x, 1, x.size() + 1), throw 5; }},
                        adding("fast"),
                        {"picky", adding("").run, [](const Buffer<i32>& x) { return x.size() > 100; }}}};
  const Buffer<i32> x = client.upload(std::vector<i32>{1, 1, 1});
  tuner.run(client, x);
  CHECK(client.read(x) == std::vector<i32>{2, 2, 2});

  const Tuning tuning = tuner.tune(client, x);
  CHECK(tuning.winner == "fast");
  CHECK(tuning.source == Source::measured);
  REQUIRE(tuning.trials.size() == 8);
  CHECK_THAT(tuning.trials[0].rejection, (Mentions{"no luck"}));
  CHECK(tuning.trials[1].rejection.empty());
  CHECK(tuning.trials[1].milliseconds > tuning.trials[6].milliseconds);
  CHECK_THAT(tuning.trials[2].rejection, (Mentions{"disagrees with \"slow\"", "argument 0 differs at byte 0"}));
  CHECK_THAT(tuning.trials[3].rejection, (Mentions{"disagrees"}));
  CHECK_THAT(tuning.trials[4].rejection, (Mentions{"length is 3"}));
  CHECK_THAT(tuning.trials[5].rejection, (Mentions{"threw", "length is 3"}));
  CHECK_THAT(tuning.trials[7].rejection, (Mentions{"does not accept"}));
  CHECK(client.read(x) == std::vector<i32>{2, 2, 2});
}

TEST_CASE("tuning sees queued work, and leaves the caller's errors to the caller", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const auto sets = [](const ComputeClient& stream, const Buffer<i32>& x) { stream.write(x, std::vector<i32>{8}); };
  const OfBuffer tuner{"increment", {slowed(adding("adds")), {"sets", sets}}};
  const Buffer<i32> x = client.zeros<i32>(1);
  add(client, x, 0);
  dawdle(client);
  add(client, x, 7, 2);
  CHECK(tuner.tune(client, x).winner == "sets");
  CHECK_FAILS(client.sync(), BoundsError, "add_amount");
}

TEST_CASE("scratch copies keep strides, alignment and overlaps", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const Kernel accumulate{"accumulate", [](const View<i32>& from, View<i32>& to) {
    for_(0, to.shape(0), [&](Val<usize> i) { to(i) += from(i); });
  }};
  std::mt19937 random(11);
  for (int round = 0; round < 12; ++round) {
    std::vector<i32> expected = counting<i32>(40, 1);
    const Buffer<i32> data = client.upload(expected);
    const auto any_view = [&] {
      const auto stride = static_cast<i64>(random() % 7) - 3;
      return DeviceTensor(data.raw(), DType::i32, {4}, {stride}, 9 + random() % 22);
    };
    const DeviceTensor from = any_view();
    const DeviceTensor to = any_view();
    CAPTURE(round, from.offset(), from.strides()[0], to.offset(), to.strides()[0]);
    const auto at = [&](const DeviceTensor& view, i64 i) -> i32& {
      return expected[static_cast<usize>(static_cast<i64>(view.offset()) + i * view.strides()[0])];
    };
    for (i64 i = 0; i < 4; ++i) at(to, i) += at(from, i);

    int on_copies = 0;
    const auto work = [&](const ComputeClient& stream, const DeviceTensor& a, const DeviceTensor& b) {
      accumulate.launch(stream, one_unit, a, b);
      if (b.address() == to.address()) return;
      const std::vector<i32> result = stream.read<i32>(b);
      ++on_copies;
      CHECK(result == std::vector<i32>{at(to, 0), at(to, 1), at(to, 2), at(to, 3)});
      CHECK(a.strides() == from.strides());
      CHECK(b.address() % 256 == to.address() % 256);
    };
    Autotuner<DeviceTensor, DeviceTensor>{std::to_string(round), {{"a", work}, {"b", work}}}.run(client, from, to);
    CHECK(on_copies >= 2);
    CHECK(client.read(data) == expected);
  }
}

TEST_CASE("floats may differ a little, and nothing else may", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  constexpr f32 nan = std::numeric_limits<f32>::quiet_NaN();
  constexpr f32 infinity = std::numeric_limits<f32>::infinity();
  const auto rejection = [&]<class T>(const std::vector<T>& reference, const std::vector<T>& other,
                                      const AutotuneOptions& options = {}) {
    const auto writes = [](const std::vector<T>& values) {
      return [&](const ComputeClient& stream, const Buffer<T>& x) { stream.write(x, values); };
    };
    static int count = 0;
    const Autotuner<Buffer<T>> tuner{
        std::to_string(++count), options, {{"a", writes(reference)}, {"b", writes(other)}}};
    return tuner.tune(client, client.zeros<T>(reference.size())).trials.at(1).rejection;
  };
  using Floats = std::vector<f32>;
  CHECK(rejection(Floats{1, nan, infinity, 0, 2}, Floats{1.0001F, -nan, infinity, 1e-5F, 2}).empty());
  CHECK_THAT(rejection(Floats{1, 2}, Floats{1, 2.5}), (Mentions{"argument 0 has 2.5 for 2, at offset 1"}));
  CHECK(rejection(Floats{1, 2}, Floats{1, 2.5}, {.tolerance = 0.2}).empty());
  CHECK_FALSE(rejection(Floats{1, 2}, Floats{1.0001F, 2}, {.tolerance = 0}).empty());
  CHECK_FALSE(rejection(Floats{1, 2}, Floats{1, nan}).empty());
  CHECK_FALSE(rejection(Floats{1, nan}, Floats{1, 2}).empty());
  CHECK_FALSE(rejection(Floats{1, infinity}, Floats{1, -infinity}).empty());
  CHECK_FALSE(rejection(Floats{1, 1, 1e30F}, Floats{1, 2, 1e30F}).empty());
  CHECK_FALSE(rejection(std::vector<f64>{1}, std::vector<f64>{1.0001}).empty());
  CHECK(rejection(std::vector<bf16>{1}, std::vector<bf16>{1.01}).empty());
  CHECK(rejection(std::vector<complex64>{{1, 2}}, std::vector<complex64>{{1, 2.0001F}}).empty());
  CHECK_FALSE(rejection(std::vector<complex64>{{1, 2}}, std::vector<complex64>{{1, -2}}).empty());
  CHECK(rejection(std::vector<Vector<f32, 2>>{{1, 2}}, std::vector<Vector<f32, 2>>{{1, 2.0001F}}).empty());
  CHECK_FALSE(rejection(std::vector<i64>{1000000}, std::vector<i64>{1000001}).empty());

  const auto stores = [](f32 between) {
    return [=](const ComputeClient& stream, const DeviceTensor& x) {
      stream.write(Buffer<f32>(x.storage()), Floats{5, between, 5});
    };
  };
  const Autotuner<DeviceTensor> gaps{"gaps", {{"a", stores(1)}, {"b", stores(1.0001F)}}};
  CHECK_THAT(gaps.tune(client, client.upload(Floats{0, 1, 0}, {3}).slice(0, 0, 3, 2)).trials.at(1).rejection,
             (Mentions{"argument 0 differs at byte 4"}));
}

TEST_CASE("a candidate cannot pass by leaving a right answer where it was", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const auto clears = [](const ComputeClient& stream, const Buffer<i32>& x) { stream.fill_bytes(x.raw(), 0); };
  const std::vector<OfBuffer::Candidate> candidates{slowed(OfBuffer::Candidate{"clears", clears}),
                                                    {"idle", [](auto&&...) {}}};
  const Buffer<i32> zeros = client.zeros<i32>(4);
  const Tuning unnamed = OfBuffer{"clear", candidates}.tune(client, zeros);
  CHECK(unnamed.winner == "clears");
  CHECK(unnamed.source == Source::untuned);
  const Tuning named = OfBuffer{"clear", {.outputs = {0}}, candidates}.tune(client, zeros);
  CHECK(named.winner == "clears");
  CHECK(named.source == Source::measured);
}

TEST_CASE("arguments of one kind share a winner", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  int runs = 0;
  const auto work = [&](const ComputeClient& stream, const DeviceTensor& a, auto&&...) {
    ++runs;
    stream.fill_bytes(a.storage(), 1);
  };
  const auto even_rows = [](const DeviceTensor& a, auto&&...) { return a.shape()[0] % 2 == 0; };
  const Autotuner<DeviceTensor, DeviceTensor, i32, f32, bool> tuner{"kinds",
                                                                    {{"a", work}, {"b", work}, {"c", work, even_rows}}};
  const auto matrix = [&](usize rows) { return DeviceTensor(client.zeros<i32>(rows * 8), {rows, 8}); };
  const DeviceTensor other = matrix(8);
  const auto is_new = [&](const DeviceTensor& a, const DeviceTensor& b, i32 count = 100, f32 scale = 1,
                          bool flag = false) {
    runs = 0;
    tuner.tune(client, a, b, count, scale, flag);
    return runs != 0;
  };
  CHECK(is_new(matrix(8), other));
  CHECK_FALSE(is_new(matrix(6), other, 128, 2.5));
  CHECK(is_new(matrix(10), other));
  CHECK(is_new(matrix(7), other));
  CHECK_FALSE(is_new(matrix(5), other));
  CHECK(is_new(matrix(8), other, 129));
  CHECK(is_new(matrix(8), other, -100));
  CHECK(is_new(matrix(8), other, 100, 1, true));
  CHECK(is_new(matrix(8).transpose(), other));
  CHECK(is_new(other, other));
  CHECK(is_new(DeviceTensor(client.zeros<u32>(64), {8, 8}), other));
  CHECK(is_new(DeviceTensor(client.zeros<i32>(65).slice(1, 65), {8, 8}), other));
  CHECK(is_new(matrix(0), other));
  CHECK_FALSE(is_new(matrix(8), other));
}

TEST_CASE("a winner on disk lasts until the candidates change", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const Buffer<i32> x = client.zeros<i32>(3);
  const auto with_kernel = [&](i32 step, const AutotuneOptions& options = {}, const std::string& name = "fast") {
    const Kernel kernel{"edited", [=](Array<i32>& values) { values[UNIT_POS] += step; }};
    const auto launch = [=](const ComputeClient& stream, const Buffer<i32>& values) {
      kernel.launch(stream, {.units = values.size()}, values);
    };
    return OfBuffer{"../a name", options, {slowed(adding("slow")), {name, launch}}}.tune(client, x);
  };
  CHECK(with_kernel(1).source == Source::measured);
  CHECK(with_kernel(1).source == Source::disk);
  CHECK(with_kernel(1).winner == "fast");
  CHECK(with_kernel(2).winner == "slow");
  CHECK(with_kernel(1, {.version = "2"}).source == Source::measured);
  CHECK(with_kernel(1, {}, "renamed").source == Source::measured);

  for (const auto& file : std::filesystem::directory_iterator(fresh.folder.path())) {
    std::string bytes = read_file(file);
    if (bytes.ends_with("fast")) write_file(file, bytes.replace(bytes.size() - 4, 4, "slow"));
  }
  const Tuning repaired = with_kernel(1);
  CHECK(repaired.source == Source::measured);
  CHECK(repaired.winner == "fast");

  cache::configure({"/dev/null/unwritable"});
  CHECK(with_kernel(1).winner == "fast");
  CHECK(client.read(x) == std::vector<i32>(3, 0));
}

TEST_CASE("a candidate may use an autotuner", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const Buffer<i32> x = client.zeros<i32>(3);
  const auto outer = [] {
    const auto nested = [inner = increment()](const auto& stream, const auto& values) { inner.run(stream, values); };
    return OfBuffer{"outer", {slowed(adding("slow")), {"nested", nested}}};
  };
  const OfBuffer first = outer();
  first.run(client, x);
  CHECK(first.tune(client, x).winner == "nested");
  CHECK(outer().tune(client, x).source == Source::disk);
  CHECK(client.read(x) == std::vector<i32>(3, 1));
}

TEST_CASE("a capture gets the winner if one is known, and otherwise the default", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const Buffer<i32> x = client.zeros<i32>(3);
  const auto captured_launches = [&](const OfBuffer& tuner) {
    const Graph graph = client.capture([&] { tuner.run(client, x); });
    graph.replay();
    return graph.size();
  };
  const OfBuffer tuner = increment();
  CHECK(captured_launches(tuner) == 2);
  CHECK(tuner.tune(client, x).source == Source::measured);
  CHECK(captured_launches(tuner) == 1);
  CHECK(captured_launches(increment()) == 1);
  CHECK(client.read(x) == std::vector<i32>(3, 3));
}

TEST_CASE("the default runs when tuning is off or its copies do not fit", "[runtime][autotune]") {
  const ComputeClient client = each_ready_device();
  const FreshCache fresh;
  const OfBuffer tuner = increment();
  const Buffer<i32> x = client.zeros<i32>(usize{1} << 20);
  SECTION("off") { enable_autotuning(false); }
  SECTION("full") { client.limit_memory(client.memory_usage().reserved_bytes); }
  const Tuning tuning = tuner.tune(client, x);
  enable_autotuning(true);
  client.limit_memory(no_memory_limit);
  CHECK(tuning.winner == "slow");
  CHECK(tuning.source == Source::untuned);
}

TEST_CASE("threads share one contest", "[runtime][autotune][threads]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const OfBuffer tuner = increment();
  std::array<std::vector<i32>, 4> results;
  std::array<Tuning, 4> tunings;
  {
    std::vector<std::jthread> threads;
    for (usize i = 0; i < results.size(); ++i) {
      threads.emplace_back([&, i] {
        const ComputeClient own = client.new_stream();
        const Buffer<i32> x = own.zeros<i32>(3);
        for (int repeat = 0; repeat < 5; ++repeat) tuner.run(own, x);
        results[i] = own.read(x);
        tunings[i] = tuner.tune(own, x);
      });
    }
  }
  for (usize i = 0; i < results.size(); ++i) {
    CHECK(results[i] == std::vector<i32>(3, 5));
    CHECK(tunings[i].winner == "fast");
    CHECK(tunings[i].trials.at(0).milliseconds == tunings[0].trials.at(0).milliseconds);
  }
}

TEST_CASE("child: an autotuned increment", "[.child]") {
  const ComputeClient client = ComputeClient::open(list_devices().front().id);
  const Buffer<i32> x = client.upload(std::vector<i32>{1});
  const OfBuffer tuner = increment();
  tuner.run(client, x);
  CHECK(client.read(x) == std::vector<i32>{2});
  std::printf("source %d\n", static_cast<int>(tuner.tune(client, x).source));
}

TEST_CASE("processes share winners, and RUDA_AUTOTUNE turns tuning off", "[runtime][autotune]") {
  const FreshCache fresh;
  const std::string child = "child: an autotuned increment";
  std::array<RunResult, 4> cold;
  {
    std::vector<std::jthread> threads;
    for (RunResult& result : cold) threads.emplace_back([&] { result = run_child_test(child); });
  }
  for (const RunResult& result : cold) {
    INFO(result.describe());
    CHECK(result.ok());
  }
  CHECK_THAT(run_child_test(child).out, (Mentions{"source 2"}));
  CHECK_THAT(run_child_test(child, {.environment = {{"RUDA_AUTOTUNE", "0"}}}).out, (Mentions{"source 0"}));
}

TEST_CASE("an autotuner's mistakes are thrown by its uses, with nothing changed", "[runtime][autotune]") {
  const ComputeClient client = each_device();
  const FreshCache fresh;
  const Buffer<i32> x = client.zeros<i32>(3);
  const auto use = [&](const std::vector<OfBuffer::Candidate>& candidates, const AutotuneOptions& options = {}) {
    OfBuffer{"broken", options, candidates}.run(client, x);
  };
  const auto overruns = [](const auto& stream, const auto& values) { add(stream, values, 1, 4); };
  CHECK_FAILS(use({}), ArgumentError, "autotuner \"broken\"", "no candidates");
  CHECK_FAILS(use({adding("a"), adding("a")}), ArgumentError, "two candidates are named \"a\"");
  CHECK_FAILS(use({adding("a"), {"b", nullptr}}), ArgumentError, "candidate 1 needs");
  CHECK_FAILS(use({adding("a")}, {.outputs = {1}}), ArgumentError, "argument 1");
  CHECK_FAILS(use({adding("a")}, {.tolerance = -1}), ArgumentError, "tolerance");
  CHECK_FAILS(use({{"a", overruns, [](auto&&) { return false; }}}), ArgumentError, "no candidate accepts");
  CHECK_FAILS(use({{"a", overruns}, {"b", [](auto&&...) { throw 1; }}}), BoundsError, "length is 3");
  if (client.device().is_gpu()) {
    CHECK_FAILS(increment().run(ComputeClient::open("cpu"), x), ArgumentError, "argument 0 is on cuda");
  }
  CHECK(client.read(x) == std::vector<i32>(3, 0));
}

}  // namespace
}  // namespace ruda::test
