#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/base/outputs.hpp"
#include "tracer/reports/slice.hpp"

namespace tilesmith {

struct ReportOptions {
  std::vector<std::filesystem::path> runs;  ///< Folders of `tune`, or of `trace`.
  /// "html" or "csv"; for runs also "t4"; for traces also "json", "text", "timeline", "config" or "dot"
  std::string format;
  std::vector<std::string> only;
  values::Slice slice;
};

struct TrialReport {
  std::string text;
  std::size_t problems = 0, trials = 0, traces = 0;
  bool is_json = false;
};

namespace trace {
/// Writes summary.txt, summary.csv, summary.json, report.html and timeline.json beside a folder's .trace
/// files, and gives the summary.
Json write_trace_files(const std::filesystem::path& folder, Outputs& outputs);

/// The file of `trace --config`. Make this before the program runs, as it claims the name.
class ConfigFile {
 public:
  ConfigFile(const std::filesystem::path& path, const std::vector<std::string>& command);

  /// Gives the number of layers, and notes for the user. Without a layer, it writes nothing.
  std::pair<std::size_t, std::vector<std::string>> write(const Json& summary);

 private:
  std::filesystem::path path_;
  Outputs outputs_;
};
}  // namespace trace

/// The format that a file of this name should get.
std::string format_for(const std::filesystem::path& out, const std::vector<std::filesystem::path>& runs);

/// The command whose file `out` is: "report", unless this only makes one of the folder's own files again.
std::string owner_of_report(const std::filesystem::path& out, const ReportOptions& options);

/// The current trials of some runs, finished or not, and the summaries of some traces.
TrialReport report_trials(const ReportOptions& options);

}  // namespace tilesmith
