#pragma once

#include <functional>

#include <ruda/rudnn/attention.hpp>

#include "support/matrices.hpp"

// Attention and its gradients on the host in `f64`, one query at a time.
namespace ruda::test {

/// Where a score is: `query` and `key` are rows of the tensors, and the positions count within a sequence.
struct ScorePlace {
  usize batch;
  usize head;
  usize query;
  usize key;
  usize sequence;
  i64 query_position;
  i64 key_position;
};

using HostScoreFunction = std::function<f64(f64, const ScorePlace&)>;

struct AttentionReference {
  /// It follows `options`, but for its score function and dropout, which `function` and `dropout_factor` stand for.
  AttentionReference(const ComputeClient& client, const std::array<DeviceTensor, 4>& q_k_v_gradient,
                     const dnn::AttentionOptions& options, const HostScoreFunction& function = {},
                     const std::function<f64(const ScorePlace&)>& dropout_factor = {});

  std::vector<f64> output;
  std::vector<f64> log_sums;
  std::vector<f64> q;
  std::vector<f64> k;
  std::vector<f64> v;
  std::vector<f64> bias;
};

}  // namespace ruda::test
