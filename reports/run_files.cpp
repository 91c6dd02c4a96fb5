#include "reports/run_files.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reports/benchmark_report.hpp"
#include "reports/best_toml.hpp"
#include "reports/html/page.hpp"
#include "reports/html/report_data.hpp"
#include "reports/profile/kept_profiles.hpp"
#include "search/replay/recording.hpp"

namespace tilesmith {

void write_run_files(const Config& config, const TuneJob& job, const std::filesystem::path& folder) {
  const std::vector<ProblemResult> results = job.store().current_results();
  write_atomically(folder / "best.toml", format_best_toml(config, job.problems(), results, folder));
  std::vector<RunProblem> problems = read_problems(job.store(), "");
  write_atomically(folder / "report.html", format_page(report_data(problems)));
  if (results.empty()) {  // Those of an earlier run would no longer be true.
    for (const char* name : {"recording.t4.json", "benchmark.json"}) std::filesystem::remove(folder / name);
    return;
  }

  Recording recording{results.front().device, results.front().compiler, results.front().replayed, {}};
  for (const ProblemResult& result : results) {
    std::vector<Trial>& trials = std::ranges::find(problems, result.name, &RunProblem::name)->trials;
    recording.problems.push_back({result.name, result.sizes, std::move(trials), result.baselines});
  }
  write_atomically(folder / "recording.t4.json", format_recording(recording));

  // Google Benchmark writes nothing without a benchmark, and an earlier report would no longer be true.
  if (std::all_of(results.begin(), results.end(),
                  [](const ProblemResult& result) { return result.finalists.empty(); })) {
    std::filesystem::remove(folder / "benchmark.json");
  } else {
    write_atomically(folder / "benchmark.json", format_benchmark_json(job.store(), results));
  }
}

void add_profiles_to_run(const Profiles& profiles, const std::filesystem::path& folder) {
  keep_profiles(profiles, folder);
  write_atomically(folder / "report.html",
                   format_page(report_data(read_problems(Store(folder, Store::Access::read), ""))));
}

}  // namespace tilesmith
