#include "core/measure/graph_timer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilesmith {
namespace {

constexpr double kShortestLapUs = 500;     // The two events then add under 1%.
constexpr double kLongestLapUs = 100'000;  // A run this slow gains nothing from a cold cache.
constexpr double kLeadInBelowUs = 20'000;  // A longer lap hides a cold start by itself.
constexpr double kMostRuns = 512;

}  // namespace

GraphTimer::GraphTimer(const Context& context, const Fixture& fixture, Runnable& runnable,
                       double first_run_us)
    : context_(context), fixture_(fixture), timer_(context), lap_us_(first_run_us) {
  const double affordable = std::max(1.0, kLongestLapUs / std::max(first_run_us, 1.0));
  sets_ = std::min(fixture.sets(), static_cast<std::size_t>(affordable));
  for (std::size_t set = 0; set < sets_; ++set) runnable.prepare(fixture.buffers(set), set);
  capture(runnable, sets_);

  first_lap_ = lap();
  const double rotation_us = first_lap_->time_us * static_cast<double>(sets_);
  if (rotation_us >= kShortestLapUs || fixture.runs_in_place()) return;
  const double rotations =
      std::min(std::ceil(kShortestLapUs / rotation_us), kMostRuns / static_cast<double>(sets_));
  if (rotations < 2) return;
  capture(runnable, sets_ * static_cast<std::size_t>(rotations));
  first_lap_.reset();
  first_lap_ = lap();
}

void GraphTimer::capture(Runnable& runnable, std::size_t runs) {
  runs_ = runs;
  const auto enqueue = [&] {
    for (std::size_t run = 0; run < runs; ++run) runnable.enqueue(fixture_.buffers(run % sets_), run % sets_);
  };
  graph_ = context_.capture([&] { timer_.around(enqueue, CU_EVENT_RECORD_EXTERNAL); });
}

void GraphTimer::replay() const {
  for (std::size_t set = 0; set < sets_; ++set) fixture_.restore(set);
  TILESMITH_CU(GraphLaunch, graph_.get(), context_.stream());
}

void GraphTimer::enqueue(Runnable& runnable, std::size_t number) const {
  const std::size_t set = number % sets_;
  fixture_.restore(set);
  runnable.enqueue(fixture_.buffers(set), set);
}

Lap GraphTimer::lap() {
  if (first_lap_) return *std::exchange(first_lap_, std::nullopt);
  // After an idle moment or another entrant's lap, the first runs are slow, and more so for some kernels than
  // for others. So an untimed replay leads in.
  if (lap_us_ < kLeadInBelowUs) replay();
  replay();
  context_.synchronize();
  lap_us_ = timer_.microseconds();
  return {lap_us_ / static_cast<double>(runs_), fixture_.cache_state(sets_)};
}

double time_in_graph_us(const Context& context, const std::function<void()>& enqueue,
                        const std::function<void()>& lead_in) {
  const EventTimer timer(context);
  const GraphExec graph = context.capture([&] {
    lead_in();
    timer.around(enqueue, CU_EVENT_RECORD_EXTERNAL);
  });
  for (int launch = 0; launch < 2; ++launch) TILESMITH_CU(GraphLaunch, graph.get(), context.stream());
  context.synchronize();
  return timer.microseconds();
}

}  // namespace tilesmith
