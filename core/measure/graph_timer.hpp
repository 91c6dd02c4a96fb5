#pragma once

#include "core/gpu/event_timer.hpp"
#include "core/measure/device.hpp"
#include "core/measure/verify/fixture.hpp"

namespace tilesmith {

/// Times a runnable in a CUDA graph that rotates through the fixture's buffer sets. A launch between two
/// events costs about 7 us, but only half a microsecond in a graph.
class GraphTimer {
 public:
  GraphTimer(const Context& context, const Fixture& fixture, Runnable& runnable, double first_run_us);

  Lap lap();

  /// Enqueues the runs of one lap.
  void replay() const;

  /// Enqueues one run outside the graph. Runs with successive numbers rotate through the sets.
  void enqueue(Runnable& runnable, std::size_t number) const;

  /// The runs that one lap makes.
  std::size_t runs() const { return runs_; }

 private:
  void capture(Runnable& runnable, std::size_t runs);

  const Context& context_;
  const Fixture& fixture_;
  EventTimer timer_;
  double lap_us_;  ///< The latest.
  std::size_t sets_ = 1, runs_ = 1;
  GraphExec graph_;
  std::optional<Lap> first_lap_;  ///< Made while sizing the graph. It is all that most candidates need.
};

/// What `enqueue` takes in a graph, once that has been launched before. `lead_in` is not timed.
double time_in_graph_us(
    const Context& context, const std::function<void()>& enqueue,
    const std::function<void()>& lead_in = [] {});

}  // namespace tilesmith
