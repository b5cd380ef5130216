#include <ruda/dsl/dsl.hpp>
#include <ruda/dsl/dynamic.hpp>

#include "triangular/kernels.hpp"

namespace ruda::blas {
namespace {

constexpr u32 side = substituted_side;

/// Copies the lower triangle by columns, within an identity matrix, so that every size has the same code.
template <class T>
void stage(const AnyView& a, const Val<bool>& is_unit, Shared<T>& columns) {
  const Val<u32> row = UNIT_POS % side;
  std::vector<Var<T>> entries(side * side / diagonal_units);
  for (u32 i = 0; i < entries.size(); ++i) {
    const Val<u32> column = UNIT_POS / side + i * (diagonal_units / side);
    entries[i] = cast<T>(row == column);
    if_((row < a.shape(0)) & (column + cast<u32>(is_unit) <= row), [&] { entries[i] = a.load({row, column}).to<T>(); });
  }
  for (u32 i = 0; i < entries.size(); ++i) columns[UNIT_POS + i * diagonal_units] = entries[i];
  sync_group();
}

template <class T>
void trace_substitute(Parameters& parameters, DType dtype) {
  const Val<T> alpha = parameters.value<T>("alpha");
  const Val<bool> is_unit = parameters.value<bool>("is_unit");
  const AnyView a = parameters.input(dtype, "a");
  const AnyView b = parameters.output(dtype, "b");
  Shared<T> columns(side * side, "columns");
  stage(a, is_unit, columns);
  if_(ABSOLUTE_POS >= b.shape(1), [&] { return_(); });

  // Rows past the end repeat the last. Nothing depends on them, and they are not stored.
  std::vector<Var<T>> x;
  x.reserve(side);
  for (u32 i = 0; i < side; ++i) x.emplace_back(alpha * b.load({min(b.shape(0) - 1, i), ABSOLUTE_POS}).to<T>());
  for (u32 j = 0; j < side; ++j) {
    x[j] /= columns[j * side + j];
    for (u32 i = j + 1; i < side; ++i) x[i] -= columns[j * side + i] * x[j];
  }
  for (u32 i = 0; i < side; ++i) if_(i < b.shape(0), [&] { b.store({i, ABSOLUTE_POS}, x[i]); });
}

template <class T>
void trace_merge(Parameters& parameters, DType dtype) {
  const Val<T> alpha = parameters.value<T>("alpha");
  const Val<T> beta = parameters.value<T>("beta");
  const Val<bool> is_lower = parameters.value<bool>("is_lower");
  const AnyView sums = parameters.input(sum_of(dtype), "sums");
  const AnyView c = parameters.output(dtype, "c");
  const Val<usize> row = ABSOLUTE_POS_Y;
  const Val<usize> column = ABSOLUTE_POS_X;
  if_((column < c.shape(1)) & select(is_lower, column <= row, column >= row), [&] {
    Var<T> value = alpha * sums.load({row, column}).to<T>();
    if_(beta != 0, [&] { value += beta * c.load({row, column}).to<T>(); });
    c.store({row, column}, value);
  });
}

}  // namespace

const Program& substitute_kernel(DType dtype) {
  static library::Kernels<DType> kernels;
  return kernels.get(dtype, [&] {
    return trace_program("blas.trsm_diagonal", {.max_units = diagonal_units}, [&](Parameters& parameters) {
      dtype == DType::f64 ? trace_substitute<f64>(parameters, dtype) : trace_substitute<f32>(parameters, dtype);
    });
  });
}

const Program& merge_triangle_kernel(DType dtype) {
  static library::Kernels<DType> kernels;
  return kernels.get(dtype, [&] {
    return trace_program("blas.syrk_diagonal", {.max_units = diagonal_units}, [&](Parameters& parameters) {
      in_arithmetic_of(dtype, [&]<class T>(T) { trace_merge<T>(parameters, dtype); });
    });
  });
}

}  // namespace ruda::blas
