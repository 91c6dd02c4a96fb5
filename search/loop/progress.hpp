#pragma once

#include <functional>
#include <optional>
#include <string>

namespace tilesmith {

struct Progress {
  enum class Stage { searching, racing, done };

  std::string problem;
  std::size_t number = 0, problems = 0;  ///< The problem's place in the run, from 1.
  Stage stage = Stage::searching;
  std::size_t trials = 0, resumed = 0;
  std::optional<double> best_us;
  std::string best_family;
  std::optional<double> seconds_left;  ///< Of this problem's search.

  double share_searched = 0;

  std::size_t problems_done = 0;
  double share_done = 0;                   ///< Of the whole run, roughly.
  std::optional<double> run_seconds_left;  ///< Nothing until it can be told.
};

using ProgressListener = std::function<void(const Progress&)>;

}  // namespace tilesmith
