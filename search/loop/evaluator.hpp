#pragma once

#include <memory>

#include "core/config/settings.hpp"
#include "core/worker/device_turns.hpp"
#include "search/space/space.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

class Store;

/// What the finals add to a problem's result.
struct Finals {
  std::vector<Placing> finalists;  ///< One for each that is still `ok`.
  std::vector<Placing> baselines;
  std::optional<Placing> portable, fallback;
  std::vector<std::string> notes;
  std::set<std::string> varied_scalars;  ///< As in ProblemResult.
  std::optional<PipelineLimit> limit;
  std::optional<NetworkResult> timeline;
  bool complete = true;  ///< False if a baseline was out of reach.

  std::optional<Workload> workload;
  std::string reference_binary;
  std::map<std::string, Binary> binaries;
};
TILESMITH_DECLARE_JSON(Finals);

/// A problem cannot be tuned at all. The others of its config still can.
class ProblemFailure : public Error {
 public:
  using Error::Error;
};

/// Turns one problem's candidates into trials, on a GPU or from a recording.
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  /// The key that a trial of this candidate would have.
  virtual std::string key(const Candidate& candidate) const = 0;

  /// Identifies what candidates are checked against.
  virtual std::string reference() const { return {}; }

  /// How many candidates to keep submitted, so that `collect` need not wait.
  virtual std::size_t look_ahead() const = 0;
  /// The same for a strategy that does not learn from results, and so loses nothing by running far ahead.
  virtual std::size_t blind_look_ahead() const { return look_ahead(); }
  virtual void submit(const Candidate& candidate) = 0;

  /// Work that must precede `collect` and is not charged to the budget.
  virtual void set_up() {}

  /// Starts on what the finals will need whoever wins.
  virtual void expect_finals() {}

  /// False while `collect` would have to wait for a compile. Only asked while something is submitted.
  virtual bool can_collect() const { return true; }

  /// The trial of any submitted candidate. One slower than `give_up_us` gets fewer samples. Its
  /// `search_s` is the time for which it kept the GPU from other problems.
  virtual Trial collect(std::optional<double> give_up_us) = 0;

  /// Forgets what was submitted and not collected.
  virtual void abandon() = 0;

  /// Gives each trial a Reading for each of `metrics`, or fails it.
  virtual void profile(const std::vector<Trial*>& trials, const std::vector<std::string>& metrics) = 0;

  /// What the finals depend on besides the trials. They are held again when it changes.
  virtual std::string race_conditions() { return {}; }

  /// Races the finalists and the baselines. Updates the finalists' samples and metrics, or fails them.
  virtual Finals race(const std::vector<Trial*>& finalists) = 0;
};

/// What one of several GPUs or ranks has done in this run.
struct Share {
  int rank = 0;
  std::string host;
  std::optional<int> device;  ///< None in a replay.
  std::int64_t trials = 0;
};

/// Where a run's trials come from.
struct Source {
  DeviceInfo device;
  std::string compiler;
  /// Changes whenever measurements would: with the GPU model and compiler, or the recording.
  std::string identity;
  std::optional<int> ordinal;  ///< Of the GPU. None for a recording.

  bool replayed() const { return !ordinal; }
};

/// Where the time of this process's GPUs and compilers has gone.
struct Usage {
  ActivitySeconds gpu_s;  ///< The mean of the GPUs.
  double compile_s = 0;   ///< The sum of the compile processes.
  std::size_t compilers = 0;
};

/// Gives the evaluators of a run's problems. Each may be used on a thread of its own.
class Backend {
 public:
  virtual ~Backend() = default;

  const Source& source() const { return source_; }

  /// The candidates that can be evaluated. Throws an InputError if the problem cannot be tuned here.
  virtual Space space(const Problem& problem) const = 0;

  /// Starts on what this problem will need when its turn comes. It must outlive the backend's use.
  virtual void foresee(const Problem& /*problem*/) {}

  /// Its arguments must outlive it. Only a composite problem needs the `store`, for the winners that it runs.
  virtual std::unique_ptr<Evaluator> evaluator(const Problem& problem, const Space& space,
                                               const Store* store) = 0;

  /// How many candidates keep it busy.
  virtual std::size_t look_ahead() const { return 1; }
  virtual Usage usage() const { return {}; }

  /// Empty unless several GPUs or ranks share the work.
  virtual std::vector<Share> shares() const { return {}; }

 protected:
  Source source_;
};

using Backends = std::vector<std::unique_ptr<Backend>>;

}  // namespace tilesmith
