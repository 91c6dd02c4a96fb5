#pragma once

#include <optional>
#include <vector>

#include "core/measure/device.hpp"

namespace tilesmith {

/// Launch overhead and the state of the cache no longer matter to a run this long.
constexpr double kLongRunUs = 5'000;

/// Lap times for a search: one if it, or a single run, shows the entrant to be slower than `give_up_us`, else
/// a few.
std::vector<double> sample_laps(Device& device, const Entrant& entrant, std::optional<double> give_up_us);

/// One lap of a race.
struct Turn {
  std::size_t runner;
  bool counts;  ///< False while warming up.
};

/// The laps of a race, in order. It rotates, to spread drift in clocks and temperature over all runners. A
/// heat is shorter, since the race whose times are reported comes after it.
std::vector<Turn> race_order(std::size_t runners, bool is_heat = false);

}  // namespace tilesmith
