#include <ruda/tensor/math.hpp>
#include <ruda/tensor/matmul.hpp>
#include <ruda/tensor/reductions.hpp>

#include "autodiff/step.hpp"
#include "ops/types.hpp"

namespace ruda {
namespace tensors {
namespace {

constexpr usize max_side = usize{1} << 30;

bool is_byte_float(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

DType usual_output(DType dtype) {
  return dtype == DType::tf32 ? DType::f32 : (is_byte_float(dtype) ? DType::bf16 : dtype);
}

Shape batch_of(const Shape& shape) { return Shape(std::span(shape.begin(), std::max<usize>(shape.rank(), 2) - 2)); }

/// `b` is as `matmul` takes it, and `given` what the caller passed for it.
void require_factors(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& given,
                     const MatmulOptions& options) {
  const auto refuse_factors = [&](const std::string& why) {
    refuse(op, format("cannot multiply {} by {}: {}", describe(a), describe(given), why));
  };
  require_together(op, a, b);
  if (a.rank() == 0 || b.rank() == 0) refuse_factors("a factor has at least one axis");
  const usize inner = b.shape()[b.rank() == 1 ? -1 : -2];
  if (a.shape()[-1] != inner) refuse_factors(format("the inner sizes {} and {} differ", a.shape()[-1], inner));
  if (!broadcast(batch_of(a.shape()), batch_of(b.shape()))) refuse_factors("their batches do not broadcast");
  if (a.dtype() != b.dtype() && !(is_byte_float(a.dtype()) && is_byte_float(b.dtype())))
    refuse_factors("their types differ; convert one with to");
  if (a.dtype() == DType::boolean || a.dtype() == DType::e2m1 || a.dtype() == DType::ue8m0)
    refuse_factors("that type has no products");
  if (options.output && is_complex(*options.output) != is_complex(a.dtype()))
    refuse_factors(format("their product is not of {}", name_of(*options.output)));
  for (const usize side : {a.shape()[a.rank() == 1 ? -1 : -2], inner, b.shape()[-1]}) {
    if (side >= max_side) refuse_factors("a side must be below 2^30");
  }
}

/// Pending, of matrices, and with no history.
Tensor deferred_product(Tensor a, Tensor b, DType dtype, bool allows_tf32) {
  Shape shape = broadcast(batch_of(a.shape()), batch_of(b.shape())).value();
  shape.push_back(a.shape()[-2]);
  shape.push_back(b.shape()[-1]);
  require_size("matmul", shape, dtype);
  const ComputeClient client = placed_of(a).node->client;
  Work work{.kind = Work::Kind::product, .sources = {}, .allows_tf32 = allows_tf32 && a.dtype() == DType::f32};
  for (Tensor* factor : {&a, &b}) {
    const DType type = factor->evaluate().dtype();
    work.sources.emplace_back(release(*factor), type);
  }
  return defer(client, dtype, shape, std::move(work), Layout::row_major(shape));
}

bool lies_by_columns(const Tensor& matrix) {
  const Layout& layout = layout_of(matrix);
  return layout.strides[layout.rank() - 2] == 1 && layout.strides[layout.rank() - 1] > 1;
}

/// The gradients of both factors, each of which lies in memory as its factor does.
GradientFunction gradients_of(const Tensor& a, const Tensor& b, bool allows_tf32) {
  const std::array by_columns{lies_by_columns(a), lies_by_columns(b)};
  return [=, dtype = a.dtype()](const Backward& backward) {
    const auto product = [&](const Tensor& left, const Tensor& right, bool is_turned) {
      return is_turned ? deferred_product(right.transpose(), left.transpose(), dtype, allows_tf32).transpose()
                       : deferred_product(left, right, dtype, allows_tf32);
    };
    const Tensor g = backward.gradient().to(dtype);
    std::vector<Tensor> gradients(backward.needs.size(), backward.gradient());
    if (backward.needs[0]) gradients[0] = product(g, backward.saved[1].transpose(), by_columns[0]);
    if (backward.needs[1]) gradients[1] = product(backward.saved[0].transpose(), g, by_columns[1]);
    return gradients;
  };
}

/// Of matrices of a type that ruBLAS takes. The gradient of a bias is the result's, which the pass then sums.
Tensor matrix_product(const char* op, Tensor a, Tensor b, const Tensor& bias, const MatmulOptions& options) {
  const DType dtype = options.output.value_or(usual_output(a.dtype()));
  std::vector<Tensor> inputs;
  std::vector<Tensor> saved;
  GradientFunction gradient;
  if (needs_gradient({a, b, bias})) {
    inputs = {a, b, bias};
    saved = {b.requires_grad() ? a : Tensor(), a.requires_grad() ? b : Tensor()};
    gradient = gradients_of(a, b, options.allows_tf32);
  }
  const DType sums = is_integer(a.dtype()) ? DType::i32 : widened(a.dtype());
  const bool is_direct = !bias.is_defined();
  Tensor result = deferred_product(std::move(a), std::move(b), is_direct ? dtype : sums, options.allows_tf32);
  if (bias.is_defined()) result = std::move(result) + bias.detach();
  result = result.to(dtype);
  return gradient ? with_gradient(op, result, inputs, saved, std::move(gradient)) : result;
}

/// Of matrices of any type.
Tensor any_product(const char* op, Tensor a, Tensor b, const Tensor& bias, const MatmulOptions& options) {
  const DType dtype = a.dtype();
  const bool is_known = kind_of(dtype) == Kind::real || dtype == DType::i8 || dtype == DType::u8 || dtype == DType::i32;
  if (is_known) return matrix_product(op, std::move(a), std::move(b), bias, options);
  Tensor result;
  if (is_complex(dtype)) {
    const auto times = [&](const Tensor& x, const Tensor& y) {
      return matrix_product(op, x, y, {}, {{}, options.allows_tf32});
    };
    const std::array x{real_part(a), imag_part(a)};
    const std::array y{real_part(b), imag_part(b)};
    result = complex_from(times(x[0], y[0]) - times(x[1], y[1]), times(x[0], y[1]) + times(x[1], y[0]));
  } else {
    result = sum(a.to(DType::i64).unsqueeze(-1) * b.to(DType::i64).unsqueeze(-3), -2);
  }
  return (bias.is_defined() ? result + bias : result).to(options.output.value_or(dtype));
}

/// `b` is one matrix, so the batches of `a` count as more rows.
Tensor rows_product(const char* op, Tensor a, Tensor b, const Tensor& bias, const MatmulOptions& options) {
  Shape shape(std::span(a.shape().begin(), a.rank() - 1));
  const usize rows = shape.element_count();
  if (a.rank() == 2 || rows >= max_side) return any_product(op, std::move(a), std::move(b), bias, options);
  shape.push_back(b.shape()[1]);
  a = a.reshape({rows, a.shape()[-1]});
  return any_product(op, std::move(a), std::move(b), bias, options).reshape(shape);
}

}  // namespace
}  // namespace tensors

using namespace tensors;

Tensor matmul(Tensor a, Tensor b, const MatmulOptions& options) {
  require_factors("matmul", a, b, b, options);
  if (b.rank() == 1) return rows_product("matmul", std::move(a), b.unsqueeze(1), {}, options).select(-1, 0);
  if (b.rank() == 2) return rows_product("matmul", std::move(a), std::move(b), {}, options);
  if (a.rank() == 1) return any_product("matmul", a.unsqueeze(0), std::move(b), {}, options).select(-2, 0);
  return any_product("matmul", std::move(a), std::move(b), {}, options);
}

Tensor linear(Tensor x, Tensor weight, Tensor bias, const MatmulOptions& options) {
  if (weight.rank() != 2) refuse("linear", format("the weight is {}, not a matrix", describe(weight)));
  require_factors("linear", x, weight.transpose(), weight, options);
  if (bias.is_defined()) {
    require_together("linear", x, bias);
    require_arithmetic("linear", bias);
    if (bias.shape() != Shape{weight.shape()[0]} || kind_of(bias.dtype()) > kind_of(x.dtype()))
      refuse("linear", format("the bias {} does not suit the weight {}", describe(bias), describe(weight)));
  }
  return rows_product("linear", std::move(x), weight.transpose(), bias, options);
}

}  // namespace ruda
