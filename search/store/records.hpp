#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/config/problem.hpp"
#include "core/measure/device.hpp"
#include "search/space/candidate.hpp"

// What a run keeps. These are stored by field name, so fields may be added but never renamed.

namespace tilesmith {

struct Trial {
  std::string key;  ///< Covers everything that the outcome depends on.
  Candidate candidate;
  Status status = Status::ok;
  std::string message;
  std::vector<double> samples_us;
  Metrics metrics;
  double compile_s = 0;
  double search_s = 0;    ///< The budget used since the trial before.
  double timeout_s = 0;   ///< The deadline that it had.
  std::string reference;  ///< Identifies what it was checked against.

  void fail(Status why, std::string text) {
    status = why;
    message = std::move(text);
  }

  /// True if its outputs were right, whatever `require` says of it.
  bool is_verified() const { return status == Status::ok || status == Status::rejected; }

  /// True if it failed for want of memory, which may have been another program's doing.
  bool ran_out_of_memory() const;

  /// What its compile and its samples took.
  double recorded_s() const;

  /// Also sets the time metric, to their median.
  void set_samples(std::vector<double> samples);
};

/// What a problem's trials were measured on, and at which sizes.
struct Origin {
  DeviceInfo device;
  std::string compiler;
  bool replayed = false;
  std::string sizes;  ///< As in Problem.
};
TILESMITH_DECLARE_JSON(Origin);

/// Nothing unless it is `ok`.
std::optional<double> time_of(const Trial& trial);

/// A finalist or a baseline after the race, with all that it takes to run it again.
struct Placing {
  std::string name;   ///< The family or the baseline.
  std::string label;  ///< The parameters or the algorithm.
  std::optional<Candidate> candidate;
  std::vector<double> samples_us;
  std::string cache;
  Metrics metrics;

  std::optional<Plan> plan;
  std::string binary;  ///< A key into the store's binaries.
  std::optional<VendorCall> vendor;
  bool serves_other_sizes = false;            ///< It passed at the edge sizes below the tuned one.
  bool serves_larger_sizes = false;           ///< And at those above, of which there was one at least.
  std::int64_t least_size = 1;                ///< It says nothing of smaller sizes.
  std::optional<std::int64_t> largest_size;   ///< The largest at which it passed. Format 1 may lack it.
  std::int64_t alignment = kBufferAlignment;  ///< The least at which it passed.

  double time_us() const;
  /// Whether launches outside the timer rewrite its weights. A replay has no plan, and does not know.
  bool packs_weights() const { return plan && !plan->prepare.empty(); }
};
TILESMITH_DECLARE_JSON(Placing);

Placing placing_of(const Trial& trial);

/// The trials that ended with one status other than `ok`.
struct FailureGroup {
  Status status = Status::wrong;
  std::int64_t count = 0;
  std::string example;  ///< A candidate and its message.
};
TILESMITH_DECLARE_JSON(FailureGroup);

/// What a pipeline's copies and its layers take, each with the GPU to itself.
struct PipelineLimit {
  double copy_us = 0, compute_us = 0;

  double time_us() const { return std::max(copy_us, compute_us); }
};
TILESMITH_DECLARE_JSON(PipelineLimit);

/// A step of a network, as the race in place has settled it.
struct StepResult {
  std::size_t step = 0;   ///< Its place in NetworkProblem::steps.
  Candidate kernel;       ///< One of its layer's finalists.
  bool overlaps = false;  ///< Its first launch overlaps the step before it.
  double time_us = 0;     ///< What it adds to the time of the steps before it.
  double alone_us = 0;    ///< What that kernel took in its layer's own race.
  std::optional<double> floor_us;
  std::int64_t launches = 0;
  std::size_t prefetched = 0;  ///< One of its launches prefetches the weights of so many steps, from it on.
};
TILESMITH_DECLARE_JSON(StepResult);

/// A network's whole forward pass.
struct NetworkResult {
  std::vector<StepResult> steps;  ///< In running order.
  double time_us = 0;
  double start_us = 0;             ///< Unfused, with each layer's own winner.
  std::optional<double> floor_us;  ///< The sum of the steps' floors.
  std::int64_t launches = 0;
  std::int64_t workspace_bytes = 0;  ///< At the tuned batch.
  /// The RMS error against the unfused network in f32, as a share of that output's RMS. They are for the
  /// output that comes nearest to its limit.
  double error = 0, allowed_error = 0;
};
TILESMITH_DECLARE_JSON(NetworkResult);

struct ProblemResult {
  std::string name;
  std::string plugin;
  std::string sizes;        ///< As in Problem.
  std::string fingerprint;  ///< Covers the problem, its kernels, the objective and the device.
  std::string key;  ///< Adds the trials that were ranked. Empty if a later run could add to this result.
  DeviceInfo device;
  std::string compiler;
  bool replayed = false;
  Evidence evidence = Evidence::reference;
  std::set<std::string> varied_scalars;  ///< The `runtime` scalars that were checked at other values too.

  double candidates = 0;
  bool candidates_at_least = false;  ///< There may be far more.
  std::int64_t ok_trials = 0;
  std::vector<FailureGroup> failures;

  std::vector<Placing> finalists;  ///< The winner first. If there is none, `error` says why.
  std::vector<Placing> baselines;  ///< The fastest first.
  std::vector<Placing> front;  ///< With several objectives: the trials that no other beats on all of them.
  std::optional<Placing> portable, fallback;
  std::string error;
  std::vector<std::string> notes;

  double flops = 0, bytes = 0;
  std::optional<double> roofline_us;
  double peak_flops = 0;  ///< The device's, each second and at this precision. 0 if unknown.
  std::vector<std::string> objective_metrics;
  std::optional<Workload> workload;
  std::string reference_binary;

  std::optional<PipelineProblem> pipeline;
  std::optional<NetworkProblem> network;
  std::optional<NetworkResult> timeline;          ///< Set for a network that has a winner.
  bool is_in_network = false;                     ///< As in Problem.
  std::string layers_key;                         ///< What `key_of_parts` gave when it was tuned.
  std::optional<PipelineLimit> limit;             ///< It is also the pipeline's `roofline_us`.
  std::map<std::string, double> family_times_us;  ///< The fastest trial in each family.

  /// As in Problem.
  bool is_composite() const { return pipeline || network; }
  /// The names of the problems whose kernels it runs.
  std::vector<std::string> parts() const;
  /// Covers the winners among `results` that it runs. Empty unless it is composite.
  std::string key_of_parts(const std::vector<ProblemResult>& results) const;

  /// Against the fastest baseline.
  std::optional<double> speedup() const;
  bool ties_with_winner(const Placing& other) const;
  std::optional<double> roofline_share() const;
};
TILESMITH_DECLARE_JSON(ProblemResult);

}  // namespace tilesmith
