#include "rows/transpose.hpp"

#include "harness/bench.hpp"
#include "peers/core.hpp"

namespace bench {
namespace {

template <u32 N>
Call transposer(const Bench& bench, const Buffer<f32>& in, const Buffer<f32>& out) {
  const auto setting = [&](const char* name) { return static_cast<u32>(bench[name]); };
  const Tiling tiling{setting("tile_rows"), setting("tile_columns"), setting("tile_units"), setting("band")};
  const usize rows = bench["rows"];
  const usize columns = bench["columns"];
  return [=, &bench, checked = bench["checked"] != 0, kernel = transpose_kernel<N>(tiling)] {
    if (checked) {
      kernel.launch(bench.client, tiling.grid(rows, columns), in, out, rows / N, columns / N);
    } else {
      kernel.launch_unchecked(bench.client, tiling.grid(rows, columns), in, out, rows / N, columns / N);
    }
  };
}

Result transpose(Bench& bench) {
  const usize rows = bench["rows"];
  const usize columns = bench["columns"];
  const Buffer<f32> in = bench.random(rows * columns);
  const Expected expected{bench.client.empty<f32>(in.size()), bench.client.empty<f64>(in.size()), 0};
  bench.client.sync();
  peers::transpose(pointer(in), pointer(expected.reference), rows, columns);

  // Only rows of whole vectors keep every 16-byte access aligned.
  const auto make = rows % 4 == 0 && columns % 4 == 0 ? transposer<4> : transposer<1>;
  return bench.compare(bench.ours(expected, make(bench, in, expected.output)),
                       torch_peer("core.transpose", {rows, columns}), 2 * in.size_bytes());
}

const Settings defaults{{"rows", 16384},
                        {"columns", 16384},
                        {"tile_rows", Tiling{}.rows},
                        {"tile_columns", Tiling{}.columns},
                        {"tile_units", Tiling{}.units},
                        {"band", Tiling{}.band},
                        {"checked", 1}};
const Register row{{"core.transpose", "torch.compile", 0.97, 1.07, defaults, transpose}};

}  // namespace
}  // namespace bench
