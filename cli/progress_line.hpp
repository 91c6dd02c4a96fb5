#pragma once

#include "core/base/stopwatch.hpp"
#include "search/loop/progress.hpp"

namespace tilesmith::cli {

/// Progress on standard error: a line for each finished problem, and one bar for the whole run. The bar is
/// redrawn on a terminal, and repeated every few seconds in a log.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress);

 private:
  bool on_terminal_;
  bool line_open_ = false;
  std::optional<Stopwatch> since_shown_;
};

}  // namespace tilesmith::cli
