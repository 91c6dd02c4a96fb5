#include "search/gpu/network/field.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/config/network_state.hpp"
#include "core/runtime/archive.hpp"
#include "search/loop/evaluator.hpp"
#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

/// Fewer prefetches add fewer launches, but take more of L2 from the activations.
constexpr std::array<std::size_t, 3> kPrefetchBytes{2 << 20, 6 << 20, 16 << 20};

template <class T>
std::vector<std::uint8_t> encoded(const T& value) {
  const std::string bytes = runtime::encode(value);
  return {bytes.begin(), bytes.end()};
}

/// It must also serve the calls that the winner serves.
bool may_replace(const Placing& other, const Placing& winner) {
  return may_win_in_a_network(other.time_us(), winner.time_us()) &&
         (other.serves_other_sizes || !winner.serves_other_sizes) &&
         (other.serves_larger_sizes || !winner.serves_larger_sizes);
}

}  // namespace

NetworkField::NetworkField(const Problem& problem, const std::vector<ProblemResult>& results,
                           const Store& store, bool winners_only)
    : network_(*problem.network), info_(outline_network(network_)) {
  std::vector<std::string> obstacles;
  for (const Problem& part : problem.parts) {
    const ProblemResult* result = find_in(results, part.name, &ProblemResult::name);
    std::vector<Contender>& contenders = contenders_.emplace_back();
    std::string& obstacle =
        obstacles.emplace_back(fmt::format("'{}' has no winner; tune that first", part.name));
    try {
      if (result != nullptr) contenders = contenders_of(part, *result, store, winners_only);
    } catch (const InputError& error) {
      obstacle = fmt::format("'{}': {}", part.name, error.what());
    }
    floors_us_.push_back(result != nullptr ? result->roofline_us : std::nullopt);
    options_.layers.push_back(transformed(contenders, [](const Contender& contender) {
      return NetworkOptions::Kernel{contender.placing.time_us(),
                                    contender.placing.plan->launches.front().overlap};
    }));
  }
  for (const NetworkStep& step : network_.steps) {
    const std::size_t layer = index_in(problem.parts, step.problem, &Problem::name);
    if (contenders_[layer].empty()) {
      if (!step.is_fused()) throw ProblemFailure("its layer " + obstacles[layer]);
      add_once(notes_, "the fused layer " + obstacles[layer]);
    } else if (step.is_fused()) {
      options_.fused.push_back(options_.layer_of.size());
    }
    options_.layer_of.push_back(layer);
    first_steps_.push_back(info_.steps.size());
    for (const Contender& contender : contenders_[layer]) add_step(info_, contender.layer, step);
  }
  std::size_t all_bytes = 0;
  for (const StepWeights& step : weights_of(NetworkChoice::first(options_))) all_bytes += step.bytes;
  for (const std::size_t bytes : kPrefetchBytes) {
    if (2 * all_bytes >= bytes) options_.prefetch_bytes.push_back(bytes);
  }
  info_.prefetches = options_.prefetch_bytes.size() > 1;
}

std::vector<StepWeights> NetworkField::weights_of(const NetworkChoice& choice) const {
  std::vector<StepWeights> steps;
  for (const std::size_t step : network_.running_order(choice.fused)) {
    const std::size_t layer = options_.layer_of[step];
    StepWeights made{.overlaps = (!steps.empty() || has_state(network_)) && choice.overlaps[step] &&
                                 options_.layers[layer][choice.kernels[layer]].can_overlap};
    for (const auto& [buffer, stored] : network_.steps[step].weights)
      made.bytes += network_.weights[stored].bytes();
    steps.push_back(made);
  }
  return steps;
}

std::vector<NetworkField::Contender> NetworkField::contenders_of(const Problem& part,
                                                                 const ProblemResult& result,
                                                                 const Store& store, bool winners_only) {
  const TunedProblem tuned{result, part.families};
  std::vector<Contender> contenders;
  for (const Placing& placing : result.finalists) {
    if (!contenders.empty() && (winners_only || !may_replace(placing, result.finalists.front()))) continue;
    runtime::LayerInfo layer = describe_layer(part.families.front());
    add_stored_kernel(layer, tuned, placing, store.binary(placing.binary)).tuned_sizes = {
        tuned_size_of(part.families.front())};
    bits_vary_ = bits_vary_ || !tuned.family_of(placing).deterministic;
    contenders.push_back({placing, info_.layers.size()});
    info_.layers.push_back(std::move(layer));
  }
  return contenders;
}

NetworkWorkload NetworkField::workload() const {
  NetworkWorkload workload = workload_of(network_, info_);
  workload.bits_vary = bits_vary_;
  return workload;
}

NetworkEntry NetworkField::entry(const NetworkChoice& choice) const {
  const std::vector<std::size_t> order = network_.running_order(choice.fused);
  const std::vector<std::size_t> prefetched = plan_prefetches(weights_of(choice), choice.prefetch_bytes);
  std::vector<runtime::NetworkInfo::Schedule::Entry> entries;
  entries.reserve(order.size());
  for (const std::size_t step : order) {
    entries.push_back({first_steps_[step] + choice.kernels[options_.layer_of[step]], choice.overlaps[step],
                       prefetched[entries.size()]});
  }
  return entry_of(make_schedule(network_, order, std::move(entries)));
}

NetworkResult NetworkField::describe(const NetworkChoice& choice) const {
  const std::vector<StepWeights> weights = weights_of(choice);
  const std::vector<std::size_t> prefetched = plan_prefetches(weights, choice.prefetch_bytes);
  NetworkResult made;
  for (const std::size_t step : network_.running_order(choice.fused)) {
    const std::size_t layer = options_.layer_of[step];
    const Placing& placing = contenders_[layer][choice.kernels[layer]].placing;
    const std::size_t place = made.steps.size();
    const std::int64_t launches = std::ssize(placing.plan->launches) + (prefetched[place] > 0 ? 1 : 0);
    made.steps.push_back({.step = step,
                          .kernel = *placing.candidate,
                          .overlaps = weights[place].overlaps,
                          .alone_us = placing.time_us(),
                          .floor_us = floors_us_[layer],
                          .launches = launches,
                          .prefetched = prefetched[place]});
    made.launches += launches;
    if (floors_us_[layer]) made.floor_us = made.floor_us.value_or(0) + *floors_us_[layer];
  }
  return made;
}

NetworkWorkload workload_of(const NetworkProblem& network, const runtime::NetworkInfo& info) {
  return {network.batch, network.tensors,     network.weights, network.file,
          encoded(info), /*bits_vary=*/false, network.length,  network.has_cache};
}

NetworkEntry entry_of(const runtime::NetworkInfo::Schedule& schedule) {
  return {encoded(schedule)};
}

std::int64_t runs_in_a_lap(double run_us) {
  constexpr double kLapUs = 500, kMostRuns = 64;
  return static_cast<std::int64_t>(std::min(std::ceil(kLapUs / run_us), kMostRuns));
}

}  // namespace tilesmith
