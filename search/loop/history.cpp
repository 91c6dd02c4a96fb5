#include "search/loop/history.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "search/recordings/recording.hpp"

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

/// Between sizes of one form, the distance is at least the difference of their `volume`.
struct Outline {
  std::string form;   ///< The keys, and which of them hold numbers.
  double volume = 0;  ///< In doublings.

  void add(const Json& sizes) {
    form += sizes.is_number() ? '#' : sizes.is_array() ? '[' : sizes.is_object() ? '{' : '?';
    if (sizes.is_number()) volume += std::log2(1 + std::abs(sizes.get<double>()));
    if (!sizes.is_structured()) return;
    for (const auto& [key, value] : sizes.items()) {
      form += json_text(key);
      add(value);
    }
    form += '}';
  }
};

Outline outline_of(const Json* sizes) {
  Outline outline;
  if (sizes != nullptr) outline.add(*sizes);
  return outline;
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
    const std::optional<double> own = trial.is_verified() ? score(trial) : std::nullopt;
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
  std::set<std::string> families;
  for (const Trial& trial : trials) {
    if (trial.is_verified()) families.insert(trial.candidate.family);
  }
  add_entry({"", parse_sizes(sizes), [trials = std::move(trials)] { return trials; }}, families);
}

void History::add(const std::string& name, const std::string& sizes, const Store& store) {
  const std::lock_guard lock(mutex_);
  if (const auto earlier = own_entries_.find(name); earlier != own_entries_.end())
    entries_[earlier->second].is_superseded = true;
  own_entries_[name] = entries_.size();
  add_entry({name, parse_sizes(sizes), [name, &store] { return store.all_trials(name); }},
            store.verified_families(name));
}

void History::add_entry(Entry entry, const std::set<std::string>& families) {
  const Outline outline = outline_of(entry.sizes.get());
  for (const std::string& family : families)
    shelves_[family][outline.form].emplace(outline.volume, entries_.size());
  entries_.push_back(std::move(entry));
}

std::set<std::size_t> History::within(double reach, const Json* sizes, const Space& space) const {
  constexpr double kRounding = 1e-9;
  const Outline outline = outline_of(sizes);
  std::vector<std::string> families{""};  // Another tuner's file names none.
  for (const auto& family : space.families()) families.push_back(family.description().name);
  std::set<std::size_t> places;
  for (const std::string& family : families) {
    if (!shelves_.contains(family)) continue;
    for (const auto& [form, shelf] : shelves_.at(family)) {
      const double margin = form == outline.form ? reach + kRounding : HUGE_VAL;
      const auto end = shelf.upper_bound(outline.volume + margin);
      for (auto item = shelf.lower_bound(outline.volume - margin); item != end; ++item)
        places.insert(item->second);
    }
  }
  return places;
}

std::vector<Precedent> History::precedents(const Problem& problem, const Space& space,
                                           const TrialScorer& score) const {
  const std::shared_ptr<const Json> sizes = parse_sizes(problem.sizes);
  const std::lock_guard lock(mutex_);
  std::vector<Precedent> found;
  double farthest = kFarthest;
  std::set<std::size_t> seen;
  std::set<std::pair<double, std::size_t>> by_distance;
  // The reach widens step by step, so that a long sweep is not compared pair by pair.
  for (double reach = 1.0 / 1024;; reach *= 2) {
    for (const std::size_t place : within(reach, sizes.get(), space)) {
      const Entry& entry = entries_[place];
      if (entry.is_superseded || entry.own_name == problem.name || !seen.insert(place).second) continue;
      if (!sizes || !entry.sizes) {
        by_distance.emplace(kOtherChoice, place);
      } else if (sizes->size() == entry.sizes->size()) {
        by_distance.emplace(distance(*sizes, *entry.sizes), place);
      }
    }
    while (!by_distance.empty() && by_distance.begin()->first <= std::min(reach, farthest)) {
      const auto [how_far, place] = by_distance.extract(by_distance.begin()).value();
      Precedent precedent = precedent_of(entries_[place].trials(), space, score);
      if (precedent.empty()) continue;
      found.push_back(std::move(precedent));
      if (found.size() == kMostPrecedents) return found;
      farthest = std::min(farthest, how_far + kMostBehindTheNearest);
    }
    if (reach >= farthest) return found;
  }
}

}  // namespace tilesmith
