#pragma once

#include "core/base/outputs.hpp"
#include "core/config/config.hpp"
#include "search/jobs/profile.hpp"
#include "search/jobs/tune.hpp"
#include "search/store/records.hpp"
#include "search/store/store.hpp"

// Each constructor claims its files, as `Outputs` does, so it comes before any work. Each `write` gives the
// notes of `Outputs`.

namespace tilesmith {

/// best.toml, report.html, benchmark.json and recording.t4.json.
class TuneOutputs {
 public:
  /// `config` must outlive this.
  TuneOutputs(const Config& config, const TuneOptions& options);

  /// Covers all of the config's problems that have a result, from this run or an earlier one.
  std::vector<std::string> write(const TuneJob& job);

 private:
  const Config& config_;
  std::filesystem::path folder_;
  Outputs outputs_;
};

/// A run's profile.json, and its report.html, which shows those profiles.
class ProfileOutputs {
 public:
  explicit ProfileOutputs(const std::filesystem::path& run);

  std::vector<std::string> write(const Profiles& profiles);

 private:
  std::filesystem::path run_;
  Outputs page_, profiles_;
};

/// The config with each problem that has a winner pinned to it. Paths are rewritten to work from `folder`.
std::string format_best_toml(const Config& config, const std::vector<Problem>& problems,
                             const std::vector<ProblemResult>& results, const std::filesystem::path& folder);

/// The race of each of the store's results in Google Benchmark's JSON format, a repetition for each round.
/// The library is not used, as it would also run and then clear the benchmarks of a program that calls the
/// API.
std::string format_benchmark_json(const Store& store, const std::vector<ProblemResult>& results);

}  // namespace tilesmith
