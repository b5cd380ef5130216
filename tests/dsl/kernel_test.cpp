// Kernel: parameters, captures, device functions, factories, keys and tracing errors.
#include <optional>
#include <thread>

#include "support/kernels.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

namespace {

Val<i32> gcd(Var<i32> a, Var<i32> b) {
  while_([&] { return b != 0; }, [&] { std::swap(a %= b, b); });
  return a;
}

template <class T>
Val<T> power(Val<T> x, int exponent) {
  return exponent == 0 ? Val<T>(1) : x * power(x, exponent - 1);
}

void count_up(Array<i32>& out) noexcept(false) { out[UNIT_POS] = cast<i32>(UNIT_POS); }

template <class T, class F>
auto map(F f) {
  return Kernel{"map", [f](const Array<T>& in, Output<T>& out) { out.generate([&](auto i) { return f(in[i]); }); }};
}

const Kernel broken_before_main{"broken", [](Array<u8>& out) { out[0] = 1000; }};
const std::string broken_line = line(-1);

}  // namespace

TEST_CASE("functions, templates and generic lambdas are device functions", "[dsl]") {
  const ComputeClient client = each_device();
  const auto body = [](const Array<i32>& in, Array<i32>& out) {
    const auto twice = [](const auto& x) { return x + x; };
    const auto bump = [](Var<i32>& x) { ++x; };
    Var<i32> x = in[0];
    out[0] = gcd(x, in[1]);
    bump(x);
    out[1] = power(x, 3);
    out[2] = twice(in[1]) + cast<i32>(twice(Val<f32>(1.5))) + twice(100);
  };
  CHECK(results<i32>(client, {12, 18}, 3, body) == Ints{6, 2197, 239});

  const Buffer<i32> out = client.zeros<i32>(3);
  Kernel{"count_up", count_up}.launch(client, {.units = 3}, out);
  CHECK(client.read(out) == Ints{0, 1, 2});
}

TEST_CASE("a factory takes a type, a constant and a lambda", "[dsl]") {
  const ComputeClient client = each_device();
  const auto scaled = [&]<class T>(T factor) {
    const Buffer<T> data = client.upload(std::vector<T>{1, 2, 3});
    map<T>([factor](auto x) { return x * factor; }).launch(client, Grid::cover(3), data, data);
    return client.read(data);
  };
  CHECK(scaled(2) == Ints{2, 4, 6});
  CHECK(scaled(3) == Ints{3, 6, 9});
  CHECK(scaled(0.5) == std::vector<f64>{0.5, 1, 1.5});
}

TEST_CASE("captures are frozen at construction, and parameters are read at each launch", "[dsl]") {
  const ComputeClient client = each_device();
  int captured = 1;
  int traces = 0;
  const Kernel kernel{"frozen", [&](Val<i32> parameter, Array<i32>& out) {
    out[0] = 100 * captured + parameter;
    ++traces;
  }};
  CHECK(traces == 1);
  captured = 2;
  const Buffer<i32> out = client.zeros<i32>(1);
  for (const int parameter : {5, 6}) {
    kernel.launch(client, one_unit, parameter, out);
    CHECK(client.read(out) == Ints{100 + parameter});
  }
  CHECK(traces == 1);
}

TEST_CASE("scalar parameters of every size arrive intact", "[dsl]") {
  const ComputeClient client = each_device();
  const Kernel kernel{"scalars", [](Val<bool> a, Val<f64> b, Val<i8> c, Val<f16> d, Array<f64> out, const Val<u32>& e,
                                    Val<bf16> f, Val<Vector<f32, 3>> g, Val<i64> h) {
    int at = 0;
    const auto keep = [&](const auto&... x) { ((out[at++] = cast<f64>(x)), ...); };
    keep(a, b, c, d, e, f, g[2], h);
  }};
  const Buffer<f64> out = client.zeros<f64>(8);
  const auto launch = [&](auto c, auto e) {
    kernel.launch(client, one_unit, true, 0.1, c, 1.5, out, e, f16(3), Vector<f32, 3>{1, 2, 7}, -(i64{1} << 40));
  };
  launch(-128, u64{4'000'000'000});
  CHECK(client.read(out) == std::vector<f64>{1, 0.1, -128, 1.5, 4e9, 3, 7, -0x1p40});
  CHECK_FAILS(launch(128, 0), ArgumentError, "scalars", "128", "i8");
  CHECK_FAILS(launch(0, -1), ArgumentError, "scalars", "-1", "u32");
}

TEST_CASE("the key comes from the IR, and not from the closure or its lines", "[dsl]") {
  const auto key = [](auto body) { return Kernel<void(Array<i32>&)>{"key", body}.hash(); };
  const auto storing = [](int value) { return [value](Array<i32>& out) { out[0] = out[1] * value + out[2]; }; };
  const auto spelled_otherwise = [](Array<i32>& out) {
    const Val<i32> last = out[2];
    [[maybe_unused]] const Val<i32> unused = last * last;
    const Val<i32> first = out[1];
    out[0] = first * 3 + last;
  };
  CHECK(key(storing(3)) == key(spelled_otherwise));
  CHECK(key(storing(3)) != key(storing(4)));

  int behind_reference = 3;
  const auto same_bytes = [&](Array<i32>& out) { storing(behind_reference)(out); };
  CHECK(key(same_bytes) == key(storing(3)));
  behind_reference = 4;
  CHECK(key(same_bytes) == key(storing(4)));
}

TEST_CASE("a tracing error is kept, and every use throws it", "[dsl]") {
  const ComputeClient client = each_device();
  const Buffer<u8> out = client.zeros<u8>(1);
  CHECK(broken_before_main.name() == "broken");
  CHECK_FAILS(broken_before_main.launch(client, one_unit, out), TraceError, "\"broken\"", broken_line, "1000");
  CHECK_FAILS(broken_before_main.launch_unchecked(client, {.groups = 0}, out), TraceError, "1000");
  CHECK_FAILS(broken_before_main.prepare(client, one_unit, out), TraceError, "1000");
  CHECK_FAILS(broken_before_main.ir(), TraceError, "1000");
  CHECK_FAILS(broken_before_main.hash(), TraceError, "1000");
  CHECK_FAILS(broken_before_main.ptx("sm_90"), TraceError, "1000");
}

TEST_CASE("bad options are kept as errors too", "[dsl]") {
  const Kernel too_many_names{"names", {.parameters = {"a", "b"}}, count_up};
  const Kernel too_many_units{"units", {.max_units = 5000}, count_up};
  CHECK_FAILS(too_many_names.ir(), Error, "names", "2", "1");
  CHECK_FAILS(too_many_units.ir(), Error, "5000", "1024");
}

TEST_CASE("failed trace leaves state", "[dsl][faults]") {
  const ComputeClient client = each_device();
  const auto throwing = [](auto exception) {
    return [=](Array<i32>& out) {
      for_(0, 3, [&] { if_(out[0] > 0 && [&]() -> Val<bool> { throw exception; }(), [] {}); });
    };
  };
  CHECK_FAILS(traced(throwing(std::out_of_range("from the lambda"))), TraceError, "traced", "from the lambda");
  CHECK_FAILS(traced(throwing(42)), TraceError, "traced");
  CHECK(results<i32>(client, 2, count_up, {.units = 2}) == Ints{0, 1});
}

TEST_CASE("an exception that is caught halfway through a region spoils the kernel", "[dsl]") {
  const auto survives = [](auto attempt) {
    return traced([&](Array<i32>& out) {
      try {
        attempt(out);
      } catch (int) {
        out[1] = 1;
      }
    });
  };
  CHECK_THROWS_AS(survives([](auto& out) { if_(out[0] > 0, [] { throw 1; }); }), TraceError);
  CHECK_THROWS_AS(survives([](auto& out) { out[0] > 0 && []() -> bool { throw 1; }(); }), TraceError);
  CHECK_NOTHROW(survives([](auto&) { throw 1; }));
}

TEST_CASE("a value used outside its region is an error with the user's line", "[dsl]") {
  const auto escaping = [](auto use) {
    return traced([&](Array<i32>& out) {
      std::optional<Val<i32>> value;
      std::optional<Var<i32>> variable;
      if_(UNIT_POS == 0, [&] { value.emplace(out[0] + 1), variable.emplace(1); });
      use(out, *value, *variable);
    });
  };
  CHECK_FAILS(escaping([](auto& out, auto& x, auto&) { out[0] = x; }), TraceError, line(), "outside", "Var");
  CHECK_FAILS(escaping([](auto& out, auto& x, auto&) { out[x] = 0; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { 1 + x; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { -x; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { x << 1; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { max(x, 0); }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { cast<f32>(x); }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { for_(0, x, [] {}); }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto& x, auto&) { print_("{}", x); }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto&, auto& v) { v = 1; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto&, auto& v) { v = v; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto&, auto& v) { v += 1; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto&, auto& v) { ++v; }), TraceError, line(), "outside");
  CHECK_FAILS(escaping([](auto&, auto&, auto& v) { v--; }), TraceError, line(), "outside");
}

TEST_CASE("counters, memory and the right side of && do not outlive their regions", "[dsl]") {
  std::optional<Val<usize>> x;
  std::optional<Shared<i32>> tile;
  CHECK_FAILS(traced([&](auto& a) { for_(0, 2, [&](auto i) { x.emplace(i); }), a[*x]; }), TraceError, "outside");
  CHECK_FAILS(traced([&](auto& a) { a[0] > 0 && x.emplace(a.len() + 1) > 0, a[*x]; }), TraceError, "outside");
  CHECK_FAILS(traced([&](auto&) { if_(true, [&] { tile.emplace(1); }), (*tile)[0]; }), TraceError, "outside");
}

TEST_CASE("a value belongs to one kernel", "[dsl]") {
  std::optional<Val<i32>> kept;
  traced([&](auto& out) { kept.emplace(out[0]); });
  CHECK_FAILS(traced([&](auto& out) { out[0] = *kept; }), TraceError, line(), "another kernel");
  CHECK_FAILS(*kept + 1, TraceError, line(), "kernel");
  CHECK_FAILS(Var<i32>(1), TraceError, line(), "kernel");
  CHECK_FAILS(sync_group(), TraceError, line(), "kernel");
}

TEST_CASE("a kernel can be made while another is traced, here or on another thread", "[dsl][threads]") {
  const ir::Hash expected = Kernel{"inner", count_up}.hash();
  const auto body = [&](Array<i32>& out) {
    if_(UNIT_POS == 0, [&] {
      const Val<i32> before = out[0] + 4;
      CHECK(Kernel{"inner", count_up}.hash() == expected);
      CHECK_FAILS(traced([&](auto& inner) { inner[0] = before; }), TraceError, "another kernel");
      ir::Hash from_thread;
      std::thread([&] { from_thread = Kernel{"inner", count_up}.hash(); }).join();
      CHECK(from_thread == expected);
      out[0] = before;
    });
  };
  CHECK(results<i32>(each_device(), 1, body) == Ints{4});
}

TEST_CASE("tracing stops at the limits on size and nesting", "[dsl]") {
  const std::function<void()> nest = [&] { if_(UNIT_POS == 0, nest); };
  CHECK_FAILS(traced([&](auto&) { nest(); }), TraceError, "nests at most 256");
  const auto endless = [](Array<i32>&) {
    for (;;) sync_group();
  };
  CHECK_FAILS(traced(endless), TraceError, "at most 1000000 instructions");
}
