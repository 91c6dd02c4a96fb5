#include "search/gpu/network/race_in_place.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"
#include "core/base/stopwatch.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/network/chain_model.hpp"

namespace tilesmith {
namespace {

/// What exploring and the timeline may take.
constexpr double kExploringS = 3, kTimelineS = 1;

class InPlaceRace {
 public:
  InPlaceRace(RemoteDevice& device, const NetworkProblem& network, const NetworkField& field, double first_us)
      : device_(device),
        network_(network),
        field_(field),
        options_(field.options()),
        first_(NetworkChoice::first(options_)),
        first_us_(first_us) {
    finals_.notes = field.notes();
  }

  Finals run(Trial& trial, std::uint64_t seed) && {
    std::erase_if(options_.fused, [this](std::size_t step) { return !is_right_when_fused(step); });
    add_runner(first_);
    NetworkChoice best = explore(seed, best_prefetch(first_));
    best.prefetch_bytes = best_prefetch(best);
    const bool is_right = add_runner(best);
    // Where the model knew little, the layers' own winners may be better.
    best.kernels = first_.kernels;
    best.overlaps = first_.overlaps;
    // Fused steps that pass one by one may err too much together.
    while (!add_runner(best) && !is_right) {
      best.fused.resize(best.fused.size() / 2);
      best.prefetch_bytes = 0;
    }

    const Runner& winner = race();
    NetworkResult& timeline = finals_.timeline.emplace(field_.describe(winner.choice));
    timeline.time_us = median(winner.samples_us);
    timeline.start_us = median(runners_.front().samples_us);
    timeline.error = winner.verdict.error;
    timeline.allowed_error = winner.verdict.allowed_error;
    timeline.workspace_bytes = winner.verdict.workspace_bytes;
    time_steps(winner.choice, timeline);
    trial.set_samples(winner.samples_us);
    finals_.finalists.push_back(placing_of(trial));
    finals_.finalists.back().cache = name_of(CacheMode::warm);
    return std::move(finals_);
  }

 private:
  struct Runner {
    NetworkChoice choice;
    NetworkVerdict verdict;
    std::vector<double> samples_us;
  };

  /// How many laps of one run fit into `seconds`. Each has a run to lead in.
  double laps_in(double seconds) const { return 1e6 * seconds / (2 * first_us_); }

  bool is_right_when_fused(std::size_t step) try {
    NetworkChoice choice = first_;
    choice.fused = {step};
    device_.verify_network(field_.entry(choice));
    return true;
  } catch (const CandidateFault& fault) {
    finals_.notes.push_back(fmt::format("the fused step of '{}' was dropped: with it, {}",
                                        network_.steps[step].name, fault.what()));
    return false;
  }

  /// False if it is wrong.
  bool add_runner(const NetworkChoice& choice) try {
    if (!contains(runners_, choice, &Runner::choice))
      runners_.push_back({choice, device_.verify_network(field_.entry(choice))});
    return true;
  } catch (const CandidateFault& fault) {
    if (choice == first_) throw;
    finals_.notes.push_back(fmt::format("a schedule that may be faster was dropped: {}", fault.what()));
    return false;
  }

  /// The median of each entry's laps, which take turns.
  std::vector<double> time_in_turns(const std::vector<NetworkEntry>& entries, std::size_t laps) {
    const auto ids =
        transformed(entries, [this](const NetworkEntry& entry) { return device_.enter_network(entry).id; });
    std::vector<std::vector<double>> samples_us(ids.size());
    for (std::size_t turn = 0; turn < laps * ids.size(); ++turn) {
      throw_if_interrupted();
      samples_us[turn % ids.size()].push_back(device_.lap(ids[turn % ids.size()]).time_us);
    }
    device_.clear();
    return transformed(samples_us, median);
  }

  std::size_t best_prefetch(NetworkChoice choice) {
    constexpr std::size_t kLaps = 7;
    if (options_.prefetch_bytes.size() == 1) return 0;
    const auto entry_for = [&](std::size_t bytes) {
      choice.prefetch_bytes = bytes;
      return field_.entry(choice);
    };
    const std::vector<double> times_us =
        time_in_turns(transformed(options_.prefetch_bytes, entry_for), kLaps);
    return options_.prefetch_bytes[std::ranges::min_element(times_us) - times_us.begin()];
  }

  NetworkChoice explore(std::uint64_t seed, std::size_t prefetch_bytes) {
    constexpr std::size_t kLaps = 3, kTriesForEachOption = 6;
    constexpr double kLeastRounds = 6, kLeastInARound = 4, kMostInARound = 32;
    const auto round_size = static_cast<std::size_t>(
        std::clamp(laps_in(kExploringS) / kLaps / kLeastRounds, kLeastInARound, kMostInARound));
    ChainModel model(network_, options_, seed);
    const Stopwatch watch;
    try {
      for (std::size_t tried = 0;
           tried < kTriesForEachOption * model.alternatives() && watch.seconds() < kExploringS;
           tried += round_size) {
        std::vector<NetworkChoice> round(round_size);
        std::ranges::generate(round, [&] { return model.propose(); });
        const auto entry_for = [&](NetworkChoice choice) {
          choice.prefetch_bytes = prefetch_bytes;
          return field_.entry(choice);
        };
        model.observe(round, time_in_turns(transformed(round, entry_for), kLaps));
      }
    } catch (const CandidateFault& fault) {
      finals_.notes.push_back(fmt::format("the race in place ended early: {}", fault.what()));
    }
    return model.best();
  }

  const Runner& race() {
    const auto ids = transformed(runners_, [this](const Runner& runner) {
      NetworkEntry entry = field_.entry(runner.choice);
      entry.runs = runs_in_a_lap(first_us_);
      return device_.enter_network(entry).id;
    });
    for (const Turn turn : race_order(ids.size())) {
      const double time_us = device_.lap(ids[turn.runner]).time_us;
      if (turn.counts) runners_[turn.runner].samples_us.push_back(time_us);
    }
    device_.clear();
    return *std::ranges::min_element(runners_, {},
                                     [](const Runner& runner) { return median(runner.samples_us); });
  }

  // An event between two steps would end their overlap, so each lap times only the steps up to one place.
  void time_steps(const NetworkChoice& choice, NetworkResult& timeline) {
    constexpr double kMostLaps = 9;
    std::vector<NetworkEntry> entries(timeline.steps.size() + 1, field_.entry(choice));
    for (std::size_t count = 0; count < entries.size(); ++count) entries[count].timed_steps = count;
    const double laps = std::clamp(laps_in(kTimelineS) / static_cast<double>(entries.size()), 1.0, kMostLaps);
    std::vector<double> ends_us = time_in_turns(entries, static_cast<std::size_t>(laps));
    for (std::size_t i = 1; i < ends_us.size(); ++i) ends_us[i] = std::max(ends_us[i], ends_us[i - 1]);
    // The events add a little, which must not show in the sum.
    const double all_us = ends_us.back() - ends_us.front();
    for (std::size_t i = 0; i < timeline.steps.size() && all_us > 0; ++i)
      timeline.steps[i].time_us = (ends_us[i + 1] - ends_us[i]) / all_us * timeline.time_us;
  }

  RemoteDevice& device_;
  const NetworkProblem& network_;
  const NetworkField& field_;
  NetworkOptions options_;
  NetworkChoice first_;
  double first_us_;
  std::vector<Runner> runners_;  ///< Verified, with the first choice first.
  Finals finals_;
};

}  // namespace

Finals race_in_place(RemoteDevice& device, const NetworkProblem& network, const NetworkField& field,
                     Trial& trial, std::uint64_t seed) {
  const auto held = device.hold(Activity::races);
  return InPlaceRace(device, network, field, median(trial.samples_us)).run(trial, seed);
}

}  // namespace tilesmith
