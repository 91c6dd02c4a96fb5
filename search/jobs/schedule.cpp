#include "search/jobs/schedule.hpp"

namespace tilesmith {

Schedule::Schedule(std::vector<Entry> entries, std::size_t most_searches, double most_bytes)
    : entries_(std::move(entries)), most_searches_(most_searches), most_bytes_(most_bytes) {
  for (std::size_t problem = 0; problem < entries_.size(); ++problem) waiting_.push_back(problem);
}

bool Schedule::has_room_for(const Entry& entry) const {
  constexpr std::size_t kRunningForEachSearch = 3;  // The rest are in their finals.
  double bytes = entry.bytes;
  for (const std::size_t problem : running_) {
    if (entries_[problem].runs_alone) return false;
    bytes += entries_[problem].bytes;
  }
  return running_.empty() || (!entry.runs_alone && bytes <= most_bytes_ && searches() < most_searches_ &&
                              running_.size() < kRunningForEachSearch * most_searches_);
}

std::optional<std::size_t> Schedule::start_next() {
  for (const std::size_t problem : waiting_) {
    const Entry& entry = entries_[problem];
    if (!has_room_for(entry)) break;
    if (const auto [table, is_first] = is_table_searched_.try_emplace(entry.table);
        !is_first && !table->second)
      continue;
    waiting_.remove(problem);
    searching_.push_back(problem);
    running_.push_back(problem);
    return problem;
  }
  return std::nullopt;
}

void Schedule::end_search(std::size_t problem) {
  searching_.remove(problem);
  is_table_searched_[entries_[problem].table] = true;
}

void Schedule::end(std::size_t problem) {
  end_search(problem);
  running_.remove(problem);
}

}  // namespace tilesmith
