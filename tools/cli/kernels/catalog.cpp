// The built-in kernels. Each is short, and shows how one feature of the DSL comes out at every stage.

#include <ruda/dsl/dsl.hpp>

#include "kernels/builtin.hpp"

namespace ruda::cli {
namespace {

using Sizes = std::span<const u32>;

template <class T>
Program add() {
  const auto body = [](const Array<T>& a, const Array<T>& b, Array<T>& out) {
    if_(ABSOLUTE_POS < out.len(), [&] { out[ABSOLUTE_POS] = a[ABSOLUTE_POS] + b[ABSOLUTE_POS]; });
  };
  return Kernel{"add", {.parameters = {"a", "b", "out"}}, body};
}

Program make_add(DType dtype, Sizes) {
  switch (dtype) {
    case DType::f16: return add<f16>();
    case DType::bf16: return add<bf16>();
    case DType::f64: return add<f64>();
    case DType::i32: return add<i32>();
    default: return add<f32>();
  }
}

Program make_saxpy(DType, Sizes) {
  using Four = Vector<f32, 4>;
  const auto body = [](Val<f32> a, const Array<Four>& x, Array<Four>& y) {
    if_(ABSOLUTE_POS < y.len(), [&] { y[ABSOLUTE_POS] += a * x[ABSOLUTE_POS]; });
  };
  return Kernel{"saxpy", {.parameters = {"a", "x", "y"}}, body};
}

Program make_row_sums(DType, Sizes) {
  const auto body = [](const Array<f32>& x, Val<usize> columns, Array<f32>& sums) {
    Var<f32> own = 0.0f;
    for_(UNIT_POS, columns, GROUP_DIM, [&](Val<usize> c) { own += x[GROUP_POS * columns + c]; });
    Shared<f32> partial(plane_size, "partial");
    const Val<f32> plane_total = plane_sum(own);
    if_(UNIT_POS_PLANE == 0, [&] { partial[PLANE_POS] = plane_total; });
    sync_group();
    if_(UNIT_POS == 0, [&] {
      Var<f32> total = 0.0f;
      for_(0, PLANE_COUNT, [&](Val<u32> plane) { total += partial[plane]; });
      sums[GROUP_POS] = total;
    });
  };
  return Kernel{"row_sums", {.parameters = {"x", "columns", "sums"}}, body};
}

Program make_histogram(DType, Sizes) {
  const auto body = [](const Array<u8>& bytes, Array<Atomic<u32>>& counts) {
    if_(ABSOLUTE_POS < bytes.len(), [&] { counts.at(bytes[ABSOLUTE_POS]).fetch_add(1); });
  };
  return Kernel{"histogram", {.parameters = {"bytes", "counts"}}, body};
}

Program make_laplacian(DType, Sizes) {
  const auto body = [](const View<f32>& in, View<f32>& out) {
    if_(ABSOLUTE_POS_Y < out.shape(0) && ABSOLUTE_POS_X < out.shape(1), [&] {
      const Window<f32> near = in.with_border(Border::clamp).centered(ABSOLUTE_POS_Y, ABSOLUTE_POS_X);
      out(ABSOLUTE_POS_Y, ABSOLUTE_POS_X) = near(-1, 0) + near(1, 0) + near(0, -1) + near(0, 1) - 4 * near(0, 0);
    });
  };
  return Kernel{"laplacian", {.parameters = {"in", "out"}}, body};
}

Program make_transpose(DType, Sizes shape) {
  constexpr u32 side = 32;
  constexpr u32 pitch = side + 1;  // so that a column of the tile lies in different banks
  const usize rows = shape[0];
  const usize columns = shape[1];
  const auto body = [&](const Array<f32>& in, Array<f32>& out) {
    Shared<f32> tile(side * pitch, "tile");
    const Val<usize> top = GROUP_POS_Y * side;
    const Val<usize> left = GROUP_POS_X * side;
    for_(UNIT_POS_Y, side, GROUP_DIM_Y, [&](Val<u32> y) {
      if_(top + y < rows && left + UNIT_POS_X < columns,
          [&] { tile[y * pitch + UNIT_POS_X] = in[(top + y) * columns + left + UNIT_POS_X]; });
    });
    sync_group();
    for_(UNIT_POS_Y, side, GROUP_DIM_Y, [&](Val<u32> y) {
      if_(left + y < columns && top + UNIT_POS_X < rows,
          [&] { out[(left + y) * rows + top + UNIT_POS_X] = tile[UNIT_POS_X * pitch + y]; });
    });
  };
  return Kernel{"transpose", {.parameters = {"in", "out"}}, body};
}

}  // namespace

std::vector<Builtin> example_kernels() {
  constexpr DType single = DType::f32;
  return {
      {"add", "Adds two arrays", {single, DType::f16, DType::bf16, DType::f64, DType::i32}, {}, make_add},
      {"saxpy", "y += a * x, with 16-byte accesses", {single}, {}, make_saxpy},
      {"row_sums", "Sums each row, with shuffles and shared memory", {single}, {}, make_row_sums},
      {"histogram", "Counts byte values, with atomics", {DType::u8}, {}, make_histogram},
      {"laplacian", "A stencil on a strided view with a clamped border", {single}, {}, make_laplacian},
      {"transpose", "Transposes through a shared tile", {single}, {{"rows", 4096}, {"columns", 4096}}, make_transpose},
  };
}

}  // namespace ruda::cli
