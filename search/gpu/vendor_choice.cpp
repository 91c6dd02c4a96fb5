#include "search/gpu/vendor_choice.hpp"

#include <algorithm>
#include <set>

#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"
#include "search/gpu/laps.hpp"

namespace tilesmith {
namespace {

/// Exact only if it is near the best. A lap calls the library for each of up to hundreds of buffer sets, and
/// most algorithms lose even on a warm cache.
double time_against(Device& device, const Entrant& entrant, std::optional<double> best_us) {
  if (!best_us) return median(sample_laps(device, entrant, std::nullopt));
  constexpr double kSlowerWhenWarm = 1.1, kClearlySlower = 1.2;
  if (entrant.first_run_us < kLongRunUs) {
    if (const double warm_us = device.glance(entrant.id).time_us; warm_us > kSlowerWhenWarm * *best_us)
      return warm_us;
  }
  return median(sample_laps(device, entrant, kClearlySlower * *best_us));
}

}  // namespace

VendorCall choose_vendor_algorithms(Device& device, VendorCall call) {
  const VendorOptions offer = device.vendor_options(call);
  const std::vector<std::uint32_t>& options = offer.stages;
  std::set<std::vector<std::uint32_t>> tried;
  std::vector<std::uint32_t> best;
  std::optional<double> best_us;
  std::string first_fault;

  const auto attempt = [&](const std::vector<std::uint32_t>& choices) {
    if ((best_us && contains(offer.unlikely, choices.front())) || !tried.insert(choices).second) return;
    call.choices = choices;
    try {
      const double time_us = time_against(device, device.enter_vendor(call), best_us);
      device.clear();
      if (best_us && time_us >= *best_us) return;
      best_us = time_us;
      best = choices;
    } catch (const CandidateFault& fault) {
      if (first_fault.empty()) first_fault = fault.what();
    }
  };

  // One stage can only be varied once all the others work.
  const bool has_options = !options.empty() && std::ranges::min(options) > 0;
  for (std::uint32_t i = 0; has_options && !best_us && i < std::ranges::max(options); ++i) {
    std::vector<std::uint32_t> choices = options;
    for (std::uint32_t& choice : choices) choice = i % choice;
    attempt(choices);
  }
  if (!best_us)
    throw CandidateFault(Status::launch_failed, first_fault.empty() ? "it offers no algorithm" : first_fault);

  for (std::size_t stage = 0; stage < options.size(); ++stage) {
    std::vector<std::uint32_t> choices = best;
    for (choices[stage] = 0; choices[stage] < options[stage]; ++choices[stage]) attempt(choices);
  }
  call.choices = best;
  return call;
}

}  // namespace tilesmith
