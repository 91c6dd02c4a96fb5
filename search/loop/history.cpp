#include "search/loop/history.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "search/replay/recording.hpp"

namespace tilesmith {
namespace {

// Distances are in doublings of one size.
constexpr double kOtherChoice = 2, kFarthest = 6;

/// A problem this much farther away than the nearest adds more noise than knowledge.
constexpr double kMostBehindTheNearest = 1;
constexpr std::size_t kMostPrecedents = 3;

double distance(const Json& a, const Json& b) {
  if (a == b) return 0;
  if (a.is_number() && b.is_number())
    return std::abs(std::log2((1 + std::abs(a.get<double>())) / (1 + std::abs(b.get<double>()))));
  if (!a.is_structured() || a.type() != b.type() || a.size() != b.size()) return kOtherChoice;
  double sum = 0;
  for (const auto& [key, value] : a.items()) {
    const auto other = b.is_array() ? b.begin() + std::stol(key) : b.find(key);
    sum += other == b.end() ? kOtherChoice : distance(value, *other);
  }
  return sum;
}

/// The place of this value, or else of the nearest number.
std::optional<std::uint32_t> nearest_choice(const Parameter& param, const Value& value) {
  const auto gap = [&value](const Value& other) {
    if (other == value) return -1.0;
    return other.is_number() && value.is_number() ? std::abs(other.as_number() - value.as_number())
                                                  : HUGE_VAL;
  };
  const auto nearest = std::ranges::min_element(param.values, {}, gap);
  if (param.values.size() > 1 && gap(*nearest) == HUGE_VAL) return std::nullopt;
  return nearest - param.values.begin();
}

std::optional<Choices> nearest_choices(const Description& family, const Candidate& candidate) {
  Choices choices;
  for (const Parameter& param : family.params) {
    std::optional<std::uint32_t> choice;
    if (param.values.size() == 1) choice = 0;
    if (const Value* value = candidate.find(param.name)) choice = nearest_choice(param, *value);
    if (!choice) return std::nullopt;
    choices.push_back(*choice);
  }
  return choices;
}

std::shared_ptr<const Json> parse_sizes(const std::string& sizes) {
  return sizes.empty() ? nullptr : std::make_shared<const Json>(Json::parse(sizes));
}

}  // namespace

Precedent precedent_of(const std::vector<Trial>& trials, const Space& space, const TrialScorer& score) {
  std::map<Point, double> scores;
  for (const Trial& trial : trials) {
    const bool is_verified = trial.status == Status::ok || trial.status == Status::rejected;
    const std::optional<double> own = is_verified ? score(trial) : std::nullopt;
    if (!own) continue;
    for (std::size_t family = 0; family < space.families().size(); ++family) {
      const Description& description = space.families()[family].description();
      // Another tuner's file names no family.
      if (!trial.candidate.family.empty() && trial.candidate.family != description.name) continue;
      if (auto choices = nearest_choices(description, trial.candidate)) {
        double& best = scores.try_emplace({family, *std::move(choices)}, *own).first->second;
        best = std::min(best, *own);
      }
    }
  }
  Precedent precedent(scores.begin(), scores.end());
  std::ranges::stable_sort(precedent, {}, &Precedent::value_type::second);
  return precedent;
}

void History::add_file(const std::filesystem::path& path) {
  has_files_ = true;
  if (std::filesystem::is_directory(path)) {
    const Store store(path, Store::Access::read);
    for (const auto& [name, sizes] : store.tuned_sizes()) add_foreign(sizes, store.all_trials(name));
    return;
  }
  Recording recording = parse_recording(read_maybe_gzipped(path), path.string());
  for (Recording::Problem& problem : recording.problems)
    add_foreign(problem.sizes, std::move(problem.trials));
}

void History::add_foreign(const std::string& sizes, std::vector<Trial> trials) {
  entries_.push_back({"", parse_sizes(sizes), [trials = std::move(trials)] { return trials; }});
}

void History::add(const std::string& name, const std::string& sizes, const Store& store) {
  std::erase_if(entries_, [&name](const Entry& entry) { return entry.own_name == name; });
  entries_.push_back({name, parse_sizes(sizes), [name, &store] { return store.all_trials(name); }});
}

std::vector<Precedent> History::precedents(const Problem& problem, const Space& space,
                                           const TrialScorer& score) const {
  const std::shared_ptr<const Json> sizes = parse_sizes(problem.sizes);
  std::multimap<double, const Entry*> by_distance;
  for (const Entry& entry : entries_) {
    if (entry.own_name == problem.name) continue;
    if (!sizes || !entry.sizes) {
      by_distance.emplace(kOtherChoice, &entry);
    } else if (sizes->size() == entry.sizes->size()) {
      by_distance.emplace(distance(*sizes, *entry.sizes), &entry);
    }
  }
  std::vector<Precedent> found;
  double farthest = kFarthest;
  for (const auto& [how_far, entry] : by_distance) {
    if (how_far > farthest || found.size() == kMostPrecedents) break;
    Precedent precedent = precedent_of(entry->trials(), space, score);
    if (precedent.empty()) continue;
    found.push_back(std::move(precedent));
    farthest = std::min(farthest, how_far + kMostBehindTheNearest);
  }
  return found;
}

}  // namespace tilesmith
