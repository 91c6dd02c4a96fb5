#pragma once

#include <deque>

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// The points that are worth trying before any result is in, in order: the best of related problems, and the
/// families' `start` candidates. A point may come twice.
std::deque<Point> openings(const Briefing& briefing);

}  // namespace tilesmith
