#pragma once

#include <ruda/rudnn/attention.hpp>

#include "common/checks.hpp"

#pragma GCC visibility push(hidden)
namespace ruda::dnn::attend {

/// Lengths stay below this, so that sums of positions and windows fit an `i32`.
inline constexpr usize max_length = usize{1} << 29;

/// The rows of one team.
inline constexpr u32 team_rows = 64;

/// A call that has been checked, with tensors that bulk copies can read, in the type that the kernels compute in.
struct Problem {
  /// Throws `ArgumentError`, and launches nothing.
  Problem(std::string_view name, const ComputeClient& on, const DeviceTensor& queries, const DeviceTensor& keys,
          const DeviceTensor& values, const AttentionOptions& given);

  /// Copies the tensors that need it, and starts to check a ragged batch.
  void prepare();

  /// `tensor` itself if the kernels can read it, or else a copy.
  DeviceTensor readable(const DeviceTensor& tensor) const;

  /// `tensor` itself if the kernels can write it, or else a new one whose rows may be longer.
  DeviceTensor writable(const DeviceTensor& tensor) const;

  /// Copies what `writable` gave to where it belongs, unless it is there.
  void deliver(const DeviceTensor& written, const DeviceTensor& tensor) const;

  Shape score_shape() const { return {q.shape()[0], q.shape()[1], q.shape()[2], k.shape()[2]}; }
  Shape output_shape() const { return {q.shape()[0], q.shape()[1], q.shape()[2], v.shape()[3]}; }
  usize sequences() const { return options.ragged ? options.ragged->query_starts.shape()[0] - 1 : q.shape()[0]; }

  /// Whether the kernels scale each score before they use it. Else the scale is part of the exponential.
  bool changes_scores() const { return options.score || options.bias || !(scale > 0); }

  std::string_view op;
  const ComputeClient& client;
  const AttentionOptions& options;
  DeviceTensor q;
  DeviceTensor k;
  DeviceTensor v;
  DType dtype;
  f32 scale;
};

/// The axes of the new tensor lie in memory in the order of those of `model`, with the last one innermost.
DeviceTensor empty_like(const ComputeClient& client, const DeviceTensor& model, const Shape& shape);

void check_starts(const ComputeClient& client, std::string_view name, const DeviceTensor& starts, usize length);

}  // namespace ruda::dnn::attend
#pragma GCC visibility pop
