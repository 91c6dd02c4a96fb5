#include "reports/run_files.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reports/html/page.hpp"
#include "reports/html/report_data.hpp"
#include "reports/profile/profile_json.hpp"
#include "reports/report_file.hpp"
#include "search/recordings/recording.hpp"

namespace tilesmith {
namespace {

constexpr const char *kBestFile = "best.toml", *kPageFile = "report.html";
constexpr const char *kRecordingFile = "recording.t4.json", *kBenchmarkFile = "benchmark.json";

Paths inputs_of_tuning(const Config& config, const TuneOptions& options) {
  Paths inputs = options.warm_start;
  inputs.push_back(config.file());
  if (options.replay) inputs.push_back(*options.replay);
  return inputs;
}

Recording recording_of_run(const std::vector<ProblemResult>& results, std::vector<RunProblem> problems) {
  Recording recording{results.front().device, results.front().compiler, results.front().replayed, {}};
  for (const ProblemResult& result : results) {
    std::vector<Trial>& trials = std::ranges::find(problems, result.name, &RunProblem::name)->trials;
    recording.problems.push_back({result.name, result.sizes, std::move(trials), result.baselines});
  }
  return recording;
}

}  // namespace

TuneOutputs::TuneOutputs(const Config& config, const TuneOptions& options)
    : config_(config), folder_(options.out), outputs_(folder_, "tune", inputs_of_tuning(config, options)) {
  // Without a store beside them, even files of tilesmith are copies that someone put here.
  std::error_code ignored;
  const bool is_a_run = std::filesystem::exists(folder_ / "trials.db", ignored);
  outputs_.claim(kBestFile, is_a_run ? begins_with("# Written by `tilesmith tune`") : nullptr);
  for (const char* name : {kPageFile, kRecordingFile, kBenchmarkFile})
    outputs_.claim(name, is_a_run ? resembles_report : nullptr);
}

std::vector<std::string> TuneOutputs::write(const TuneJob& job) {
  const std::vector<ProblemResult> results = job.store().current_results();
  outputs_.write(kBestFile, format_best_toml(config_, job.problems(), results, folder_));
  std::vector<RunProblem> problems = read_problems(job.store(), "");
  outputs_.write(kPageFile, format_page(report_data(problems)));

  // Where there is nothing to write, the file of an earlier run would no longer be true.
  if (results.empty()) {
    outputs_.remove(kRecordingFile);
  } else {
    outputs_.write(kRecordingFile, format_recording(recording_of_run(results, std::move(problems))));
  }
  if (std::ranges::all_of(results, [](const ProblemResult& result) { return result.finalists.empty(); })) {
    outputs_.remove(kBenchmarkFile);
  } else {
    outputs_.write(kBenchmarkFile, format_benchmark_json(job.store(), results));
  }
  return outputs_.notes();
}

ProfileOutputs::ProfileOutputs(const std::filesystem::path& run)
    : run_(run), page_(run, "tune"), profiles_(run, "profile") {
  page_.claim(kPageFile, resembles_report);
  // Profiles that are damaged are made again, and `write` keeps the old file.
  if (!read_file(run / kProfilesFile).value_or("").starts_with(R"({"problems":)"))
    profiles_.claim(kProfilesFile);
}

std::vector<std::string> ProfileOutputs::write(const Profiles& profiles) {
  profiles_.write(kProfilesFile, format_kept_profiles(profiles, run_));
  page_.write(kPageFile, format_page(report_data(read_problems(Store(run_, Store::Access::read), ""))));
  std::vector<std::string> notes = profiles_.notes();
  notes.insert(notes.end(), page_.notes().begin(), page_.notes().end());
  return notes;
}

}  // namespace tilesmith
