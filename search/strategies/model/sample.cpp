#include "search/strategies/model/sample.hpp"

#include <boost/math/special_functions/erf.hpp>
#include <numbers>

namespace tilesmith {

Sample sample_of(const Ranking& ranking, std::size_t most) {
  const std::size_t size = std::min(ranking.results(), most), half = most / 2;
  const auto successes = static_cast<double>(ranking.successes());
  Sample sample;
  for (std::size_t i = 0; i < size; ++i) {
    const std::size_t place = i < half ? i : half + (i - half) * (ranking.results() - half) / (size - half);
    const double rank = static_cast<double>(place) < successes ? static_cast<double>(place)
                                                               : std::floor(0.75 * (successes - 1));
    sample.points.push_back(ranking.ranked(place));
    sample.merits.push_back(std::numbers::sqrt2 * boost::math::erfc_inv((2 * rank + 1) / successes));
  }
  return sample;
}

}  // namespace tilesmith
