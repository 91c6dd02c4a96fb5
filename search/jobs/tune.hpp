#pragma once

#include "core/config/config.hpp"
#include "core/support/stopwatch.hpp"
#include "search/gpu/environment.hpp"
#include "search/loop/evaluator.hpp"
#include "search/loop/progress.hpp"
#include "search/store/store.hpp"

namespace tilesmith {

struct TuneOptions {
  std::filesystem::path out;
  std::optional<std::filesystem::path> replay;
  std::vector<std::string> only;
};

struct RunResult {
  DeviceInfo device;
  bool replayed = false;
  bool interrupted = false;
  double seconds = 0;
  std::vector<ProblemResult> problems;  ///< Those that were chosen and finished.
};

/// One run of `tune`.
class TuneJob {
 public:
  /// Finds all bad input before it measures anything or touches `options.out`. `config` must outlive the job.
  TuneJob(const Config& config, const Environment& environment, const TuneOptions& options);

  RunResult run(const ProgressListener& listener = {});

  const std::vector<Problem>& problems() const { return problems_; }
  const Store& store() const { return *store_; }

 private:
  std::optional<double> budget_s(double spent_s, std::size_t problems_left) const;

  Stopwatch watch_;
  const SearchSettings& settings_;
  Catalog catalog_;
  std::unique_ptr<Backend> backend_;
  std::vector<Problem> problems_;
  std::vector<const Problem*> chosen_;
  std::optional<Store> store_;
};

}  // namespace tilesmith
