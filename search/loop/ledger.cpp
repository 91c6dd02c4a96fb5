#include "search/loop/ledger.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"

namespace tilesmith {

std::vector<Trial*> trials_of(const std::vector<Ledger::Entry*>& entries) {
  return transformed(entries, [](Ledger::Entry* entry) { return &entry->trial; });
}

bool scores_better(const Ledger::Entry* a, const Ledger::Entry* b) {
  return a->standing.scores < b->standing.scores;
}

void Ledger::add(Point point, Trial trial) {
  Entry& entry = entries_.emplace_back(Entry{std::move(point), std::move(trial), {}});
  assess(entry);
  note_time(entries_.size() - 1);
  store_.save_trial(problem_, entry.trial);
}

void Ledger::resume(Point point, Trial trial) {
  // A counter that could not be read then may be readable now.
  std::erase_if(trial.metrics, [](const auto& metric) {
    return is_costly(metric.first) && !metric.second.value && metric.second.applies;
  });
  const std::pair stored(trial.status, trial.message);
  proposer_.take(point);
  Entry& entry = entries_.emplace_back(Entry{std::move(point), std::move(trial), {}});
  assess(entry);
  note_time(entries_.size() - 1);
  if (stored != std::pair(entry.trial.status, entry.trial.message)) store_.save_trial(problem_, entry.trial);
}

void Ledger::update(Entry& entry) {
  assess(entry);
  store_.save_trial(problem_, entry.trial);
  if (entry.trial.status == Status::ok) return;
  best_time_us_ = gained_us_ = std::nullopt;
  family_times_us_.clear();
  for (std::size_t place = 0; place < entries_.size(); ++place) note_time(place);
}

void Ledger::assess(Entry& entry) {
  Trial& trial = entry.trial;
  entry.standing = {};
  if (trial.is_verified()) {
    entry.standing = judge(settings_, trial.metrics);
    trial.message = entry.standing.rejection;
    trial.status = trial.message.empty() ? Status::ok : Status::rejected;
  }
  tell_strategy(entry);

  if (leader_ == &entry) {
    const std::vector<Entry*> first = best(1);
    leader_ = first.empty() ? nullptr : first.front();
  } else if (entry.qualifies() && (leader_ == nullptr || scores_better(&entry, leader_))) {
    leader_ = &entry;
  }
}

void Ledger::tell_strategy(const Entry& entry) {
  const std::optional<double>& score = entry.standing.first_score;
  if (score || entry.trial.status != Status::ok) proposer_.observe({entry.point, score, entry.trial.metrics});
}

void Ledger::note_time(std::size_t place) {
  const Entry& entry = entries_[place];
  constexpr double kGain = 0.99;
  const std::optional<double> time_us = time_of(entry.trial);
  if (!time_us) return;
  best_time_us_ = std::min(*time_us, best_time_us_.value_or(HUGE_VAL));
  double& family_us = family_times_us_.try_emplace(entry.trial.candidate.family, *time_us).first->second;
  family_us = std::min(family_us, *time_us);
  if (*time_us >= kGain * gained_us_.value_or(HUGE_VAL)) return;
  gained_us_ = time_us;
  last_gain_ = place + 1;
}

std::vector<Ledger::Entry*> Ledger::best(std::size_t count) {
  std::vector<Entry*> found;
  for (Entry& entry : entries_) {
    if (entry.qualifies()) found.push_back(&entry);
  }
  std::stable_sort(found.begin(), found.end(), scores_better);
  found.resize(std::min(count, found.size()));
  return found;
}

std::vector<Ledger::Entry*> Ledger::contenders() {
  constexpr double kNoise = 0.03;  // A candidate this far behind may still win the race.
  const auto could_win = [this](const std::vector<double>& scores) {
    if (scores.empty() || leader_ == nullptr) return true;
    return !std::equal(scores.begin(), scores.end(), leader_->standing.scores.begin(),
                       [](double score, double lead) { return score > lead + kNoise * std::abs(lead); });
  };
  std::vector<Entry*> found;
  for (Entry& entry : entries_) {
    if (entry.standing.pending && could_win(entry.standing.scores)) found.push_back(&entry);
  }
  std::ranges::stable_sort(found, {}, [](const Entry* entry) { return entry->standing.first_score; });
  return found;
}

std::vector<Ledger::Entry*> Ledger::lacking(const std::vector<std::string>& metrics) {
  std::vector<Entry*> found;
  for (Entry& entry : entries_) {
    const auto has = [&entry](const std::string& name) { return entry.trial.metrics.contains(name); };
    if (entry.trial.status == Status::ok && !std::ranges::all_of(metrics, has)) found.push_back(&entry);
  }
  return found;
}

void Ledger::promote_front() {
  for (const Entry* entry : promoted_) tell_strategy(*entry);
  promoted_ = pareto_front(best(entries_.size()));
  for (const Entry* entry : promoted_)
    proposer_.observe({entry->point, leader_->standing.first_score, entry->trial.metrics});
}

std::vector<Ledger::Entry*> pareto_front(const std::vector<Ledger::Entry*>& ranked) {
  // In sorted order, only an earlier entry can dominate a later one.
  std::vector<Ledger::Entry*> front;
  for (Ledger::Entry* entry : ranked) {
    const auto beats_it = [entry](const Ledger::Entry* other) {
      return dominates(other->standing.scores, entry->standing.scores);
    };
    if (std::ranges::none_of(front, beats_it)) front.push_back(entry);
  }
  return front;
}

}  // namespace tilesmith
