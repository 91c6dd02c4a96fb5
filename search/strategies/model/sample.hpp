#pragma once

#include "search/strategies/ranking.hpp"

namespace tilesmith {

/// What a Surrogate is fitted to: points, the best first, with a merit for each.
struct Sample {
  std::vector<Choices> points;
  std::vector<double> merits;
};

/// Merits are normal scores of the ranks, so that a few very slow trials do not flatten the rest. A failure
/// counts as a poor rank. Of more than `most` trials, it takes the best and an even sample of the others.
/// At least one trial must have succeeded.
Sample sample_of(const Ranking& ranking, std::size_t most);

}  // namespace tilesmith
