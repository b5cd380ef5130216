// if_, for_, while_, jumps and short circuits.
#include <limits>

#include "support/kernels.hpp"

using namespace ruda;
using namespace ruda::test;
using Ints = std::vector<i32>;

TEST_CASE("if_ and else_ nest and choose for each unit", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    Var<i32> x = -1;
    if_(UNIT_POS < 2, [&] { if_(UNIT_POS == 1, [&] { x = 10; }); }).else_([&] {
      if_(UNIT_POS == 2, [&] { x = 20; }).else_([&] { x = 30; });
    });
    if_(true, [&] { x += 1; }).else_([&] { x = 0; });
    out[UNIT_POS] = x;
  };
  CHECK(results<i32>(each_device(), 4, body, {.units = 4}) == Ints{0, 11, 21, 31});
}

TEST_CASE("else_ must follow its if_ directly", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    auto statement = if_(UNIT_POS == 0, [] {});
    out[0] = 1;
    std::move(statement).else_([] {});
  };
  CHECK_FAILS(traced(body), TraceError, line(-2), "else_");
}

TEST_CASE("the right side of && and || runs only when it must", "[dsl]") {
  const ComputeClient client = each_device();
  const auto guarded = [](const Array<i32>& in, Array<i32>& out) {
    const Val<usize> i = ABSOLUTE_POS;
    out[i] = cast<i32>(i < in.len() && in[i] > 0) + 2 * cast<i32>(i >= in.len() || in[i] > 0);
  };
  CHECK(results<i32>(client, {5, -5}, 4, guarded, {.units = 4}) == Ints{3, 0, 2, 2});

  const auto program = [](auto log, auto bits, auto& out) {
    const auto term = [&](int k) {
      log = log * 10 + k;
      return (bits & (1 << (k - 1))) != 0;
    };
    const auto value = (term(1) && term(2)) || (!(term(3) || term(4)) && term(5)) || term(6);
    out[2 * bits] = log;
    return value;
  };
  Ints expected(128);
  for (int bits = 0; bits < 64; ++bits) expected.at(2 * bits + 1) = program(0, bits, expected) ? 1 : 0;
  const auto body = [&](Array<i32>& out) {
    out[2 * UNIT_POS + 1] = cast<i32>(program(Var<i32>(), cast<i32>(UNIT_POS), out));
  };
  CHECK(results<i32>(client, 128, body, {.units = 64}) == expected);
}

TEST_CASE("select evaluates both arms", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    Var<i32> a = 1;
    Var<i32> b = 5;
    out[0] = select(UNIT_POS == 0, a++, b++);
    out[1] = 10 * a + b;
    out[2] = select(UNIT_POS != 0, 7, -7);
    out[3] = select(false, a, 9);
  };
  CHECK(results<i32>(each_device(), 4, body) == Ints{1, 26, -7, 9});
}

TEST_CASE("for_ counts in its traced bounds' common type, else in usize", "[dsl]") {
  int loops = 0;
  const auto counts_in = [&]<class T>(T) {
    return [&](auto i) {
      STATIC_REQUIRE(std::is_same_v<decltype(i), Val<T>>);
      ++loops;
    };
  };
  traced([&](Array<i32>& out) {
    for_(0, 4, counts_in(usize{}));
    for_(0, UNIT_POS, counts_in(u32{}));
    for_(UNIT_POS, out.len(), GROUP_DIM, counts_in(usize{}));
    for_(Val<u8>(1), out[0], counts_in(i32{}));
    for_(0, 9, Val<i16>(2), counts_in(i16{}));
    for_<i32>(-2, 2, counts_in(i32{}));
    for_<i64>(UNIT_POS, -1, -1, counts_in(i64{}));
  });
  CHECK(loops == 7);
}

TEMPLATE_TEST_CASE("for_ never wraps at its type's limits", "[dsl]", u8, i8, u32, i32, u64, i64) {
  using T = TestType;
  __extension__ using Wide = __int128;
  constexpr T low = std::numeric_limits<T>::min();
  constexpr T high = std::numeric_limits<T>::max();
  const std::vector<T> bounds{low, low + 1, low + 7, 0, 1, 100, high - 7, high - 1, high};
  std::vector<T> steps{1, 2, 3, 7, high / 2 + 1, high};
  if constexpr (std::is_signed_v<T>) steps.insert(steps.end(), {-1, -3, low / 2, low + 1, low});

  std::vector<T> cases;
  std::vector<T> expected;
  for (const T begin : bounds) {
    for (const T end : bounds) {
      for (const T step : steps) {
        T count = 0;
        T last = 0;
        for (Wide i = +begin; (step > 0 ? i < end : i > end) && count < 120; i += step, ++count) last = T(i);
        cases.insert(cases.end(), {begin, end, step});
        expected.insert(expected.end(), {count, last});
      }
    }
  }
  const auto body = [](const Array<T>& in, Array<T>& out) {
    Var<T> count;
    Var<T> last;
    for_(in[3 * GROUP_POS], in[3 * GROUP_POS + 1], in[3 * GROUP_POS + 2], [&](Val<T> i) {
      last = i;
      if_(++count == 120, [] { break_(); });
    });
    out[2 * GROUP_POS] = count;
    out[2 * GROUP_POS + 1] = last;
  };
  CHECK(results<T>(each_device(), cases, expected.size(), body, {.groups = cases.size() / 3}) == expected);
}

TEST_CASE("for_ with constant steps stops at the limits too", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    for_<u8>(0, 255, 2, [&] { ++out[0]; });
    for_<i8>(127, -128, -100, [&] { ++out[1]; });
    for_<u32>(UNIT_POS, ~0U, 1U << 30, [&] { ++out[2]; });
    for_(out.len(), ~u64{0}, u64{1} << 62, [&] { ++out[3]; });
    for_(5, 5, [&] { ++out[4]; });
    for_(6, 5, [&] { ++out[4]; });
    for_<i32>(3, -1, -1, [&](Val<i32> i) { out[5] = out[5] * 10 + i; });
  };
  CHECK(results<i32>(each_device(), 6, body) == Ints{128, 3, 4, 4, 0, 3210});
}

// CUDA 13.0's assembler gets these wrong if it may unroll them.
TEMPLATE_TEST_CASE("loops take constant steps of a large part of their type's range", "[dsl]", u16, i32, u32, u64) {
  using T = TestType;
  __extension__ using Wide = __int128;
  constexpr T high = std::numeric_limits<T>::max();
  const std::vector<T> ends{0, 1, 3, high / 5, high / 3, high / 2, high / 2 + 9, high - 1, high};
  std::vector<T> steps;
  for (const int part : {2, 3, 4, 6, 8, 14, 16, 30, 64})
    steps.insert(steps.end(), {T(high / part + 1), T(high / part + 2)});

  std::vector<u64> expected;
  for (const T end : ends) {
    for (const T step : steps) {
      u64 counted = 0;
      u64 waited = 0;
      for (Wide i = 1; i < end; i += step) counted = 3 * counted + 1;
      for (T left = end; left > step; left -= step) waited = 3 * waited + 1;
      expected.insert(expected.end(), {counted, waited});
    }
  }
  const Kernel strides{"strides", [&](const Array<T>& in, Array<u64>& out) {
    Var<usize> at = 2 * steps.size() * UNIT_POS;
    for (const T step : steps) {
      for_<T>(1, in[UNIT_POS], step, [&] { out[at] = 3 * out[at] + 1; });
      Var<T> left = in[UNIT_POS];
      while_([&] { return left > step; }, [&] {
        out[at + 1] = 3 * out[at + 1] + 1;
        left -= step;
      });
      at += 2;
    }
  }};
  const ComputeClient client = each_device();
  const Buffer<u64> out = client.zeros<u64>(expected.size());
  strides.launch_unchecked(client, {.units = ends.size()}, client.upload(ends), out);
  CHECK(client.read(out) == expected);
}

TEST_CASE("for_ reads its bounds once", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    Var<i32> end = 3;
    Var<i32> step = 1;
    for_(0, end, step, [&] {
      ++end, ++step;
      ++out[0];
    });
  };
  CHECK(results<i32>(each_device(), 1, body) == Ints{3});
}

TEST_CASE("a step of zero is an error, and so is a negative one in an unsigned loop", "[dsl]") {
  const ComputeClient client = each_device();
  CHECK_FAILS(traced([](auto&) { for_(0, 4, 0, [] {}); }), TraceError, line(), "step");
  CHECK_FAILS(traced([](auto&) { for_(4, 0, -1, [] {}); }), TraceError, line(), "for_<i64>");
  CHECK_FAILS(traced([](auto&) { for_<u8>(0, 256, [] {}); }), TraceError, line(), "256", "u8");
  const auto body = [](Array<i32>& out) { for_(0, 4, out[0], [&] { ++out[1]; }); };
  CHECK_FAILS(results<i32>(client, 2, body), KernelError, line(-1), "step");
}

TEST_CASE("break_ and continue_ act on the innermost loop", "[dsl]") {
  Ints expected(9);
  for (int unit = 0; unit < 9; ++unit) {
    for (int i = 0; i < 8; ++i) {
      if (i == unit) continue;
      int j = 0;
      while (j < i) {
        if (++j % 2 == 0) continue;
        if (j > 4) break;
        expected.at(unit) += i * j;
      }
      if (i > unit + 2) break;
    }
  }
  const auto body = [](Array<i32>& out) {
    const Val<i32> unit = cast<i32>(UNIT_POS);
    for_<i32>(0, 8, [&](Val<i32> i) {
      if_(i == unit, [] { continue_(); });
      Var<i32> j;
      while_([&] { return j < i; }, [&] {
        if_(++j % 2 == 0, [] { continue_(); });
        if_(j > 4, [] { break_(); });
        out[unit] += i * j;
      });
      if_(i > unit + 2, [] { break_(); });
    });
  };
  CHECK(results<i32>(each_device(), 9, body, {.units = 9}) == expected);
}

TEST_CASE("while_ runs its condition, effects included, before each iteration", "[dsl]") {
  const auto body = [](const Array<i32>& in, Array<i32>& out) {
    Var<usize> i;
    while_([&] { return i < in.len() && in[i] != 0; }, [&] { ++i; });
    out[0] = cast<i32>(i);
    while_([&] { return out[1]++ < 3; }, [&] { out[2] += 10; });
    while_([] { return true; }, [&] { if_(++out[3] == 5, [] { break_(); }); });
  };
  CHECK(results<i32>(each_device(), {1, 2, 3}, 4, body) == Ints{3, 4, 30, 5});
}

TEST_CASE("a jump outside a loop is a tracing error", "[dsl]") {
  CHECK_FAILS(traced([](auto&) { break_(); }), TraceError, line(), "break", "loop");
  CHECK_FAILS(traced([](auto&) { if_(UNIT_POS == 0, [] { continue_(); }); }), TraceError, line(), "continue", "loop");
}

TEST_CASE("return_ ends the unit from any depth, and a native return leaves only its lambda", "[dsl]") {
  const auto body = [](Array<i32>& out) {
    const auto leave_at = [](Val<u32> i) { if_(i == UNIT_POS, [] { return_(); }); };
    if_(UNIT_POS < 100, [] { return; });
    for_<u32>(0, 3, [&](Val<u32> i) {
      leave_at(i);
      out[UNIT_POS] += 1;
    });
    out[UNIT_POS] += 10;
    return_();
    out[UNIT_POS] = -1;
  };
  CHECK(results<i32>(each_device(), 4, body, {.units = 4}) == Ints{0, 1, 2, 13});
}

TEST_CASE("host code in a traced body runs once", "[dsl]") {
  int runs = 0;
  const auto body = [&](Array<i32>& out) {
    for_(0, 5, [&] { out[0] += ++runs; });
    if_(UNIT_POS == 99, [&] { ++runs; });
    for (int i = 0; i < 3; ++i) out[1] += i;
  };
  CHECK(results<i32>(each_device(), 2, body) == Ints{5, 3});
  CHECK(runs == 2);
}

TEST_CASE("barrier duplicated by the optimiser", "[dsl][faults]") {
  const auto body = [](Array<i32>& out) {
    Shared<i32> first(1);
    Shared<i32> second(1);
    if_(UNIT_POS == 0, [&] { first[0] = 7; });
    sync_group();
    out[UNIT_POS] = first[0];
    if_(UNIT_POS == 0, [&] { second[0] = 7; });
    sync_group();
    out[GROUP_DIM + UNIT_POS] = second[0];
  };
  CHECK(results<i32>(each_device(), 192, body, {.units = 96}) == Ints(192, 7));
}
