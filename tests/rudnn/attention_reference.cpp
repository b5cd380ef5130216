#include "rudnn/attention_reference.hpp"

#include <algorithm>
#include <cmath>

namespace ruda::test {
namespace {

constexpr f64 unseen = -std::numeric_limits<f64>::infinity();

f64 dot(const f64* a, const f64* b, usize count) {
  f64 sum = 0;
  for (usize i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void add_scaled(f64* to, f64 factor, const f64* from, usize count) {
  for (usize i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// The row-major index of the element of `tensor` that broadcasts to a place.
usize broadcast_index(const DeviceTensor& tensor, const ScorePlace& place) {
  const std::array at{place.batch, place.head, place.query, place.key};
  usize index = 0;
  for (usize axis = 0; axis < tensor.rank(); ++axis)
    index = index * tensor.shape()[axis] + at.at(4 - tensor.rank() + axis) % tensor.shape()[axis];
  return index;
}

bool is_in_window(const dnn::AttentionOptions& options, i64 ahead) {
  return (!options.causal || ahead <= 0) &&
         (!options.window_after || ahead <= static_cast<i64>(*options.window_after)) &&
         (!options.window_before || -ahead <= static_cast<i64>(*options.window_before));
}

struct Score {
  ScorePlace place;
  f64 value;
  f64 slope;
};

class Scorer {
 public:
  Scorer(const ComputeClient& client, const dnn::AttentionOptions& options, const HostScoreFunction& function,
         usize queries, usize keys)
      : options_(options),
        function_(function),
        query_starts_{0, static_cast<f64>(queries)},
        key_starts_{0, static_cast<f64>(keys)} {
    if (options.bias) bias_ = values_of(client, *options.bias);
    if (options.mask) mask_ = values_of(client, *options.mask);
    if (options.ragged) query_starts_ = values_of(client, options.ragged->query_starts);
    if (options.ragged) key_starts_ = values_of(client, options.ragged->key_starts);
  }

  /// Those of the keys that a query sees.
  std::vector<Score> row(usize batch, usize head, usize query, const std::function<f64(usize)>& product) const {
    const auto sequence =
        static_cast<usize>(std::ranges::upper_bound(query_starts_, query) - query_starts_.begin() - 1);
    const auto first = static_cast<i64>(key_starts_[sequence]);
    const auto keys = static_cast<i64>(key_starts_[sequence + 1]) - first;
    const i64 position =
        static_cast<i64>(query) - (options_.aligns_ends ? static_cast<i64>(query_starts_[sequence + 1]) - keys
                                                        : static_cast<i64>(query_starts_[sequence]));
    std::vector<Score> scores;
    for (i64 key = 0; key < keys; ++key) {
      const ScorePlace place{batch, head, query, static_cast<usize>(first + key), batch + sequence, position, key};
      if (!is_in_window(options_, key - position) ||
          (options_.mask && mask_[broadcast_index(*options_.mask, place)] == 0))
        continue;
      Score score{place, product(place.key), 1};
      if (function_) {
        constexpr f64 step = 1e-6;
        score = {place, function_(score.value, place),
                 (function_(score.value + step, place) - function_(score.value - step, place)) / (2 * step)};
      }
      if (options_.bias) score.value += bias_[broadcast_index(*options_.bias, place)];
      if (score.value != unseen) scores.push_back(score);
    }
    return scores;
  }

 private:
  const dnn::AttentionOptions& options_;
  const HostScoreFunction& function_;
  std::vector<f64> query_starts_;
  std::vector<f64> key_starts_;
  std::vector<f64> bias_;
  std::vector<f64> mask_;
};

}  // namespace

AttentionReference::AttentionReference(const ComputeClient& client, const std::array<DeviceTensor, 4>& q_k_v_gradient,
                                       const dnn::AttentionOptions& options, const HostScoreFunction& function,
                                       const std::function<f64(const ScorePlace&)>& dropout_factor) {
  std::array<std::vector<f64>, 4> given;
  std::ranges::transform(q_k_v_gradient, given.begin(),
                         [&](const DeviceTensor& tensor) { return values_of(client, tensor); });
  const Shape& queries = q_k_v_gradient[0].shape();
  const Shape& values = q_k_v_gradient[2].shape();
  const usize size = queries[3];
  const usize value_size = values[3];
  const f64 scale = options.scale.value_or(1 / std::sqrt(size));
  const Scorer scorer(client, options, function, queries[2], values[2]);
  q.resize(given[0].size());
  k.resize(given[1].size());
  v.resize(given[2].size());
  output.resize(given[3].size());
  if (options.bias) bias.resize(options.bias->element_count());

  for (usize row = 0; row < q.size() / size; ++row) {
    const usize matrix = row / queries[2];
    const usize first_key = matrix / (queries[1] / values[1]) * values[2];
    const std::vector<Score> scores = scorer.row(
        matrix / queries[1], matrix % queries[1], row % queries[2],
        [&](usize key) { return scale * dot(&given[0][row * size], &given[1][(first_key + key) * size], size); });
    f64 peak = unseen;
    f64 total = 0;
    for (const Score& score : scores) peak = std::max(peak, score.value);
    for (const Score& score : scores) total += std::exp(score.value - peak);
    log_sums.push_back(peak + std::log(total));
    const f64* gradient = &given[3][row * value_size];
    const auto factor = [&](const Score& score) { return dropout_factor ? dropout_factor(score.place) : 1; };
    for (const Score& score : scores) {
      const usize key = first_key + score.place.key;
      const f64 weight = std::exp(score.value - peak) / total * factor(score);
      add_scaled(&output[row * value_size], weight, &given[2][key * value_size], value_size);
      add_scaled(&v[key * value_size], weight, gradient, value_size);
    }
    const f64 mean = dot(gradient, &output[row * value_size], value_size);
    for (const Score& score : scores) {
      const usize key = first_key + score.place.key;
      const f64 slope = std::exp(score.value - peak) / total *
                        (factor(score) * dot(gradient, &given[2][key * value_size], value_size) - mean);
      if (options.bias) bias[broadcast_index(*options.bias, score.place)] += slope;
      add_scaled(&q[row * size], slope * score.slope * scale, &given[1][key * size], size);
      add_scaled(&k[key * size], slope * score.slope * scale, &given[0][row * size], size);
    }
  }
}

}  // namespace ruda::test
