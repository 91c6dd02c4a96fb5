#pragma once

#include "core/base/stopwatch.hpp"
#include "core/config/config.hpp"
#include "search/gpu/environment.hpp"
#include "search/jobs/schedule.hpp"
#include "search/loop/problem_search.hpp"

namespace tilesmith {

class Cluster;

struct TuneOptions {
  std::filesystem::path out;
  std::optional<std::filesystem::path> replay;
  std::vector<std::string> only;
  std::vector<std::filesystem::path> warm_start;  ///< Earlier runs or recordings.
  bool paced = false;                             ///< A replay waits out the recorded times.
  Cluster* cluster = nullptr;                     ///< The MPI job of which this process is a rank, if any.
};

struct RunResult {
  DeviceInfo device;
  bool replayed = false;
  bool interrupted = false;
  double seconds = 0;
  double starting_s = 0;  ///< Reading the config and opening the GPU.
  Usage usage;
  std::vector<ProblemResult> problems;  ///< Those that were chosen and finished.
  std::vector<Share> shares;
};

/// Why some problems cannot be tuned, by their names.
using Refusals = std::map<std::string, std::string>;

/// What the ranks other than 0 do while it runs a TuneJob. It never touches `options.out`.
void assist_tuning(const Config& config, const Environment& environment, const TuneOptions& options);

/// One run of `tune`.
class TuneJob {
 public:
  /// Finds all bad input before it measures anything or touches `options.out`. `config` must outlive the job.
  TuneJob(const Config& config, const Environment& environment, const TuneOptions& options);

  /// Calls `listener` on this thread.
  RunResult run(const ProgressListener& listener = {});

  const std::vector<Problem>& problems() const { return problems_; }
  const Store& store() const { return *store_; }

 private:
  const SearchSettings& settings_of(const Problem& problem) const;
  std::vector<Budget::Account> accounts(const Winners& winners) const;
  Schedule schedule() const;

  Stopwatch watch_;
  const SearchSettings& settings_;
  SearchSettings composite_settings_;
  Catalog catalog_;
  StrategyRegistry strategies_;
  History history_;
  std::vector<Problem> problems_;
  std::unique_ptr<Backend> backend_;
  std::vector<const Problem*> chosen_;
  std::vector<double> device_bytes_;  ///< For each of those.
  Refusals refusals_;
  std::filesystem::path winners_dir_;
  std::optional<Store> store_;
};

}  // namespace tilesmith
