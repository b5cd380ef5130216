#pragma once

#include <vector>

#include <ruda/dsl/dsl.hpp>

#pragma GCC visibility push(hidden)
namespace ruda::dnn::decode {

inline constexpr f32 unseen = -std::numeric_limits<f32>::infinity();

/// What to subtract from scores whose highest is `peak`, so that no key at all gives zeros.
inline Val<f32> offset_for(const Val<f32>& peak) { return select(peak == unseen, 0, peak); }

/// One element of the attention over some keys, each of which has the weight `2 ^ (score - peak)`.
struct Partial {
  Val<f32> peak;
  Val<f32> total;  ///< Of the weights.
  Val<f32> sum;    ///< Of the weighted values.

  Val<f32> result() const { return sum * select(total == 0, 0, fast::recip(total)); }

  /// With `result`, it is all that a merge needs: see `from`.
  Val<f32> log_total() const { return peak + fast::log2(total); }
  static Partial from(const Val<f32>& log_total, const Val<f32>& result) { return {log_total, 1, result}; }
};

/// The attention over the keys of all the parts.
inline Partial merge(const std::vector<Partial>& parts) {
  Var<f32> peak = unseen;
  for (const Partial& part : parts) peak = max(peak, part.peak);
  Var<f32> total;
  Var<f32> sum;
  for (const Partial& part : parts) {
    const Val<f32> weight = fast::exp2(part.peak - offset_for(peak));
    total += weight * part.total;
    sum += weight * part.sum;
  }
  return {peak, total, sum};
}

}  // namespace ruda::dnn::decode
#pragma GCC visibility pop
