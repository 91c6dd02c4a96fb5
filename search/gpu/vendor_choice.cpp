#include "search/gpu/vendor_choice.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"
#include "search/gpu/laps.hpp"

namespace tilesmith {
namespace {

using Choices = std::vector<std::uint32_t>;

class AlgorithmSearch {
 public:
  AlgorithmSearch(Device& device, VendorCall call)
      : device_(device), call_(std::move(call)), offer_(device.vendor_options(call_)) {}

  VendorCall run() && {
    // One stage can only be varied once all the others work.
    const Choices& options = offer_.stages;
    const bool has_options = !options.empty() && std::ranges::min(options) > 0;
    for (std::uint32_t i = 0; has_options && ranking_.empty() && i < std::ranges::max(options); ++i)
      attempt(transformed(options, [i](std::uint32_t count) { return i % count; }));
    if (ranking_.empty())
      throw CandidateFault(Status::launch_failed,
                           first_fault_.empty() ? "it offers no algorithm" : first_fault_);

    for (std::size_t stage = 0; stage < options.size(); ++stage) {
      Choices choices = ranking_.begin()->second;
      for (choices[stage] = 0; choices[stage] < options[stage]; ++choices[stage]) attempt(choices);
      hold_run_off();
    }
    call_.choices = ranking_.begin()->second;
    return std::move(call_);
  }

 private:
  Entrant enter(const Choices& choices) {
    call_.choices = choices;
    return device_.enter_vendor(call_);
  }

  void attempt(const Choices& choices) try {
    if (!ranking_.empty() && contains(offer_.unlikely, choices.front())) return;
    if (!tried_.insert(choices).second) return;
    if (const auto time_us = rough_time_us(enter(choices))) ranking_.emplace(*time_us, choices);
    device_.clear();
  } catch (const CandidateFault& fault) {
    if (first_fault_.empty()) first_fault_ = fault.what();
  }

  /// A lap calls the library for each of up to hundreds of buffer sets. Most algorithms lose even on a warm
  /// cache, and get none.
  std::optional<double> rough_time_us(const Entrant& entrant) {
    constexpr double kSlowerWhenWarm = 1.3, kSlowerInOneRun = 2.5;
    if (!ranking_.empty()) {
      const double best_us = ranking_.begin()->first;
      if (entrant.first_run_us < kLongRunUs ? device_.glance(entrant.id).time_us > kSlowerWhenWarm * best_us
                                            : entrant.first_run_us > kSlowerInOneRun * best_us)
        return std::nullopt;
    }
    return device_.lap(entrant.id).time_us;
  }

  /// Times the leaders again in turns, and keeps only the best. Clocks drift, and some algorithms slow down
  /// all that come after them, so single laps favour the early ones.
  void hold_run_off() {
    constexpr std::size_t kMostLeaders = 5;
    constexpr double kClose = 1.12;
    std::vector<Choices> leaders;
    for (const auto& [time_us, choices] : ranking_) {
      if (leaders.size() < kMostLeaders && time_us <= kClose * ranking_.begin()->first)
        leaders.push_back(choices);
    }
    if (leaders.size() > 1) try {
        const auto ids = transformed(leaders, [this](const Choices& choices) { return enter(choices).id; });
        std::vector<std::vector<double>> samples_us(ids.size());
        for (const Turn turn : race_order(ids.size(), /*is_heat=*/true))
          samples_us[turn.runner].push_back(device_.lap(ids[turn.runner]).time_us);
        device_.clear();
        ranking_.clear();
        for (std::size_t i = 0; i < leaders.size(); ++i) ranking_.emplace(median(samples_us[i]), leaders[i]);
      } catch (const CandidateFault&) {  // NOLINT(bugprone-empty-catch): they may not fit the memory together
      }
    ranking_.erase(std::next(ranking_.begin()), ranking_.end());
  }

  Device& device_;
  VendorCall call_;
  VendorOptions offer_;
  std::set<Choices> tried_;
  std::multimap<double, Choices> ranking_;  ///< By time.
  std::string first_fault_;
};

}  // namespace

VendorCall choose_vendor_algorithms(Device& device, VendorCall call) {
  return AlgorithmSearch(device, std::move(call)).run();
}

}  // namespace tilesmith
