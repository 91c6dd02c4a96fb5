#pragma once

#include <atomic>

#include "search/jobs/schedule.hpp"
#include "search/loop/progress.hpp"

namespace tilesmith {

using ProblemTask = std::function<void(std::size_t problem, const ProgressListener& report)>;

/// Runs `task` for each problem as `schedule` allows, each on a thread of its own, and keeps `searches` up to
/// date. `listener` is called on this thread. If one task throws, the others are interrupted, and this throws
/// the same.
void run_side_by_side(Schedule schedule, std::atomic<std::size_t>& searches, const ProblemTask& task,
                      const ProgressListener& listener);

}  // namespace tilesmith
