#include "search/gpu/network/field.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "core/runtime/archive.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {
namespace {

template <class T>
std::vector<std::uint8_t> encoded(const T& value) {
  const std::string bytes = runtime::encode(value);
  return {bytes.begin(), bytes.end()};
}

/// Whether the chain could make up for what it lost alone, and it serves the calls that the winner serves.
bool may_replace(const Placing& other, const Placing& winner) {
  constexpr double kMostShare = 1.3, kMostUs = 1.5;
  return other.time_us() <= kMostShare * winner.time_us() + kMostUs &&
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
        part.families.front().size};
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
  const auto entry_for = [&](std::size_t step) {
    return runtime::NetworkInfo::Schedule::Entry{first_steps_[step] + choice.kernels[options_.layer_of[step]],
                                                 choice.overlaps[step]};
  };
  return entry_of(make_schedule(network_, order, transformed(order, entry_for)));
}

NetworkResult NetworkField::describe(const NetworkChoice& choice) const {
  NetworkResult made;
  for (const std::size_t step : network_.running_order(choice.fused)) {
    const std::size_t layer = options_.layer_of[step];
    const Placing& placing = contenders_[layer][choice.kernels[layer]].placing;
    const std::vector<Launch>& launches = placing.plan->launches;
    made.steps.push_back(
        {.step = step,
         .kernel = *placing.candidate,
         .overlaps = !made.steps.empty() && choice.overlaps[step] && launches.front().overlap,
         .alone_us = placing.time_us(),
         .floor_us = floors_us_[layer],
         .launches = std::ssize(launches)});
    made.launches += std::ssize(launches);
    if (floors_us_[layer]) made.floor_us = made.floor_us.value_or(0) + *floors_us_[layer];
  }
  return made;
}

NetworkWorkload workload_of(const NetworkProblem& network, const runtime::NetworkInfo& info) {
  return {network.batch, network.tensors, network.weights, network.file, encoded(info)};
}

NetworkEntry entry_of(const runtime::NetworkInfo::Schedule& schedule) {
  return {encoded(schedule)};
}

std::int64_t runs_in_a_lap(double run_us) {
  constexpr double kLapUs = 500, kMostRuns = 64;
  return static_cast<std::int64_t>(std::min(std::ceil(kLapUs / run_us), kMostRuns));
}

}  // namespace tilesmith
