#include <ruda/dsl/dsl.hpp>

#include "product/align.hpp"

namespace ruda::blas {
namespace {

/// Each unit makes 16 bytes. Its loads are narrow, because the source has any alignment, but they share cache lines.
void copy_rows(const AnyView& from, const AnyView& to) {
  const auto run = static_cast<u32>(16 / size_of(to.dtype()));
  const Val<usize> runs = to.shape(2) / run;
  const Val<usize> line = ABSOLUTE_POS / runs;
  const Val<usize> column = ABSOLUTE_POS % runs * run;
  const Val<usize> batch = line / to.shape(1);
  const Val<usize> row = line % to.shape(1);
  if_(batch < to.shape(0), [&] {
    std::vector<AnyVal> values;
    for (u32 i = 0; i < run; ++i) values.push_back(from.load({batch, row, min(column + i, from.shape(2) - 1)}));
    for (u32 i = 0; i < run; ++i) to.store({batch, row, column + i}, values[i]);
  });
}

/// Each unit reads down a column, beside its neighbours, and writes 32 bytes of a row.
void copy_columns(const AnyView& from, const AnyView& to) {
  const auto run = static_cast<u32>(32 / size_of(to.dtype()));
  const Val<usize> runs = (to.shape(2) + (run - 1)) / run;
  const Val<usize> line = ABSOLUTE_POS / to.shape(1);
  const Val<usize> row = ABSOLUTE_POS % to.shape(1);
  const Val<usize> batch = line / runs;
  const Val<usize> column = line % runs * run;
  if_(batch < to.shape(0), [&] {
    std::vector<AnyVal> values;
    for (u32 i = 0; i < run; ++i) values.push_back(from.load({batch, row, min(column + i, from.shape(2) - 1)}));
    for (u32 first = 0; first < run; first += run / 2) {
      if_(column + first < to.shape(2), [&] {
        for (u32 i = first; i < first + run / 2; ++i) to.store({batch, row, column + i}, values[i]);
      });
    }
  });
}

}  // namespace

void copy_padded(const ComputeClient& client, const DeviceTensor& from, const DeviceTensor& to) {
  static library::Kernels<std::tuple<DType, DType, bool>> kernels;
  const bool by_rows = is_k_contiguous(from);
  const Program& program = kernels.get({from.dtype(), to.dtype(), by_rows}, [&] {
    return trace_program("blas.align", {}, [&](Parameters& parameters) {
      const AnyView source = parameters.input(from.dtype(), "from");
      const AnyView target = parameters.output(to.dtype(), "to");
      follow_previous_launch();
      (by_rows ? copy_rows : copy_columns)(source, target);
    });
  });
  const usize runs = divide_up(to.shape()[2] * size_of(to.dtype()), by_rows ? 16 : 32);
  library::launch(client, program, Grid::cover(to.shape()[0] * to.shape()[1] * runs),
                  std::array<Argument, 2>{from, to});
}

}  // namespace ruda::blas
