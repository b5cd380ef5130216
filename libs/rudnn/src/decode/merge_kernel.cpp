#include <ruda/dsl/dynamic.hpp>
#include <ruda/dsl/library.hpp>

#include "common/launch_order.hpp"
#include "decode/kernels.hpp"
#include "decode/partial.hpp"

namespace ruda::dnn::decode {
namespace {

void trace_merge(Parameters& parameters, DType dtype, u32 held) {
  const View<f32> parts = parameters.input(DType::f32, "parts").as<f32>();
  const AnyView out = parameters.output(dtype, "out");
  const Val<usize> size = out.shape(3);
  const Val<usize> pieces = (size + (plane_size - 1)) / plane_size;
  const Val<usize> row = GROUP_POS / pieces;
  const Val<usize> column = GROUP_POS % pieces * plane_size + UNIT_POS_PLANE;
  const Val<usize> query = row % out.shape(2);
  const Val<usize> head = row / out.shape(2) % out.shape(1);
  const Val<usize> batch = row / out.shape(2) / out.shape(1);
  common::follow_previous_launch();

  std::vector<Partial> own;
  for (u32 i = 0; i < held; ++i) {
    const Val<usize> split = PLANE_POS + i * merge_planes;
    const auto at = [&](const Val<usize>& index) {
      return parts(batch, head, query, min(split, parts.shape(3) - 1), min(index, size));
    };
    const Val<f32> log_total = select(split < parts.shape(3), at(size), unseen);
    // An idle split has written nothing else.
    const Val<bool> is_empty = log_total == unseen;
    own.push_back(Partial::from(log_total, select(is_empty, 0, at(select(is_empty, size, column)))));
  }
  const Partial merged = merge(own);
  constexpr u32 units = merge_planes * plane_size;
  Shared<f32> shared(3 * units, "planes");
  shared[UNIT_POS] = merged.peak;
  shared[UNIT_POS + units] = merged.total;
  shared[UNIT_POS + 2 * units] = merged.sum;
  sync_group();
  if_((PLANE_POS == 0) & (column < size), [&] {
    std::vector<Partial> planes;
    for (u32 first = 0; first < units; first += plane_size) {
      const Val<u32> at = UNIT_POS + first;
      planes.push_back({shared[at], shared[at + units], shared[at + 2 * units]});
    }
    out.store({batch, head, query, column}, merge(planes).result());
  });
}

}  // namespace

const Program& merge_kernel(DType dtype, u32 held) {
  static library::Kernels<std::pair<DType, u32>> kernels;
  return kernels.get({dtype, held}, [&] {
    return trace_program("dnn.decode_merge", {.max_units = merge_planes * plane_size},
                         [&](Parameters& parameters) { trace_merge(parameters, dtype, held); });
  });
}

}  // namespace ruda::dnn::decode
