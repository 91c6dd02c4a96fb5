#include "core/counters/bottleneck.hpp"

#include <array>
#include <span>

namespace tilesmith {
namespace {

/// A metric points to a bottleneck once it is past `mark`, and the more so the nearer it is to `extreme`.
struct Symptom {
  const char *name, *metric;
  double mark, extreme;
  bool more_is_better;
};

std::optional<Bottleneck> clearest(std::span<const Symptom> symptoms, const Metrics& metrics) {
  std::optional<Bottleneck> found;
  double most = 0;
  for (const auto& [name, metric, mark, extreme, more_is_better] : symptoms) {
    const std::optional<double> value = value_of(metrics, metric);
    if (!value) continue;
    const double severity = (*value - mark) / (extreme - mark);
    if (severity <= most) continue;
    most = severity;
    found = {name, metric, *value, more_is_better};
  }
  return found;
}

}  // namespace

std::optional<Bottleneck> find_bottleneck(const Metrics& metrics) {
  // A unit that is busy most of the time is the limit, whatever else is wasteful.
  constexpr std::array kBusyUnits{Symptom{"memory bandwidth", "dram_utilization", 0.65, 1, true},
                                  Symptom{"tensor pipe", "tensor_utilization", 0.65, 1, true},
                                  Symptom{"FMA pipe", "fma_utilization", 0.65, 1, true}};
  constexpr std::array kWaste{Symptom{"poor load efficiency", "load_efficiency", 0.7, 0, true},
                              Symptom{"divergence", "divergence", 0.2, 1, false},
                              Symptom{"bank conflicts", "bank_conflicts", 0.25, 1, false}};
  // A kernel on tensor cores hides latency with its stages, and needs few warps.
  constexpr std::array kStarvation{Symptom{"a starved tensor pipe", "tensor_utilization", 0.1, 1, true}};
  constexpr std::array kFewWarps{Symptom{"low occupancy", "occupancy", 0.35, 0, true}};

  for (const auto symptoms :
       std::array<std::span<const Symptom>, 4>{kBusyUnits, kWaste, kStarvation, kFewWarps}) {
    if (auto found = clearest(symptoms, metrics)) return found;
  }
  return std::nullopt;
}

}  // namespace tilesmith
