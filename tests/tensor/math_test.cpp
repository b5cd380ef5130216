// The values and gradients of elementwise ops, reductions and products.
#include <complex>

#include <ruda/dsl/function.hpp>
#include <ruda/ruda.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;
constexpr f64 infinity = std::numeric_limits<f64>::infinity();
constexpr f64 nan = std::numeric_limits<f64>::quiet_NaN();

TEST_CASE("each math function is the host's, and has the gradient of finite differences", "[tensor][math]") {
  const ComputeClient client = ComputeClient::open("cpu");
  const Tensor x = uniform_tensor(client, {5}, 1, DType::f64, 0.1, 0.9);
  const auto check = [&](const char* name, Tensor (*op)(Tensor), f64 (*on_host)(f64), f64 shift = 0) {
    INFO(name);
    Values wanted = values_of(x);
    for (f64& value : wanted) value = on_host(value + shift);
    check_near(values_of(op(x + shift)), wanted, 1e-14);
    check_gradients([&](Inputs in) { return op(in[0] + shift); }, {x});
  };
#define CHECK_UNARY(name, shift) check(#name, name, std::name, shift)
  CHECK_UNARY(sqrt, 0), CHECK_UNARY(cbrt, 0), CHECK_UNARY(exp, 0), CHECK_UNARY(exp2, 0), CHECK_UNARY(expm1, 0);
  CHECK_UNARY(log, 0), CHECK_UNARY(log2, 0), CHECK_UNARY(log10, 0), CHECK_UNARY(log1p, 0), CHECK_UNARY(sin, 0);
  CHECK_UNARY(cos, 0), CHECK_UNARY(tan, 0), CHECK_UNARY(asin, 0), CHECK_UNARY(acos, 0), CHECK_UNARY(atan, 0);
  CHECK_UNARY(sinh, 0), CHECK_UNARY(cosh, 0), CHECK_UNARY(tanh, 0), CHECK_UNARY(asinh, 0), CHECK_UNARY(acosh, 1);
  CHECK_UNARY(atanh, 0), CHECK_UNARY(erf, 0), CHECK_UNARY(erfc, 0), CHECK_UNARY(floor, -0.5), CHECK_UNARY(ceil, -0.5);
  CHECK_UNARY(trunc, -1.5);
#undef CHECK_UNARY
  check("rsqrt", rsqrt, [](f64 v) { return 1 / std::sqrt(v); });
  check("sigmoid", sigmoid, [](f64 v) { return 1 / (1 + std::exp(-v)); });
  check("abs", abs, std::fabs, -0.5);
  check("round", round, std::rint);
  check("sign", sign, [](f64 v) { return std::copysign(1, v); }, -0.5);
}

TEST_CASE("binary ops broadcast, and their gradients sum over that", "[tensor][math]") {
  const ComputeClient client = each_device();
  const std::vector inputs{uniform_tensor(client, {3, 1, 4}, 1, DType::f64, 0.5, 2),
                           uniform_tensor(client, {2, 1}, 2, DType::f64, 0.5, 2)};
  const auto formula = [](const auto& a, const auto& b) {
    using std::atan2, std::hypot, std::pow;
    return (a - b) * a / -b + pow(a, b) + pow(a, 2) - pow(b, 3) + pow(2, a) + atan2(a, b) + hypot(a, b) + 1 / a;
  };
  Values wanted;
  const std::vector values = to_vectors<f64>(inputs);
  for (usize i = 0; i < 24; ++i) wanted.push_back(formula(values[0][i / 8 * 4 + i % 4], values[1][i / 4 % 2]));
  check_near(values_of(formula(inputs[0], inputs[1])), wanted, 1e-13);
  check_gradients([&](Inputs in) { return formula(in[0], in[1]); }, inputs);
  check_gradients([](Inputs in) {
    return where(in[0] > 1, minimum(in[0], in[1]), maximum(in[0], in[1]) * 2) + clamp(in[0], in[1] - 0.3, in[1]) +
           in[0] * 3 % in[1];
  }, inputs);
}

TEST_CASE("the corners of arithmetic are PyTorch's", "[tensor][math]") {
  const ComputeClient client = each_device();
  const auto of = [&]<class T>(std::initializer_list<T> values) { return Tensor::from(client, std::vector(values)); };
  const Tensor a = of({7, -7, 7, -7});
  const Tensor b = of({2, 2, -2, -2});
  for (const DType dtype : {DType::i32, DType::f32}) {
    CHECK(values_of(a.to(dtype) % b) == Values{1, 1, -1, -1});
    CHECK(values_of(floor_divide(a.to(dtype), b)) == Values{3, -4, -4, 3});
  }
  CHECK(values_of(pow(of({3, -1, 2, 0}), of({5, -3, -1, 0}))) == Values{243, -1, 0, 1});
  CHECK(values_of(((a & 6) | 8) ^ ~b) == Values{-13, -11, 15, 9});
  const Tensor flags = of({true, false});
  CHECK(values_of((flags + flags) * 3 + ~flags + !a.slice(0, 0, 2)) == Values{3, 1});
  CHECK(values_of((of({u8{200}}) < 300) & (of({u8{255}}) != -1) & (of({0.1}).to(DType::bf16) == 0.1) & (a[0] >= 7) &
                  (a[0] <= 7)) == Values{1});
  const Tensor odd = of({nan, 1.0, infinity, 2.5});
  check_near(values_of(maximum(2, odd) + minimum(odd, 0) + clamp(odd, 0, 1)), {nan, 3, infinity, 3.5}, 0);
  CHECK(values_of(is_nan(odd) + 2 * is_inf(odd) + 4 * is_finite(odd)) == Values{1, 4, 2, 4});

  const Tensor x = of({0.0, 1.0, 2.0}).set_requires_grad();
  sum(maximum(x, 1) + 10 * abs(x) + 100 * clamp(x, 0, 1) + 1000 * max(x * (x < 2) + (x == 0))).backward();
  CHECK(values_of(x.grad()) == Values{1600, 1610.5, 11});
}

TEST_CASE("complex numbers have arithmetic, and conjugate gradients", "[tensor][math]") {
  using Complex = std::complex<f64>;
  const ComputeClient client = each_device();
  const std::vector inputs{uniform_tensor(client, {2, 2}, 1, DType::complex128),
                           uniform_tensor(client, {2}, 2, DType::complex128), uniform_tensor(client, {2}, 3)};
  const auto formula = [](const auto& z, const auto& w, const auto& r) {
    return exp(z) * conj(w) / (z - r) - abs(w) * Complex(0, 2) + arg(z);
  };
  const std::vector values =
      to_vectors<Complex>({inputs[0], inputs[1], inputs[2], formula(inputs[0], inputs[1], inputs[2])});
  for (usize i = 0; i < 4; ++i)
    CHECK(std::abs(values[3][i] - formula(values[0][i], values[1][i % 2], values[2][i % 2])) < 1e-13);
  check_gradients([&](Inputs in) { return formula(in[0], in[1], in[2]); }, inputs);
  check_gradients([](Inputs in) {
    return complex_from(imag_part(matmul(in[0], in[1])), in[2]) * product(in[0], 0) + variance(in[1]) + mean(-in[0]);
  }, inputs);
}

TEST_CASE("a user's function fuses, and its gradient is derived", "[tensor][math]") {
  const ComputeClient client = each_device();
  const TracedFunction huber{"huber", [](const Val<f64>& x, const Val<f64>& limit) -> Val<f64> {
    return select(abs(x) < limit, x * x / 2, limit * (abs(x) - limit / 2));
  }};
  const Tensor x = Tensor::from(client, Values{-3, 0.5});
  CHECK(fused_in([&] { CHECK(values_of(elementwise(huber, {x, 1}) * 2) == Values{5, 0.25}); }) ==
        std::vector<std::string>{"map(huber, multiply): 1 in, 1 out"});
  check_gradients([&](Inputs in) { return elementwise(huber, {in[0], in[1]}); },
                  {x, Tensor::full(client, {}, 1.0, DType::f64)});
  CHECK_FAILS(elementwise(huber, {x}), ArgumentError, "huber: ", "2 operands", "given 1");
}

TEST_CASE("reductions take any axes, and have gradients", "[tensor][math]") {
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Values{1, 5, 3, 4, 0, 6}, {2, 3});
  CHECK(values_of(sum(x, 0)) == Values{5, 5, 9});
  CHECK(product(x, -1, true).shape() == Shape{2, 1});
  CHECK(values_of(product(x, -1)) == Values{15, 0});
  check_near(values_of(mean(x.to(DType::i32), {0, 1})), {19.0 / 6}, 1e-6);
  check_near(values_of(variance(x, 1) + standard_deviation(x, 0, false, 0)[0]), {5.5, 28.0 / 3 + 1.5}, 1e-14);
  CHECK(values_of(min(x, 1) * 10 + max(x, 1)) == Values{15, 6});
  CHECK(values_of(argmin(x.transpose()) * 10 + argmax(x, 1)) == Values{31, 32});
  CHECK(values_of(all(x, 1) + 2 * any(x > 5, 1)) == Values{1, 2});
  check_near(values_of(logsumexp(Tensor::from(client, Values{1000, 1000, -infinity, -infinity}, {2, 2}), 1)),
             {1000 + std::log(2), -infinity}, 1e-15);
  CHECK(values_of(sum(x.slice(1, 0, 0) * 2, 1) + 1) == Values{1, 1});
  CHECK(sum(Tensor::ones(client, {5000}, DType::bf16)).item<f32>() == 4992);
  CHECK_FAILS(max(x.slice(1, 0, 0), 1), ArgumentError, "max: f64[2, 0] has no elements");
  CHECK_FAILS(sum(x, {1, -1}), ArgumentError, "axis 1", "twice");

  check_gradients([](Inputs in) { return product(in[0], 1); }, {x});
  check_gradients([](Inputs in) {
    return sum(in[0], {0, 2}) * mean(in[0]) + variance(in[0], {0, 2}) +
           standard_deviation(in[0], -1, true)[0].squeeze(1) + min(in[0], 2)[1] * max(in[0], 0).select(1, 0) +
           logsumexp(in[0], {2, 0});
  }, {uniform_tensor(client, {2, 3, 4}, 1)});
}

TEST_CASE("products follow NumPy's rules, and have gradients", "[tensor][math]") {
  const ComputeClient client = each_device();
  for (const DType dtype : {DType::f32, DType::bf16, DType::i32, DType::i64}) {
    const Tensor a = counting_tensor(client, {2, 3}, dtype);
    CHECK(values_of(matmul(a, a.transpose())) == Values{5, 14, 14, 50});
    CHECK(matmul(a[0], a[1]).dtype() == dtype);
    CHECK(values_of(linear(a[1], a, a.select(1, 1))) == Values{15, 54});
  }
  const std::vector<std::array<Shape, 3>> shapes{{Shape{3}, {3}, {}},
                                                 {Shape{2, 4, 3}, {3}, {2, 4}},
                                                 {Shape{3}, {2, 3, 5}, {2, 5}},
                                                 {Shape{2, 4, 3}, {3, 5}, {2, 4, 5}},
                                                 {Shape{2, 1, 4, 3}, {3, 3, 5}, {2, 3, 4, 5}}};
  for (const auto& [left, right, result] : shapes) {
    const std::vector inputs{uniform_tensor(client, left, 1), uniform_tensor(client, right, 2)};
    CHECK(matmul(inputs[0], inputs[1]).shape() == result);
    check_gradients([](Inputs in) { return matmul(in[0], in[1]); }, inputs);
  }
  const std::vector layer{uniform_tensor(client, {2, 4, 3}, 1), uniform_tensor(client, {5, 3}, 2),
                          uniform_tensor(client, {5}, 3)};
  check_gradients([](Inputs in) { return tanh(linear(in[0], in[1], in[2])); }, layer);
  CHECK(values_of(matmul(Tensor::ones(client, {2, 0}), Tensor::ones(client, {0, 1})) + 1) == Values{1, 1});
  CHECK_FAILS(matmul(layer[0], layer[1]), ArgumentError, "matmul: cannot multiply f64[2, 4, 3] by f64[5, 3]",
              "3 and 5");
  CHECK_FAILS(linear(layer[0].to(DType::f32), layer[1]), ArgumentError, "linear: ", "types differ");
  CHECK_FAILS(linear(layer[0], layer[1], layer[1][0]), ArgumentError, "the bias f64[3]");
}

}  // namespace
}  // namespace ruda::test
