#include "search/jobs/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/support/interrupt.hpp"
#include "search/replay/recording.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {
namespace {

/// Numbers go in order, since strategies take values next to each other in the list to be alike.
void add_value(Parameter& param, const Value& value) {
  if (std::find(param.values.begin(), param.values.end(), value) != param.values.end()) return;
  const auto is_larger = [&](const Value& other) {
    return value.is_number() && other.is_number() && other.as_number() > value.as_number();
  };
  param.values.insert(std::find_if(param.values.begin(), param.values.end(), is_larger), value);
}

/// A problem with the families, parameters and values that these trials have, and nothing else.
Problem problem_of(const std::vector<Trial>& trials, const std::string& name) {
  Problem problem{.name = name, .where = name};
  for (const Trial& trial : trials) {
    const Candidate& candidate = trial.candidate;
    if (problem.find_family(candidate.family) == nullptr) {
      problem.searched.push_back(problem.families.size());
      problem.families.emplace_back().name = candidate.family;
      for (const std::string& param : candidate.names) problem.families.back().params.push_back({param, {}});
    }
    auto& params =
        std::find_if(problem.families.begin(), problem.families.end(), [&](const Description& family) {
          return family.name == candidate.family;
        })->params;
    const auto is_in_candidate = [&](const Parameter& param) {
      return std::count(candidate.names.begin(), candidate.names.end(), param.name) == 1;
    };
    if (candidate.names.size() != params.size() ||
        !std::all_of(params.begin(), params.end(), is_in_candidate))
      throw InputError(
          fmt::format("{}: its results do not all have the same parameters; see {}", name, candidate.text()));
    for (Parameter& param : params)
      add_value(param,
                candidate.values[std::find(candidate.names.begin(), candidate.names.end(), param.name) -
                                 candidate.names.begin()]);
  }
  return problem;
}

class RecordedSpace {
 public:
  RecordedSpace(const std::vector<Trial>& trials, const std::string& name)
      : problem_(problem_of(trials, name)), space_(problem_) {
    std::vector<Candidate> candidates;
    for (const Trial& trial : trials) {
      candidates.push_back(trial.candidate);
      times_[space_.locate(trial.candidate).value()] =
          trial.status == Status::ok ? trial.metrics.at(kTimeMetric).value : std::nullopt;
    }
    space_.restrict_to(candidates);
    for (const auto& [point, time] : times_) optimum_ = std::min(optimum_, time.value_or(optimum_));
  }

  /// The optimum over the best time so far, after each of `evals`, which ascend. It is 0 before any success.
  std::vector<double> replay(const std::string& name, std::uint64_t seed,
                             const std::vector<std::size_t>& evals) const {
    const auto strategy = make_strategy(name, space_, seed);
    std::vector<double> fractions;
    double fraction = 0;
    for (std::size_t done = 0; fractions.size() < evals.size();) {
      throw_if_interrupted();
      const std::optional<Point> point = strategy->propose();
      if (!point) break;
      const std::optional<double> time = times_.at(*point);
      strategy->observe(*point, time);
      if (time) fraction = std::max(fraction, optimum_ / *time);
      if (++done == evals[fractions.size()]) fractions.push_back(fraction);
    }
    fractions.resize(evals.size(), fraction);
    return fractions;
  }

 private:
  Problem problem_;
  Space space_;
  std::map<Point, std::optional<double>> times_;
  double optimum_ = std::numeric_limits<double>::infinity();
};

void add_scores(std::vector<StrategyScore>& scores, const RecordedSpace& space, StrategyScore score,
                const ComparisonOptions& options) {
  std::vector<std::vector<double>> runs(options.seeds);
  for (std::size_t seed = 0; seed < options.seeds; ++seed)
    runs[seed] = space.replay(score.strategy, seed, options.evals);
  const auto count = static_cast<double>(options.seeds);
  for (std::size_t i = 0; i < options.evals.size(); ++i) {
    double sum = 0, squares = 0;
    for (const auto& run : runs) sum += run[i];
    for (const auto& run : runs) squares += std::pow(run[i] - sum / count, 2);
    score.evals = options.evals[i];
    score.fraction_of_optimum = sum / count;
    if (count > 1) score.standard_error = std::sqrt(squares / (count - 1) / count);
    scores.push_back(score);
  }
}

template <class Item>
void sort_distinct(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

std::string name_of_space(std::filesystem::path file, const std::string& problem) {
  while (file.extension() == ".gz" || file.extension() == ".json") file.replace_extension();
  return file.filename().string() + (problem.empty() ? "" : "/" + problem);
}

}  // namespace

std::vector<StrategyScore> compare_strategies(ComparisonOptions options) {
  if (options.strategies.empty()) {
    options.strategies = strategy_names();
    std::erase(options.strategies, "exhaustive");
  }
  sort_distinct(options.strategies);
  sort_distinct(options.evals);

  std::vector<StrategyScore> scores;
  for (const std::filesystem::path& file : options.files) {
    const Recording recording = parse_recording(read_maybe_gzipped(file), file.string());
    const std::size_t before = scores.size();
    for (const Recording::Problem& problem : recording.problems) {
      if (std::none_of(problem.trials.begin(), problem.trials.end(),
                       [](const Trial& trial) { return trial.status == Status::ok; }))
        continue;
      const std::string name = name_of_space(file, problem.name);
      const RecordedSpace space(problem.trials, name);
      for (const std::string& strategy : options.strategies)
        add_scores(scores, space, {name, strategy}, options);
    }
    if (scores.size() == before)
      throw InputError(file.string() + ": no trial in it succeeded, so it has no optimum");
  }
  return scores;
}

}  // namespace tilesmith
