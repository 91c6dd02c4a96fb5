#pragma once

#include "core/config/config.hpp"
#include "core/kernel/limits.hpp"
#include "core/kernel/status.hpp"
#include "search/gpu/environment.hpp"
#include "search/space/candidate.hpp"

namespace tilesmith {

struct CheckOptions {
  std::string arch = "sm_90a";
  std::size_t compile = 0;  ///< Candidates of each family.
  std::vector<std::string> only;
};

struct CompiledCandidate {
  Candidate candidate;
  Status status = Status::ok;  ///< `ok`, `pruned`, `compile_failed`, `launch_failed` or `timed_out`.
  std::string message;
  std::optional<Resources> resources;  ///< Set if it compiled.
  std::string code_digest;             ///< Likewise. It covers the instructions and the launches' sizes.
};

struct FamilyCheck {
  struct RuleCount {
    std::string rule, why;
    double removed = 0;
  };

  std::string name;
  double combinations = 0, candidates = 0;
  bool estimated = false, sampled = false, at_least = false;
  std::vector<RuleCount> rules;
  std::vector<CompiledCandidate> compiles;
  std::string error;  ///< Set if candidates were to be compiled and none could be, or launched.
};

struct ProblemCheck {
  std::string name;
  std::vector<FamilyCheck> families;
  std::string reference_error;
  std::vector<std::string> notes;  ///< What was not checked, or is not honoured.
  std::optional<NetworkProblem> network;
  bool is_in_network = false;  ///< As in Problem.

  bool passed() const;
};

/// Validates a config and counts its spaces. Needs no GPU.
std::vector<ProblemCheck> check_config(const Config& config, const Environment& environment,
                                       const CheckOptions& options);

}  // namespace tilesmith
