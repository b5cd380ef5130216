#include "convolution/groups.hpp"

#include <ruda/dsl/target.hpp>

#include "convolution/layout.hpp"

namespace ruda::dnn::conv {
namespace {

Shape joined_shape(const Shape& weight, usize count) {
  std::vector<usize> extents(weight.begin(), weight.end());
  extents.front() /= count;
  extents[1] *= count;
  extents.back() *= count;
  return Shape(extents);
}

DeviceTensor diagonal_blocks(const DeviceTensor& whole, const Shape& shape) {
  const usize count = shape[1];
  const DeviceTensor rows = split_axis(whole, 1, {count, whole.shape()[1] / count});
  std::vector<i64> strides(rows.strides().begin(), rows.strides().end());
  strides[1] += static_cast<i64>(shape[-1]);
  return {whole.storage(), whole.dtype(), shape, Strides(strides), whole.offset()};
}

}  // namespace

usize groups_to_join(const Problem& problem) {
  const usize width = std::max(problem.channels(), problem.filters());
  if (size_of(problem.x.dtype()) != 2 || std::min(problem.channels(), problem.filters()) < 2) return 1;
  if (problem.path == ConvolutionPath::direct ||
      (problem.path == ConvolutionPath::automatic && !problem.device().is_gpu()))
    return 1;
  // A patch for wgmma has 64 channels, and the narrowest gathered tile 32 filters.
  const bool may_use_wgmma = problem.path <= ConvolutionPath::wgmma && problem.device().target.has(Feature::wgmma);
  if (may_use_wgmma && problem.channels() == problem.filters() && 64 % width == 0 &&
      problem.groups() % (64 / width) == 0)
    return 64 / width;
  usize count = std::max<usize>(32 / width, 1);
  while (problem.groups() % count != 0) --count;
  return count;
}

DeviceTensor join_groups(const DeviceTensor& images, usize count) {
  return split_axis(merge_groups(images), -1, {images.shape()[-2] / count, images.shape()[-1] * count});
}

JoinedWeight::JoinedWeight(const Problem& problem, usize count)
    : original(split_axis(problem.weight, 0, {problem.groups() / count, count})),
      whole(problem.client.empty_tensor(joined_shape(problem.weight.shape(), count), problem.weight.dtype())),
      blocks(diagonal_blocks(whole, original.shape())) {}

}  // namespace ruda::dnn::conv
