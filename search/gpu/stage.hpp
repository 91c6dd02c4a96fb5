#pragma once

#include "core/config/problem.hpp"
#include "search/gpu/build.hpp"
#include "search/gpu/further_checks.hpp"
#include "search/gpu/rig.hpp"
#include "search/space/space.hpp"

namespace tilesmith {

/// One problem on a rig: its workload at any dynamic size, loaded when it is needed. Whoever shares
/// the rig with other threads must hold the GPU from loading until the entrants have left.
class Stage {
 public:
  Stage(Rig& rig, const Problem& problem, const Space& space, CacheMode cache);

  Rig& rig() const { return rig_; }
  const Problem& problem() const { return problem_; }
  std::int64_t tuned_size() const { return problem_.families.front().size; }
  const Workload& workload() const { return workload_; }
  const Program& reference() const { return reference_; }

  /// Covers the inputs, the reference, the tolerance and the cache mode.
  std::string workload_key(const Candidate& candidate) const;

  /// Covers the reference as it runs, with the values that it takes from the first candidate, and the further
  /// files and inputs.
  const std::string& reference_key() const { return reference_key_; }

  Workload workload_at(std::int64_t size) const;

  /// True unless the reference's own `valid_when` rules this size out.
  bool can_check_at(std::int64_t size) const;

  /// Starts to compile it ahead of all candidates, and keeps the result.
  const std::shared_future<Compiled>& prefetch(const Program& program);
  /// Throws a CandidateFault if it does not compile.
  const Binary& compile(const Program& program);

  /// Takes the GPU, with the workload of the tuned size on it.
  [[nodiscard]] std::unique_lock<DeviceTurns> hold(Activity activity);

  /// Does nothing if the rig still holds it. Throws a ProblemFailure if the reference does not compile or
  /// run. `files` are among the problem's `further_files`. The `length` is the tuned one by default.
  void load(std::int64_t size, const LayerFiles* files = nullptr, std::optional<std::int64_t> length = {});

  /// Loads the tuned size, and readies the checks. The device must hold no entrant.
  const FurtherChecks& further_checks();

  Build build(const Candidate& candidate, std::int64_t size) const;

  /// False if the GPU cannot launch it. Once it is compiled, this knows of textures and cooperative grids
  /// too.
  bool can_launch(const Candidate& candidate, std::int64_t size) const;

  /// Loads the workload, then compiles and verifies the candidate.
  Entrant enter(const Candidate& candidate, std::int64_t size);

  /// The same for a build, on the workload that is loaded.
  Entrant enter(const Build& made) { return enter(made, rig_.device()); }
  Entrant enter(const Build& made, Device& worker);

 private:
  std::string reference_name() const;

  Rig& rig_;
  const Problem& problem_;
  Assignment reference_values_;
  Workload workload_;
  Program reference_;
  FurtherChecks further_checks_;
  std::string reference_key_;
  std::map<std::string, std::shared_future<Compiled>> compiled_;

  std::shared_ptr<const RemoteDevice::Loaded> tuned_;  ///< So the worker keeps it.
  std::weak_ptr<const RemoteDevice::Loaded> other_;
  std::tuple<std::int64_t, const LayerFiles*, std::optional<std::int64_t>> other_of_;
};

}  // namespace tilesmith
