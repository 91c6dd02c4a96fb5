#include "search/store/records.hpp"

#include <numeric>

#include "core/base/digest.hpp"
#include "core/base/serialize.hpp"
#include "core/base/statistics.hpp"

namespace tilesmith {

TILESMITH_JSON_FIELDS(Origin, device, compiler, replayed, sizes)
TILESMITH_JSON_FIELDS(Placing, name, label, candidate, samples_us, cache, metrics, plan, binary, vendor,
                      serves_other_sizes, serves_larger_sizes, least_size, largest_size, alignment)
TILESMITH_JSON_FIELDS(FailureGroup, status, count, example)
TILESMITH_JSON_FIELDS(PipelineLimit, copy_us, compute_us)
TILESMITH_JSON_FIELDS(StepResult, step, kernel, overlaps, time_us, alone_us, floor_us, launches, prefetched)
TILESMITH_JSON_FIELDS(NetworkResult, steps, time_us, start_us, floor_us, launches, workspace_bytes, error,
                      allowed_error)
TILESMITH_JSON_FIELDS(ProblemResult, name, plugin, sizes, fingerprint, key, device, compiler, replayed,
                      evidence, candidates, candidates_at_least, ok_trials, failures, finalists, baselines,
                      front, portable, error, notes, flops, bytes, roofline_us, peak_flops, objective_metrics,
                      workload, reference_binary, pipeline, layers_key, limit, family_times_us,
                      varied_scalars, network, timeline, is_in_network, fallback)

std::vector<std::string> ProblemResult::parts() const {
  std::vector<std::string> names;
  if (pipeline) {
    for (const std::vector<std::string>& sizes : pipeline->problems)
      names.insert(names.end(), sizes.begin(), sizes.end());
  }
  if (network) {
    for (const NetworkStep& step : network->steps) add_once(names, step.problem);
  }
  return names;
}

std::string ProblemResult::key_of_parts(const std::vector<ProblemResult>& results) const {
  if (!is_composite()) return {};
  std::string all;
  for (const std::string& part : parts()) {
    const auto result = std::ranges::find(results, part, &ProblemResult::name);
    if (result == results.end() || result->finalists.empty()) continue;
    all += result->fingerprint;
    // A network may run any of a layer's finalists.
    for (std::size_t i = 0; i < (network ? result->finalists.size() : 1); ++i)
      all += result->finalists[i].candidate->identity();
    if (result->timeline) all += json_text(*result->timeline);
  }
  return digest(all);
}

bool Trial::ran_out_of_memory() const {
  // The kernel's OOM killer sends SIGKILL.
  return is_out_of_memory(message) || message.find("died: Killed") != std::string::npos;
}

double Trial::recorded_s() const {
  return compile_s + std::reduce(samples_us.begin(), samples_us.end()) / 1e6;
}

void Trial::set_samples(std::vector<double> samples) {
  samples_us = std::move(samples);
  metrics[kTimeMetric] = {.value = median(samples_us)};
}

std::optional<double> time_of(const Trial& trial) {
  return trial.status == Status::ok ? value_of(trial.metrics, kTimeMetric) : std::nullopt;
}

Placing placing_of(const Trial& trial) {
  return {.name = trial.candidate.family,
          .label = trial.candidate.params_text(),
          .candidate = trial.candidate,
          .samples_us = trial.samples_us,
          .metrics = trial.metrics};
}

double Placing::time_us() const {
  return median(samples_us);
}

std::optional<double> ProblemResult::speedup() const {
  if (finalists.empty() || baselines.empty()) return std::nullopt;
  return baselines.front().time_us() / finalists.front().time_us();
}

bool ProblemResult::ties_with_winner(const Placing& other) const {
  return !finalists.empty() && is_tie(finalists.front().samples_us, other.samples_us);
}

std::optional<double> ProblemResult::roofline_share() const {
  if (finalists.empty() || !roofline_us) return std::nullopt;
  return *roofline_us / finalists.front().time_us();
}

}  // namespace tilesmith
