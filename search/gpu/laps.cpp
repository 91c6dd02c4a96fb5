#include "search/gpu/laps.hpp"

#include <algorithm>
#include <cmath>

namespace tilesmith {

std::vector<double> sample_laps(Device& device, const Entrant& entrant, std::optional<double> give_up_us) {
  constexpr std::size_t kLaps = 5;
  if (give_up_us && entrant.first_run_us > std::max(kLongRunUs, 2 * *give_up_us))
    return {entrant.first_run_us};
  // A lap runs once on each of many buffer sets, which is slow for a kernel that is far behind.
  constexpr double kLaunchUs = 10;
  if (const double hopeless_us = give_up_us.value_or(HUGE_VAL) * 2 + kLaunchUs;
      entrant.first_run_us > 2 * hopeless_us) {
    if (const double time_us = device.glance(entrant.id).time_us; time_us > hopeless_us) return {time_us};
  }
  std::vector<double> samples{device.lap(entrant.id).time_us};
  if (give_up_us && samples.front() > *give_up_us) return samples;
  while (samples.size() < kLaps) samples.push_back(device.lap(entrant.id).time_us);
  return samples;
}

std::vector<Turn> race_order(std::size_t runners, bool is_heat) {
  const std::size_t warm_up_rounds = is_heat ? 0 : 2, rounds = is_heat ? 5 : 15;
  std::vector<Turn> turns;
  for (std::size_t round = 0; round < warm_up_rounds + rounds; ++round) {
    for (std::size_t turn = 0; turn < runners; ++turn)
      turns.push_back({(round + turn) % runners, round >= warm_up_rounds});
  }
  return turns;
}

}  // namespace tilesmith
