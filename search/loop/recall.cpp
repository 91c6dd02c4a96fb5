#include "search/loop/recall.hpp"

#include "core/base/lists.hpp"

namespace tilesmith {

bool Recall::holds() const {
  constexpr double kSlower = 1.1;
  if (known_.candidates.empty()) return false;
  const std::optional<Point> point = space_.locate(known_.candidates.front());
  const Ledger::Entry* entry = point ? find_in(ledger_.entries(), *point, &Ledger::Entry::point) : nullptr;
  return entry != nullptr && entry->qualifies() && time_of(entry->trial) <= kSlower * known_.time_us;
}

void Recall::remember(const ProblemResult& result, double search_s) const {
  constexpr double kCloseRival = 1.01;
  // A search on a GPU that was full or faulty has seen less than its trials suggest.
  const auto was_judged = [](const Ledger::Entry& entry) {
    return !contains(std::array{Status::launch_failed, Status::crashed, Status::timed_out},
                     entry.trial.status);
  };
  Recollection found{.time_us = result.finalists.front().time_us(),
                     .trials = static_cast<double>(std::ranges::count_if(ledger_.entries(), was_judged)),
                     .search_s = search_s};
  found.candidates = {*result.finalists.front().candidate};
  if (result.finalists.size() > 1 && result.finalists[1].time_us() <= kCloseRival * found.time_us)
    found.candidates.push_back(*result.finalists[1].candidate);
  for (const Placing& placing : result.front) found.candidates.push_back(*placing.candidate);
  if (holds()) {
    found.trials = std::max(found.trials, known_.trials);
    found.search_s = std::max(found.search_s, known_.search_s);
  }
  winners_.remember(problem_, std::move(found), /*supersedes=*/!known_.candidates.empty());
}

}  // namespace tilesmith
