#pragma once

#include "core/measure/network/workload.hpp"
#include "search/gpu/network/network_bundle.hpp"
#include "search/gpu/network/options.hpp"

namespace tilesmith {

/// Every step of a network with each of its layer's finalists, in one bundle for the worker.
class NetworkField {
 public:
  /// With `winners_only`, no other finalist is offered. Throws a ProblemFailure if an unfused step has no
  /// kernel. `problem` must outlive it.
  NetworkField(const Problem& problem, const std::vector<ProblemResult>& results, const Store& store,
               bool winners_only);

  const NetworkOptions& options() const { return options_; }
  const std::vector<std::string>& notes() const { return notes_; }

  /// Without its references.
  NetworkWorkload workload() const;
  NetworkEntry entry(const NetworkChoice& choice) const;
  /// The steps and their sums, without any time that is measured in place.
  NetworkResult describe(const NetworkChoice& choice) const;

 private:
  struct Contender {
    Placing placing;
    std::size_t layer = 0;  ///< In the bundle.
  };

  /// For each step that runs.
  std::vector<StepWeights> weights_of(const NetworkChoice& choice) const;
  std::vector<Contender> contenders_of(const Problem& part, const ProblemResult& result, const Store& store,
                                       bool winners_only);

  const NetworkProblem& network_;
  runtime::NetworkInfo info_;
  NetworkOptions options_;
  // For each layer of the options.
  std::vector<std::vector<Contender>> contenders_;
  std::vector<std::optional<double>> floors_us_;
  std::vector<std::size_t> first_steps_;  ///< For each step, its place in the bundle with the first kernel.
  std::vector<std::string> notes_;
  bool bits_vary_ = false;
};

/// The worker's terms for a bundle of this network, and for one of its schedules.
NetworkWorkload workload_of(const NetworkProblem& network, const runtime::NetworkInfo& info);
NetworkEntry entry_of(const runtime::NetworkInfo::Schedule& schedule);

/// How many runs make a lap long enough for its two events not to matter.
std::int64_t runs_in_a_lap(double run_us);

}  // namespace tilesmith
