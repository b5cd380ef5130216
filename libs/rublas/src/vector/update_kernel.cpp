#include <ruda/dsl/dsl.hpp>

#include "vector/share.hpp"

namespace ruda::blas {
namespace {

template <class T>
void trace_axpy(Parameters& parameters, DType dtype, u32 lanes) {
  const Val<T> alpha = parameters.value<T>("alpha");
  const AnyView x = parameters.input(dtype, "x");
  const AnyView y = parameters.output(dtype, "y");
  Share::trace(GROUP_POS, y.shape(0), lanes, [&](const Share& share) {
    const std::vector<AnyVal> terms = share.load(x);
    std::vector<AnyVal> values = share.load(y);
    for (usize i = 0; i < values.size(); ++i) values[i] = alpha * terms[i].to<T>() + values[i].to<T>();
    share.store(y, values);
  });
}

template <class T>
void trace_scal(Parameters& parameters, DType dtype, u32 lanes) {
  const Val<T> alpha = parameters.value<T>("alpha");
  const AnyView x = parameters.output(dtype, "x");
  Share::trace(GROUP_POS, x.shape(0), lanes, [&](const Share& share) {
    std::vector<AnyVal> values = share.load(x);
    for (AnyVal& value : values) value = alpha * value.to<T>();
    share.store(x, values);
  });
}

template <class T>
void trace_ger(Parameters& parameters, DType dtype, u32 lanes) {
  const Val<T> alpha = parameters.value<T>("alpha");
  const AnyView x = parameters.input(dtype, "x");
  const AnyView y = parameters.input(dtype, "y");
  const AnyView a = parameters.output(dtype, "a");
  const auto updated = [&](const Val<usize>& i, const Val<usize>& j) -> AnyVal {
    const Val<T> scaled = alpha * x.load({i}).to<T>();
    return scaled * y.load({j}).to<T>() + a.load({i, j}).to<T>();
  };

  const u32 rows = runs_per_unit(lanes);
  const Val<usize> across = (a.shape(1) + (lanes - 1)) / lanes;
  const Val<usize> row = ABSOLUTE_POS / across * rows;
  const Val<usize> column = ABSOLUTE_POS % across * lanes;
  if_((row + rows <= a.shape(0)) & (column + lanes <= a.shape(1)), [&] {
    std::vector<AnyVal> values;
    values.reserve(rows * lanes);
    for (u32 i = 0; i < rows * lanes; ++i) values.push_back(updated(row + i / lanes, column + i % lanes));
    for (u32 i = 0; i < rows * lanes; ++i) a.store({row + i / lanes, column + i % lanes}, values[i]);
  }).else_([&] {
    for_(row, min(row + rows, a.shape(0)), [&](const Val<usize>& i) {
      for_(column, min(column + lanes, a.shape(1)), [&](const Val<usize>& j) { a.store({i, j}, updated(i, j)); });
    });
  });
}

template <class T>
void trace_cross(Parameters& parameters, DType dtype, usize rank) {
  const AnyView a = parameters.input(dtype, "a");
  const AnyView b = parameters.input(dtype, "b");
  const AnyView out = parameters.output(dtype, "out");
  if_(ABSOLUTE_POS >= out.shape(0), [&] { return_(); });

  std::vector<Val<usize>> inner_first;
  Var<usize> rest = ABSOLUTE_POS;
  for (usize axis = rank - 2; axis > 0; --axis) {
    inner_first.push_back(rest % a.shape(axis));
    rest /= a.shape(axis);
  }
  inner_first.emplace_back(rest);
  const auto component = [&](const AnyView& vectors, usize which) {
    std::vector<Val<usize>> indices(inner_first.rbegin(), inner_first.rend());
    indices.emplace_back(which % 3);
    return vectors.load({indices, ruda::detail::Where::current()}).to<T>();
  };
  for (usize i = 0; i < 3; ++i) {
    // Both are rounded, since with an fma a vector crossed with itself would not give zero.
    const Val<T> forward = component(a, i + 1) * component(b, i + 2);
    const Val<T> backward = component(a, i + 2) * component(b, i + 1);
    out.store({ABSOLUTE_POS, i}, forward - backward);
  }
}

/// `trace` takes the parameters and a zero of the type to compute in.
template <class Trace>
const Program& kernel(std::string_view name, DType dtype, usize variation, const Trace& trace) {
  static library::Kernels<std::tuple<std::string_view, DType, usize>> kernels;
  return kernels.get({name, dtype, variation}, [&] {
    return trace_program(std::string(name), {.max_units = vector_units}, [&](Parameters& parameters) {
      in_arithmetic_of(dtype, [&](auto zero) { trace(parameters, zero); });
    });
  });
}

}  // namespace

const Program& axpy_kernel(DType dtype, u32 lanes) {
  return kernel("blas.axpy", dtype, lanes,
                [&]<class T>(Parameters& parameters, T) { trace_axpy<T>(parameters, dtype, lanes); });
}

const Program& scal_kernel(DType dtype, u32 lanes) {
  return kernel("blas.scal", dtype, lanes,
                [&]<class T>(Parameters& parameters, T) { trace_scal<T>(parameters, dtype, lanes); });
}

const Program& ger_kernel(DType dtype, u32 lanes) {
  return kernel("blas.ger", dtype, lanes,
                [&]<class T>(Parameters& parameters, T) { trace_ger<T>(parameters, dtype, lanes); });
}

const Program& cross_kernel(DType dtype, usize rank) {
  return kernel("blas.cross", dtype, rank,
                [&]<class T>(Parameters& parameters, T) { trace_cross<T>(parameters, dtype, rank); });
}

}  // namespace ruda::blas
