#pragma once

#include "search/strategies/model/embedding.hpp"
#include "search/strategies/ranking.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Tells the model strategy what one family's scores do not show.
class Advisor {
 public:
  virtual ~Advisor() = default;

  virtual void observe(const Choices& /*point*/, const Metrics& /*metrics*/) {}

  /// Called before `advise`, whenever the ranking may have changed.
  virtual void refresh(const Ranking& /*ranking*/) {}

  /// For each point, what to add to the logarithm of its expected improvement. Empty if it has no view.
  virtual std::vector<double> advise(const std::vector<Choices>& points) = 0;

  /// True if it is too slow to be asked about more than a shortlist.
  virtual bool is_slow() const { return false; }
};

// The arguments of each must outlive it.

/// Favours what did well in a related problem. Null if that says too little of this family.
std::unique_ptr<Advisor> make_precedent_advisor(const Embedding& embedding, std::size_t family,
                                                const Precedent& precedent, double weight);

/// Favours values that were seen to ease the leader's bottleneck.
std::unique_ptr<Advisor> make_counter_advisor(const Embedding& embedding);

/// Favours points whose registers, spills, occupancy and waves are like those of the fast trials.
std::unique_ptr<Advisor> make_launch_advisor(const Embedding& embedding, const FamilySpace& space,
                                             const DeviceInfo& device);

}  // namespace tilesmith
