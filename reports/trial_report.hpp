#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilesmith {

struct ReportOptions {
  std::vector<std::filesystem::path> runs;
  std::string format;  ///< "html", "t4" or "csv"
  std::vector<std::string> only;
};

struct TrialReport {
  std::string text;
  std::size_t problems = 0, trials = 0;
};

/// The format that a file of this name should get.
std::string format_for(const std::filesystem::path& out);

/// The current trials of some runs, finished or not.
TrialReport report_trials(const ReportOptions& options);

/// Writes it to `out`, which may not be a run's store.
void write_report(const TrialReport& report, const std::filesystem::path& out);

}  // namespace tilesmith
