#include <cmath>

#include <ruda/rublas/vector.hpp>
#include <ruda/tensor/arrange.hpp>
#include <ruda/tensor/linalg.hpp>
#include <ruda/tensor/math.hpp>
#include <ruda/tensor/matmul.hpp>
#include <ruda/tensor/reductions.hpp>

#include "autodiff/step.hpp"
#include "ops/reductions.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

using blas::Diagonal;
using blas::Side;
using blas::Triangle;

void require_vectors(std::string_view op, const Tensor& x, const Tensor& y) {
  require_together(op, x, y);
  if (x.rank() != 1 || y.rank() != 1) refuse(op, format("{} and {} must be vectors", describe(x), describe(y)));
}

/// `x^power` for an `x` that is not negative, with a gradient of zero at zero.
Tensor raised(const Tensor& x, f64 power) {
  const Tensor is_zero = x == 0;
  const Tensor base = where(is_zero, 1, x);
  return where(is_zero, std::pow(0.0, power), power == 0.5 ? sqrt(base) : pow(base, power));
}

Tensor triangle_of(Tensor x, Triangle triangle, Diagonal diagonal = Diagonal::stored) {
  const i64 gap = diagonal == Diagonal::unit ? 1 : 0;
  return triangle == Triangle::lower ? tril(std::move(x), -gap) : triu(std::move(x), gap);
}

struct System {
  Triangle triangle;
  Side side;
  Diagonal diagonal;

  /// Overwrites each matrix of `b`. Both have the same batches.
  void solve(const ComputeClient& client, const DeviceTensor& a, const DeviceTensor& b) const {
    if (b.rank() == 2) return blas::trsm(client, side, triangle, diagonal, 1, a, b);
    for (usize i = 0; i < b.shape()[0]; ++i) solve(client, a.select(0, i), b.select(0, i));
  }

  std::vector<Tensor> operator()(const Backward& backward) const {
    const Triangle other = triangle == Triangle::lower ? Triangle::upper : Triangle::lower;
    const Tensor of_b = solve_triangular(backward.saved[0].transpose(), backward.gradient(), other, side, diagonal);
    if (!backward.needs[0]) return {{}, of_b};
    const Tensor turned = backward.saved[1].transpose();
    return {triangle_of(-(side == Side::left ? matmul(of_b, turned) : matmul(turned, of_b)), triangle, diagonal), of_b};
  }
};

/// The last two axes of `x`, after other batches.
Shape matrices_in(Shape batch, const Tensor& x) {
  batch.push_back(x.shape()[-2]);
  batch.push_back(x.shape()[-1]);
  return batch;
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor blas::dot(const Tensor& x, const Tensor& y) {
  require_vectors("dot", x, y);
  if (x.shape() != y.shape() || x.dtype() != y.dtype())
    refuse("dot", format("{} and {} must have one length and type", describe(x), describe(y)));
  if (is_complex(x.dtype())) return ruda::sum(x * y);
  const Tensor total(x.client(), dot(x.client(), x.device_tensor(), y.device_tensor()));
  const std::vector saved{x.requires_grad() ? y : Tensor(), y.requires_grad() ? x : Tensor()};
  return with_gradient("dot", total.to(x.dtype()), {x, y}, saved, [](const Backward& backward) {
    std::vector<Tensor> gradients;
    for (const Tensor& other : backward.saved)
      gradients.push_back(other.is_defined() ? other * backward.gradient() : Tensor());
    return gradients;
  });
}

Tensor blas::nrm2(const Tensor& x) {
  const Tensor length(x.client(), nrm2(x.client(), x.device_tensor()));
  return with_gradient("nrm2", length.to(x.dtype()), {x}, {x, length}, [](const Backward& backward) {
    const Tensor& divisor = backward.saved[1];
    return std::vector{where(divisor == 0, 0, backward.saved[0].to(divisor.dtype()) / divisor * backward.gradient())};
  });
}

Tensor blas::cross(const Tensor& a, const Tensor& b) {
  require_together("cross", a, b);
  const Tensor result(a.client(), cross(a.client(), a.device_tensor(), b.device_tensor()));
  const std::vector saved{a.requires_grad() ? b : Tensor(), b.requires_grad() ? a : Tensor()};
  return with_gradient("cross", result, {a, b}, saved, [](const Backward& backward) {
    return std::vector{backward.needs[0] ? cross(backward.saved[0], backward.gradient()) : Tensor(),
                       backward.needs[1] ? cross(backward.gradient(), backward.saved[1]) : Tensor()};
  });
}

Tensor blas::syrk(const Tensor& a, Triangle triangle) {
  if (a.rank() != 2) refuse("syrk", format("{} is not a matrix", describe(a)));
  const Tensor result = Tensor::zeros(a.client(), {a.shape()[0], a.shape()[0]}, a.dtype());
  syrk(a.client(), triangle, 1, a.device_tensor(), 0, result.device_tensor());
  return with_gradient("syrk", result, {a}, {a}, [triangle](const Backward& backward) {
    const Tensor half = triangle_of(backward.gradient(), triangle);
    return std::vector{ruda::matmul(half + half.transpose(), backward.saved[0])};
  });
}

Tensor outer_product(Tensor x, Tensor y) {
  require_vectors("outer_product", x, y);
  x = x.unsqueeze(1);
  return std::move(x) * std::move(y);
}

Tensor vector_norm(Tensor x, f64 order, const prim::Axes& axes, bool keep_axes) {
  constexpr std::string_view op = "vector_norm";
  require_arithmetic(op, x);
  axis_set(op, x, axes);
  if (!has_gradient(x.dtype())) refuse(op, format("{} is neither of floats nor complex", describe(x)));
  if (std::isnan(order)) refuse(op, "the order is NaN");
  const DType dtype = real_dtype(x.dtype());
  x = x.to(widened(x.dtype()));
  if (order != 2 || is_complex(x.dtype())) x = abs(std::move(x));
  if (order == 0) return sum(x != 0, axes, keep_axes).to(dtype);
  if (order == 1) return sum(std::move(x), axes, keep_axes).to(dtype);
  if (std::isinf(order)) return (order > 0 ? max(x, axes, keep_axes) : min(x, axes, keep_axes)).to(dtype);
  return raised(sum(order == 2 ? x * x : raised(x, order), axes, keep_axes), 1 / order).to(dtype);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, Triangle triangle, Side side, Diagonal diagonal) {
  constexpr const char* op = "solve_triangular";
  const auto refuse_system = [&](std::string_view why) {
    refuse(op, format("cannot solve {} for {}: {}", describe(a), describe(b), why));
  };
  require_together(op, a, b);
  require_arithmetic(op, a);
  if (a.rank() < 2 || b.rank() < 2) refuse_system("each has at least two axes");
  if (a.dtype() != b.dtype() || !is_float(a.dtype())) refuse_system("they must hold floats of one type");
  if (a.shape()[-1] != a.shape()[-2]) refuse_system("the first is not square");
  if (a.shape()[-1] != b.shape()[side == Side::left ? -2 : -1]) refuse_system("the inner sizes differ");
  const auto batch_of = [](const Tensor& x) { return Shape(std::span(x.shape().begin(), x.rank() - 2)); };
  const std::optional<Shape> batch = broadcast(batch_of(a), batch_of(b));
  if (!batch) refuse_system("their batches do not broadcast");

  const System system{triangle, side, diagonal};
  const Tensor x = b.detach().expand(matrices_in(batch.value(), b)).clone();
  system.solve(a.client(), a.expand(matrices_in(batch.value(), a)).device_tensor(), x.device_tensor());
  return with_gradient(op, x, {a, b}, {a, a.requires_grad() ? x : Tensor()}, system);
}

}  // namespace ruda
