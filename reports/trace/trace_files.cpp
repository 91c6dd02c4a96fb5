#include "reports/trace/trace_files.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/trace/folder.hpp"
#include "reports/html/page.hpp"
#include "reports/trace/summary.hpp"
#include "reports/trace/summary_text.hpp"
#include "reports/trace/timeline.hpp"
#include "reports/values/value_text.hpp"

namespace tilesmith::trace {

Json write_trace_files(const std::filesystem::path& folder) {
  const Trace trace = read_trace(folder);
  Json summary = summarize(trace);
  write_atomically(folder / output::kText, summary_text(summary, false));
  write_atomically(folder / output::kCsv, summary_csv({&summary, 1}));
  write_atomically(folder / output::kJson, json_text(summary) + '\n');
  write_atomically(folder / output::kPage, format_page({{"traces", Json::array({summary})}}));

  if (summary.contains("values")) {
    write_atomically(folder / output::kValues, json_text(summary["values"]) + '\n');
    write_atomically(folder / output::kGraph, values::graph_dot(summary["values"]));
  }

  // It is too large to build in memory.
  const std::filesystem::path timeline = folder / output::kTimeline;
  std::ofstream out(timeline, std::ios::binary);
  write_timeline(trace, out);
  if (out.flush()) return summary;
  const std::string cause = errno_text();
  std::error_code ignored;
  std::filesystem::remove(timeline, ignored);
  throw Error("cannot write " + timeline.string() + ": " + cause);
}

}  // namespace tilesmith::trace
