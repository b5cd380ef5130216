// Vector and triangular ops, `einsum` and Fourier transforms.
#include <map>
#include <numbers>

#include <ruda/ir/error.hpp>

#include "support/tensors.hpp"

namespace ruda::test {
namespace {

using Inputs = const std::vector<Tensor>&;

TEST_CASE("vectors have products and norms", "[tensor][linalg]") {
  constexpr f64 infinity = std::numeric_limits<f64>::infinity();
  const ComputeClient client = each_device();
  const Tensor x = Tensor::from(client, Values{3, 0, -4});
  const Tensor y = Tensor::from(client, Values{1, 2, 3});
  CHECK(blas::dot(x, y).item<f64>() == -9);
  CHECK(blas::nrm2(x * 1e200).item<f64>() == Approx(5e200));
  CHECK(values_of(blas::cross(x, y)) == Values{8, -13, 6});
  CHECK(values_of(outer_product(x.slice(0, 0, 2), y)) == Values{3, 6, 9, 0, 0, 0});
  CHECK(values_of(blas::syrk(stack({x, y}), blas::Triangle::upper)) == Values{25, -9, 0, 14});
  for (const auto& [order, wanted] : {std::pair(2.0, 5.0), {1, 7}, {0, 2}, {infinity, 4}, {-1, 0}, {3, std::cbrt(91)}})
    CHECK(vector_norm(x, order).item<f64>() == Approx(wanted));
  CHECK(vector_norm(Tensor::full(client, {4}, 300, DType::f16)).item<f64>() == 600);

  const Tensor matrix = uniform_tensor(client, {2, 3}, 1);
  check_gradients([](Inputs in) { return blas::dot(in[0], in[1]) * blas::nrm2(in[0]); }, {x, y});
  check_gradients([](Inputs in) { return blas::cross(in[0], in[1]); }, {matrix, y});
  check_gradients([](Inputs in) { return blas::syrk(in[0], blas::Triangle::lower); }, {matrix});
  check_gradients([](Inputs in) { return vector_norm(in[0], 2, 1) + vector_norm(in[0], 3); }, {matrix});
  const Tensor origin = Tensor::zeros(client, {3}, DType::f64).set_requires_grad();
  (vector_norm(origin) + blas::nrm2(origin)).backward();
  CHECK(values_of(origin.grad()) == Values{0, 0, 0});
  CHECK_FAILS(blas::dot(x, matrix), ArgumentError, "dot", "must be vectors");
  CHECK_FAILS(blas::dot(x, y.to(DType::f32)), ArgumentError, "f64[3] and f32[3]");
  CHECK_FAILS(vector_norm(x > 0), ArgumentError, "vector_norm", "bool[3]");
}

TEST_CASE("triangular systems are solved", "[tensor][linalg]") {
  using blas::Diagonal, blas::Side, blas::Triangle;
  const ComputeClient client = each_device();
  const Tensor one = eye(client, 3, DType::f64);
  const Tensor a = (uniform_tensor(client, {2, 3, 3}, 1) + 3 * one).evaluate();
  const Tensor b = uniform_tensor(client, {3, 4}, 2);
  const auto left = [](Inputs in) { return solve_triangular(in[0], in[1], Triangle::lower); };
  const auto right = [](Inputs in) {
    return solve_triangular(in[0], in[1], Triangle::upper, Side::right, Diagonal::unit);
  };
  check_near(values_of(matmul(tril(a), left({a, b}))), values_of(b.expand({2, 3, 4})), 1e-12);
  check_near(values_of(matmul(right({a[0], b.transpose()}), triu(a[0], 1) + one)), values_of(b.transpose()), 1e-12);
  check_gradients(left, {a, b});
  check_gradients(right, {a[0], uniform_tensor(client, {2, 4, 3}, 3)});
  CHECK_FAILS(left({b, b}), ArgumentError, "solve_triangular", "not square");
  CHECK_FAILS(right({a, b}), ArgumentError, "f64[2, 3, 3] for f64[3, 4]", "inner sizes");
}

/// Loops over every value of every letter.
Values plain_einsum(const std::vector<std::string>& labels, const std::string& output, Inputs operands) {
  std::map<char, usize> extents;
  for (usize i = 0; i < operands.size(); ++i) {
    for (usize axis = 0; axis < labels[i].size(); ++axis)
      extents[labels[i][axis]] = std::max(extents[labels[i][axis]], operands[i].shape()[axis]);
  }
  usize count = 1;
  Shape shape;
  for (const auto& [label, extent] : extents) count *= extent;
  for (const char label : output) shape.push_back(extents[label]);
  const std::vector<Values> elements = to_vectors<f64>(operands);
  Values result(shape.element_count());
  for (usize turn = 0; turn < count; ++turn) {
    std::map<char, usize> index;
    for (usize rest = turn; const auto& [label, extent] : extents)
      index[label] = std::exchange(rest, rest / extent) % extent;
    const auto place = [&](const std::string& axes, const Shape& sizes) {
      usize flat = 0;
      for (usize axis = 0; axis < axes.size(); ++axis) flat = flat * sizes[axis] + index[axes[axis]] % sizes[axis];
      return flat;
    };
    f64 term = 1;
    for (usize i = 0; i < operands.size(); ++i) term *= elements[i][place(labels[i], operands[i].shape())];
    result[place(output, shape)] += term;
  }
  return result;
}

TEST_CASE("einsum agrees with plain loops on random equations", "[tensor][einsum]") {
  const ComputeClient client = each_device();
  std::mt19937 random(7);
  for (unsigned round = 0; round < 24; ++round) {
    std::vector<std::string> labels(1 + random() % 3);
    std::vector<Tensor> operands;
    std::string equation;
    for (std::string& own : labels) {
      const usize broadcast = random() % 8;
      Shape shape;
      for (usize rank = random() % 5; rank-- > 0;) {
        const usize letter = random() % 4;
        own += static_cast<char>('a' + letter);
        shape.push_back(letter == broadcast ? 1 : 2 + letter);
      }
      equation += (operands.empty() ? "" : ",") + own;
      operands.push_back(uniform_tensor(client, shape, random()));
    }
    std::string output = "abcd";
    std::erase_if(output, [&](char label) { return equation.find(label) == std::string::npos || random() % 2 == 0; });
    std::ranges::shuffle(output, random);
    equation += "->" + output;
    INFO(equation);
    check_near(values_of(einsum(equation, operands)), plain_einsum(labels, output, operands), 1e-12);
    if (round % 4 == 0) check_gradients([&](Inputs in) { return einsum(equation, in); }, operands);
  }
}

TEST_CASE("einsum reads ellipses and implicit results, and refuses the rest", "[tensor][einsum]") {
  const ComputeClient client = each_device();
  const Tensor a = uniform_tensor(client, {2, 1, 3, 4}, 1);
  const Tensor b = uniform_tensor(client, {5, 4, 2}, 2);
  const Tensor square = counting_tensor(client, {2, 2}, DType::i32);
  check_near(values_of(einsum("...ij, ...jk", a, b)), values_of(matmul(a, b)), 1e-12);
  check_gradients([](Inputs in) { return einsum("...ij,...jk->k...i", in); }, {a, b});
  CHECK(einsum("z...A", a).shape() == Shape{1, 3, 4, 2});
  CHECK(einsum("i...->i", a).shape() == Shape{2});
  CHECK(einsum("ii", square).item<i32>() == 3);
  CHECK(einsum("ii", square).dtype() == DType::i32);
  CHECK(einsum("ij,jk", square, square.to(DType::f64)).dtype() == DType::f64);
  const Tensor bytes = (square * 40).to(DType::i8);
  CHECK(einsum("ij,ij", {bytes, bytes}, {.output = DType::i32}).item<i32>() == 22400);
  CHECK(values_of(einsum("ij,jk", square > 2, square > 1)) == Values{0, 0, 1, 1});
  CHECK(values_of(einsum("ij,jk", square.slice(1, 0, 0), square.slice(0, 0, 0))) == Values{0, 0, 0, 0});
  einsum("ii->i", square).fill(7);
  CHECK(values_of(square) == Values{7, 1, 2, 7});

  // The outer product of the first two would have 2^40 elements.
  const Tensor tall = Tensor::ones(client, {1 << 20}, DType::f64);
  CHECK(einsum("i,j,i,j", tall, tall, tall, tall).item<f64>() == 0x1p40);

  CHECK_FAILS(einsum("ij,jk", square), ArgumentError, "einsum", "for 2 operands, but is given 1");
  CHECK_FAILS(einsum("ijk", square), ArgumentError, "\"ijk\" does not name the axes of i32[2, 2]");
  CHECK_FAILS(einsum("i1", square), ArgumentError, "'1' is neither");
  CHECK_FAILS(einsum("......", square), ArgumentError, "'.' is neither");
  CHECK_FAILS(einsum("ij->k", square), ArgumentError, "no operand has the result's k");
  CHECK_FAILS(einsum("ij->ii", square), ArgumentError, "i twice");
  CHECK_FAILS(einsum("ij,jkl", square, b), ArgumentError, "j has 5 elements in f64[5, 4, 2], but also 2");
  CHECK_FAILS(einsum("iijk", a), ArgumentError, "i has 1 elements");
  CHECK_FAILS(einsum("abcd,efgh,ij", a, a, square), ArgumentError, "more than 8 axes");
}

TEST_CASE("Fourier transforms take tensors, and have gradients", "[tensor][fourier]") {
  const ComputeClient client = each_device();
  const Tensor x = uniform_tensor(client, {3, 6}, 1);
  const Tensor z = uniform_tensor(client, {3, 6}, 2, DType::complex128);
  const Tensor turns =
      outer_product(counting_tensor(client, {6}, DType::f64), counting_tensor(client, {6}, DType::f64));
  const Tensor roots = exp(complex_from(0, turns * (-std::numbers::pi / 3)));
  CHECK(max(abs(fft::fft(z) - sum(z.unsqueeze(-1) * roots, 1))).item<f64>() < 1e-12);
  CHECK(max(abs(fft::ifft(fft::fft(z)) - z)).item<f64>() < 1e-12);
  check_near(values_of(fft::irfft(fft::rfft(x))), values_of(x), 1e-12);
  CHECK(fft::rfft(Tensor::arange(client, 6)).dtype() == DType::complex64);
  CHECK(values_of(fft::fftshift(counting_tensor(client, {2, 3}))) == Values{5, 3, 4, 2, 0, 1});
  CHECK(values_of(fft::ifftshift(counting_tensor(client, {2, 3}), 1)) == Values{1, 2, 0, 4, 5, 3});

  using fft::Norm;
  for (const fft::Options& options : {fft::Options{},
                                      {.axes = {1, 0}, .lengths = {3, 5}, .norm = Norm::ortho},
                                      {.axes = {0}, .lengths = {6}, .norm = Norm::forward}}) {
    check_gradients([&](Inputs in) { return fft::fft(in[0], options) + fft::ifft(in[1], options); }, {x, z});
    check_gradients([&](Inputs in) { return fft::rfft(in[0], options); }, {x});
    check_gradients([&](Inputs in) { return fft::irfft(in[0], options); }, {z});
  }
  CHECK_FAILS(fft::rfft(z), ArgumentError, "rfft", "complex128[3, 6]");
  CHECK_FAILS(fft::fft(x, {.axes = {2}}), ArgumentError, "fft", "axis 2");
}

}  // namespace
}  // namespace ruda::test
