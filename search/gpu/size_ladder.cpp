#include "search/gpu/size_ladder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/stopwatch.hpp"
#include "search/gpu/served_sizes.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {
namespace {

constexpr std::int64_t kGrowth = 4;  // Of the size and of the memory, in one step.
constexpr std::int64_t kLargestSize = std::int64_t{1} << 48;

/// The largest number above `low`, and up to `high`, that `suits`; or else `low`. Those that suit come first.
template <class Suits>
std::int64_t last_that(std::int64_t low, std::int64_t high, const Suits& suits) {
  if (suits(high)) return high;
  while (high - low > 1) {
    const std::int64_t middle = low + (high - low) / 2;
    (suits(middle) ? low : high) = middle;
  }
  return low;
}

class Ladder {
 public:
  Ladder(Stage& stage, std::vector<Placing*> placings) : stage_(stage), climbing_(std::move(placings)) {
    // An end that `valid_when` names is worth more effort.
    const auto names_an_end = [this](const Placing* placing) {
      return bounds_size(family_of(*placing), *placing);
    };
    const double effort = std::ranges::any_of(climbing_, names_an_end) ? 8 : 1;
    most_bytes_ = std::min(effort * 0x1p32, static_cast<double>(stage.rig().info().memory_bytes) / 2);
    slow_step_s_ = effort * 0.2;
  }

  std::vector<std::string> climb() && {
    std::int64_t goal = stage_.tuned_size();
    // The largest edge size comes again, as nothing has yet shown that the reference covers it.
    for (Placing* placing : climbing_)
      goal = std::max(goal, *std::exchange(placing->largest_size, stage_.tuned_size()));
    if (goal > stage_.tuned_size())
      std::erase_if(climbing_, [&](Placing* placing) { return !step(*placing, goal); });
    while (!climbing_.empty()) {
      const double bytes = std::min(kGrowth * (bytes_at(goal) + 1024), most_bytes_);
      const auto fits = [&](std::int64_t size) { return bytes_at(size) <= bytes; };
      const std::int64_t next = goal < kLargestSize ? last_that(goal, kGrowth * goal + 3, fits) : goal;
      if (next == std::exchange(goal, next)) break;
      std::erase_if(climbing_, [&](Placing* placing) { return !step(*placing, goal); });
    }
    return std::move(notes_);
  }

 private:
  const Description& family_of(const Placing& placing) const {
    return *stage_.problem().find_family(placing.candidate->family);
  }

  double bytes_at(std::int64_t size) const try {
    return stage_.workload_at(size).device_bytes();
  } catch (const InputError&) {
    return HUGE_VAL;
  }

  /// The buffers that have grown at this size, if the reference's launches have not grown with them. A single
  /// thread must loop anyway.
  std::vector<std::string> outgrown_buffers(std::int64_t size) const {
    const Workload &tuned = stage_.workload(), larger = stage_.workload_at(size);
    const double growth = static_cast<double>(size) / static_cast<double>(stage_.tuned_size());
    bool lags = false;
    for (std::size_t i = 0; i < tuned.reference.launches.size(); ++i) {
      const Launch &before = tuned.reference.launches[i], &now = larger.reference.launches[i];
      const auto threads = [](const Launch& launch) {
        return static_cast<double>(volume(launch.grid) * volume(launch.block));
      };
      lags = lags || (threads(now) > 1 && threads(now) < growth * threads(before));
    }
    std::vector<std::string> names;
    for (std::size_t i = 0; lags && i < tuned.buffers.size(); ++i) {
      if (larger.buffers[i].count() > tuned.buffers[i].count()) names.push_back(tuned.buffers[i].name);
    }
    return names;
  }

  /// A reference that shares a capped grid with the kernel stops where the kernel does, and then agrees with
  /// it.
  void load(std::int64_t size) {
    if (load_s_.contains(size)) return stage_.load(size);
    const Stopwatch watch;
    for (const std::string& buffer : outgrown_buffers(size)) {
      const auto reaches_end_at = [&](std::int64_t at) {
        stage_.load(at);
        return stage_.rig().device().reaches_end_of(buffer);
      };
      if (!reaches_end_at(size) && reaches_end_at(stage_.tuned_size()))
        throw ProblemFailure(fmt::format("the reference stops short of the end of '{}'", buffer));
    }
    stage_.load(size);
    load_s_[size] = watch.seconds();
  }

  /// A size that it claims, at or just below `goal`. A rule may ask for multiples.
  std::optional<std::int64_t> claimed_near(const Placing& placing, std::int64_t goal) const {
    constexpr std::int64_t kFarthest = 4096;
    const auto is_valid = [&](std::int64_t size) {
      return family_of(placing).is_valid_at(placing.candidate->values, size) && stage_.can_check_at(size);
    };
    std::int64_t size = goal;
    while (size > std::max(goal - kFarthest, *placing.largest_size) && !is_valid(size)) --size;
    if (!is_valid(size)) size = goal / stage_.tuned_size() * stage_.tuned_size();
    return is_valid(size) && claims_size(stage_, *placing.candidate, size) ? std::optional(size)
                                                                           : std::nullopt;
  }

  /// False if it climbs no further.
  bool step(Placing& placing, std::int64_t goal) {
    const auto is_claimed = [&](std::int64_t size) { return claimed_near(placing, size).has_value(); };
    const std::int64_t reach = last_that(*placing.largest_size, goal, is_claimed);
    const std::int64_t size = claimed_near(placing, reach).value_or(0);
    if (size <= *placing.largest_size) return false;
    const std::optional<double> seconds = check(placing, size);
    stage_.rig().device().clear();
    if (seconds) placing.largest_size = size;
    return seconds && *seconds < slow_step_s_ && reach == goal;
  }

  /// What the reference and the candidate took. Nothing if either failed.
  std::optional<double> check(Placing& placing, std::int64_t size) {
    const std::string& name = *family_of(placing).dynamic;
    try {
      load(size);
      const Stopwatch watch;
      stage_.enter(*placing.candidate, size);
      return load_s_[size] + watch.seconds();
    } catch (const ProblemFailure& failure) {
      // At the size before, it may have got only part of the way into the last elements.
      placing.largest_size = std::max(stage_.tuned_size(), *placing.largest_size - kEndElements);
      notes_.push_back(fmt::format("not checked from {} = {} on: {}", name, size, failure.what()));
    } catch (const CandidateFault& fault) {
      notes_.push_back(fmt::format("{} fails at {} = {}, so an export of it stops at {}: {}",
                                   placing.candidate->text(), name, size, *placing.largest_size,
                                   fault.what()));
    }
    return std::nullopt;
  }

  Stage& stage_;
  std::vector<Placing*> climbing_;
  double most_bytes_, slow_step_s_;
  std::map<std::int64_t, double> load_s_;  ///< By size. Only the first to get there waits for the reference.
  std::vector<std::string> notes_;
};

}  // namespace

bool claims_size(const Stage& stage, const Candidate& candidate, std::int64_t size) {
  if (!stage.problem().find_family(candidate.family)->is_valid_at(candidate.values, size)) return false;
  return size <= stage.tuned_size() || stage.can_launch(candidate, size);  // An export heeds the limits too.
}

std::vector<std::string> climb_sizes(Stage& stage, std::vector<Placing*> placings) {
  return Ladder(stage, std::move(placings)).climb();
}

}  // namespace tilesmith
