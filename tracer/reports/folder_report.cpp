#include "tracer/reports/folder_report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/text.hpp"
#include "reports/html/page.hpp"
#include "reports/html/report_data.hpp"
#include "reports/trial_formats.hpp"
#include "tracer/folder.hpp"
#include "tracer/reports/layer_config.hpp"
#include "tracer/reports/summary.hpp"
#include "tracer/reports/summary_text.hpp"
#include "tracer/reports/timeline.hpp"
#include "tracer/reports/value_summary.hpp"

namespace tilesmith {
namespace {

/// Any format but html. A timeline is read from `first`, the folder of the first summary.
std::string format_traces(const std::string& format, const std::vector<Json>& summaries,
                          const std::filesystem::path& first) {
  const bool has_only_values =
      std::ranges::all_of(summaries, [](const Json& one) { return one.contains("values"); });
  if (has_only_values && (format == "csv" || format == "timeline" || format == "config"))
    throw InputError("a trace of values has no times; write it as html, json, text or dot");
  if (format == "csv") return trace::summary_csv(summaries);
  if (format == "json") return json_text({{"traces", summaries}}) + '\n';
  if (format == "dot") {
    if (summaries.size() != 1 || !summaries[0].contains("values"))
      throw InputError("dot is for a single trace that was made with --values");
    return values::graph_dot(summaries[0]["values"]);
  }
  if (format == "config") {
    Json calls = Json::array();
    for (const Json& summary : summaries)
      calls.insert(calls.end(), summary["library_calls"].begin(), summary["library_calls"].end());
    trace::LayerConfig config = trace::config_of_calls(calls);
    if (config.layers == 0)
      throw InputError("no call in this trace is a matrix product or a convolution that can be tuned");
    return std::move(config.text);
  }
  std::ostringstream text;
  if (format == "text") {
    for (const Json& summary : summaries)
      text << (&summary == summaries.data() ? "" : "\n") << trace::summary_text(summary, false);
  } else if (format == "timeline" && summaries.size() == 1) {
    trace::write_timeline(trace::read_trace(first), text);
  } else {
    throw InputError(
        "traces can be written as html, csv, json, text or config, and a single one as a timeline");
  }
  return std::move(text).str();
}

}  // namespace

Json trace::write_trace_files(const std::filesystem::path& folder, Outputs& outputs) {
  const Trace trace = read_trace(folder);
  Json summary = summarize(trace);
  outputs.write(output::kText, summary_text(summary, false));
  outputs.write(output::kCsv, summary_csv({&summary, 1}));
  outputs.write(output::kJson, json_text(summary) + '\n');
  outputs.write(output::kPage, format_page({{"traces", Json::array({summary})}}));

  if (summary.contains("values")) {
    outputs.write(output::kValues, json_text(summary["values"]) + '\n');
    outputs.write(output::kGraph, values::graph_dot(summary["values"]));
  }

  outputs.stream(output::kTimeline, [&trace](std::ostream& out) { write_timeline(trace, out); });
  return summary;
}

trace::ConfigFile::ConfigFile(const std::filesystem::path& path, const std::vector<std::string>& command)
    : path_(std::filesystem::is_symlink(path) ? std::filesystem::weakly_canonical(path) : path),
      outputs_(path_.parent_path(), "trace", {command.begin(), command.end()}) {
  if (extension_of(path) != ".toml")
    throw InputError(path.string() + ": --config needs a name that ends in .toml");
  outputs_.claim(path_.filename());
}

std::pair<std::size_t, std::vector<std::string>> trace::ConfigFile::write(const Json& summary) {
  LayerConfig config = config_of_calls(summary["library_calls"]);
  if (config.layers > 0) outputs_.write(path_.filename(), config.text);
  config.notes.insert(config.notes.end(), outputs_.notes().begin(), outputs_.notes().end());
  return {config.layers, std::move(config.notes)};
}

std::string format_for(const std::filesystem::path& out, const Paths& runs) {
  const std::string extension = extension_of(out);
  if (extension == ".csv") return "csv";
  if (!std::ranges::all_of(runs, trace::holds_trace)) return extension == ".json" ? "t4" : "html";
  if (out.filename() == "timeline.json") return "timeline";
  if (extension == ".toml") return "config";
  if (extension == ".dot" || extension == ".gv") return "dot";
  return extension == ".json" ? "json" : extension == ".txt" ? "text" : "html";
}

std::string owner_of_report(const std::filesystem::path& out, const ReportOptions& options) {
  namespace output = trace::output;
  static const std::map<std::string, const char*> own_files{
      {"html", output::kPage}, {"text", output::kText},         {"csv", output::kCsv},
      {"json", output::kJson}, {"timeline", output::kTimeline}, {"dot", output::kGraph}};
  const auto own = own_files.find(options.format);
  std::error_code missing;
  if (options.runs.size() != 1 || own == own_files.end() || out.filename() != own->second ||
      !std::filesystem::equivalent(std::filesystem::absolute(out).parent_path(), options.runs.front(),
                                   missing))
    return "report";
  if (trace::holds_trace(options.runs.front())) return "trace";
  return options.format == "html" ? "tune" : "report";
}

TrialReport report_trials(const ReportOptions& options) {
  Paths runs;
  std::vector<Json> traces;
  for (const std::filesystem::path& folder : options.runs) {
    if (trace::holds_trace(folder)) {
      traces.push_back(trace::summarize(trace::read_trace(folder)));
    } else {
      runs.push_back(folder);
    }
  }
  if (!options.slice.is_whole()) {
    if (traces.size() != 1 || !traces[0].contains("values"))
      throw InputError("--node, --object and --prune are for a single trace that was made with --values");
    traces[0]["values"] = values::sliced(traces[0]["values"], options.slice);
  }
  const std::vector<RunProblem> problems = read_runs(runs, options.only);
  TrialReport report{
      .problems = problems.size(),
      .traces = traces.size(),
      .is_json = options.format == "t4" || options.format == "json" || options.format == "timeline"};
  for (const RunProblem& problem : problems) report.trials += problem.trials.size();

  if (options.format == "html") {
    Json data = runs.empty() ? Json::object() : report_data(problems);
    if (!traces.empty()) data["traces"] = traces;
    report.text = format_page(data);
  } else if (runs.empty()) {
    report.text = format_traces(options.format, traces, options.runs.front());
  } else if (!traces.empty()) {
    throw InputError("only html can hold runs and traces together; report them apart");
  } else if (options.format == "csv") {
    report.text = format_trial_table(problems);
  } else if (options.format == "t4") {
    report.text = format_recording(recording_of(problems));
  } else {
    throw InputError("runs can be written as html, t4 or csv");
  }
  return report;
}

}  // namespace tilesmith
