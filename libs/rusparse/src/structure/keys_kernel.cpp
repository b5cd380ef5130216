#include "rows.hpp"
#include "structure/kernels.hpp"

namespace ruda::sparse {

const Program& unpack_kernel(DType keys, DType offsets, DType indices) {
  static library::Kernels<std::array<DType, 3>> kernels;
  return kernels.get({keys, offsets, indices}, [&] {
    return trace_program("sparse.unpack", {}, [&](Parameters& parameters) {
      const AnyView sorted = parameters.input(keys, "keys");
      const Val<u32> shift = parameters.value<u32>("shift");
      const Val<usize> first_offset = parameters.value<usize>("first_offset");
      const AnyView out_offsets = parameters.output(offsets, "offsets");
      const AnyView out_indices = parameters.output(indices, "indices");
      follow_previous_launch();
      const auto key = [&](const Val<usize>& entry) { return sorted.load({entry}).to<u64>(); };
      for_(ABSOLUTE_POS, sorted.shape(0), GROUP_COUNT * GROUP_DIM,
           [&](const Val<usize>& entry) { out_indices.store({entry}, key(entry) & ((Val<u64>(1) << shift) - 1)); });
      if_(ABSOLUTE_POS < out_offsets.shape(0), [&] {
        const auto is_earlier = [&](const Val<usize>& entry) { return (key(entry) >> shift) < ABSOLUTE_POS; };
        out_offsets.store({ABSOLUTE_POS}, first_offset + partition_point<usize>(0, sorted.shape(0), is_earlier));
      });
    });
  });
}

}  // namespace ruda::sparse
