#pragma once

#include <cmath>
#include <vector>

namespace ruda::test {

/// How many deviations Pearson's statistic lies from its mean, by the Wilson-Hilferty transform. A bin whose chance is
/// 0 must be empty.
inline double chi_square_score(const std::vector<double>& counts, const std::vector<double>& chances) {
  double total = 0;
  for (const double count : counts) total += count;
  double statistic = 0;
  double freedom = -1;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    if (chances[bin] == 0 && counts[bin] == 0) continue;
    statistic += std::pow(counts[bin] - total * chances[bin], 2) / (total * chances[bin]);
    ++freedom;
  }
  const double variance = 2 / (9 * freedom);
  return std::abs(std::cbrt(statistic / freedom) - 1 + variance) / std::sqrt(variance);
}

inline double chi_square_score(const std::vector<double>& counts) {
  return chi_square_score(counts, std::vector(counts.size(), 1 / static_cast<double>(counts.size())));
}

/// A right generator exceeds it with one seed in 15,000.
inline constexpr double score_limit = 4;

}  // namespace ruda::test
