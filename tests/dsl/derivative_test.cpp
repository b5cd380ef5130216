#include <ruda/dsl/derivative.hpp>

#include "support/kernels.hpp"

namespace ruda::test {
namespace {

using Real = Val<f64>;

/// The results of `function(x, 0.75)`, for each `x` in turn.
std::vector<f64> evaluate(const ComputeClient& client, const TracedFunction& function, const std::vector<f64>& points) {
  const usize count = function.results().size();
  const Buffer<f64> out = client.empty<f64>(points.size() * count);
  Kernel{"evaluate", [&](const Array<f64>& in, Array<f64>& results) {
    const std::vector<AnyVal> values = function(std::array<AnyVal, 2>{Real(in[UNIT_POS]), Real(0.75)});
    for (usize i = 0; i < count; ++i) results[UNIT_POS * count + i] = values[i].to<f64>();
  }}.launch(client, {.units = points.size()}, client.upload(points), out);
  return client.read(out);
}

void check_derivatives(const TracedFunction& function) {
  const ComputeClient client = ComputeClient::open("cpu");
  constexpr f64 step = 1e-6;
  const usize count = function.results().size();
  for (const f64 x : {0.31, 0.87}) {
    const std::vector<f64> near = evaluate(client, function, {x, x - step, x + step});
    const std::vector<f64> got = evaluate(client, with_derivatives(function, 0), {x});
    for (usize i = 0; i < count; ++i) {
      INFO("result " << i << " at " << x);
      CHECK(got[i] == near[i]);
      CHECK(got[count + i] == Approx((near[2 * count + i] - near[count + i]) / (2 * step)).margin(1e-7));
    }
  }
}

TEST_CASE("the derivative of each math function is that of finite differences", "[dsl][derivative]") {
  check_derivatives([](const Real& x, const Real& y) {
    return std::tuple<Real, Real, Real, Real, Real, Real, Real, Real, Real, Real, Real, Real>{y - x * x / (x + y),
                                                                                              abs(x - y) * -x,
                                                                                              sqrt(x) + rsqrt(x),
                                                                                              cbrt(x),
                                                                                              exp(x) + exp2(x),
                                                                                              expm1(x),
                                                                                              log(x) + log2(x),
                                                                                              log10(x) * x + y,
                                                                                              log1p(x),
                                                                                              sin(x) + cos(2 * x),
                                                                                              tan(x),
                                                                                              floor(x) * x};
  });
  check_derivatives([](const Real& x, const Real& y) {
    return std::tuple<Real, Real, Real, Real, Real, Real, Real, Real, Real, Real, Real, Real>{
        asin(x) - 2 * acos(x), atan(x) + atan2(x, y * x + 1), sinh(x) + 2 * cosh(x), tanh(x),       asinh(x) + atanh(x),
        acosh(x + 1),          erf(x) - 2 * erfc(x),          hypot(x, 2 * x + y),   pow(x, x + y), copysign(x, x - y),
        fmod(x + 3, x),        min(x, y) + 2 * max(x * x, y)};
  });
}

TEST_CASE("a derivative follows branches, loops and variables", "[dsl][derivative]") {
  check_derivatives([](const Real& x, const Real& y) {
    Var<f64> product = y;
    for_<i32>(0, cast<i32>(x * 10), [&] {
      if_(product < 1, [&] { product *= x + 1; }).else_([&] { product = select(x < y, product - x, x * x); });
    });
    return std::pair<Real, Real>{product, y};
  });
}

TEST_CASE("what has no derivative is refused by name", "[dsl][derivative]") {
  const TracedFunction bits{"bits", [](const Val<f32>& x, const Val<i32>& n) { return bit_cast<i32>(x) + n; }};
  CHECK_FAILS(with_derivatives(bits, 0).hash(), TraceError, "bits cannot be differentiated through bit_cast");
  CHECK_FAILS(with_derivatives(bits, 1).hash(), TraceError, "no float as its parameter 1");
}

}  // namespace
}  // namespace ruda::test
