#include "search/gpu/pipeline/tuned_layers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/config/network_link.hpp"
#include "core/runtime/archive.hpp"
#include "search/gpu/network/network_bundle.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {
namespace {

class LayerGatherer {
 public:
  LayerGatherer(const PipelineProblem& pipeline, const Store& store, int arch)
      : store_(store), results_(store.current_results()), made_{{.items = pipeline.items, .arch = arch}} {}

  void add_layer(const std::string& name, const std::vector<std::string>& problems) try {
    std::map<std::int64_t, TunedProblem> by_size;
    for (const std::string& problem : problems) {
      const auto result = std::ranges::find(results_, problem, &ProblemResult::name);
      if (result == results_.end() || result->finalists.empty()) continue;
      TunedProblem tuned{*result, store_.descriptions(*result)};
      const std::int64_t size = tuned.families.front().size;
      by_size[size] = std::move(tuned);
    }
    if (by_size.empty())
      throw ProblemFailure(fmt::format("its layer '{}' has no winner; tune that first", name));
    if (by_size.begin()->second.result.network)
      return add_network(name, transformed(by_size, [](const auto& entry) { return entry.second.result; }));
    const TunedProblem &smallest = by_size.begin()->second, &largest = by_size.rbegin()->second;
    const Placing& first = smallest.result.finalists.front();
    const Description& family = smallest.family_of(first);

    runtime::LayerInfo layer = describe_layer(family);
    for (const auto& [size, tuned] : by_size)
      add_kernel(layer, tuned, tuned.result.finalists.front()).tuned_sizes = {size};
    if (largest.result.fallback) add_kernel(layer, largest, *largest.result.fallback);
    if (largest.result.portable) add_kernel(layer, largest, *largest.result.portable);

    PipelineWorkload& workload = made_.workload;
    const std::string bytes = runtime::encode(std::move(layer));
    workload.layers.push_back({name, {bytes.begin(), bytes.end()}});
    workload.links.push_back(link_of(family));
    workload.files.push_back(store_.workload(largest.result).inputs);
    if (!bits_vary_) return;
    workload.tolerance = family.workload(first.candidate->values, family.size, CacheMode::warm)
                             .tolerances.at(workload.links.back().output.name);
  } catch (const InputError& error) {
    throw ProblemFailure(fmt::format("its layer '{}': {}", name, error.what()));
  }

  TunedLayers take() { return std::move(made_); }

 private:
  void add_network(const std::string& name, const std::vector<ProblemResult>& batches) {
    const NetworkBundle bundle = network_bundle(batches, results_, store_);
    const std::string bytes = runtime::encode(bundle.info);
    const std::string file = store_.weights_file(batches.back()).value_or("").string();
    made_.key = digest(made_.key + bytes + batches.back().fingerprint);
    PipelineWorkload& workload = made_.workload;
    workload.layers.push_back({name, {bytes.begin(), bytes.end()}, /*is_network=*/true, file});
    workload.links.push_back(link_of(*batches.back().network));
    workload.files.emplace_back();
    bits_vary_ = bits_vary_ || bundle.bits_vary();
    // Its limit is on the RMS of the errors, and single elements stray several times as far.
    constexpr double kSpread = 8;
    const double limit = kSpread * batches.back().timeline->allowed_error;
    if (bits_vary_) workload.tolerance = {.rtol = limit, .rms_share = limit};
  }

  runtime::Kernel& add_kernel(runtime::LayerInfo& layer, const TunedProblem& tuned, const Placing& placing) {
    const Description& family = tuned.family_of(placing);
    const Binary binary = store_.binary(placing.binary);
    made_.key = digest(made_.key + family.definition + placing.binary + json_text(*placing.plan));
    bits_vary_ = bits_vary_ || !family.deterministic;
    return add_stored_kernel(layer, tuned, placing, binary);
  }

  const Store& store_;
  std::vector<ProblemResult> results_;
  TunedLayers made_;
  bool bits_vary_ = false;
};

}  // namespace

TunedLayers tuned_layers(const PipelineProblem& pipeline, const Store& store, const DeviceInfo& device) {
  LayerGatherer gatherer(pipeline, store, device.arch);
  for (std::size_t place = 0; place < pipeline.layers.size(); ++place)
    gatherer.add_layer(pipeline.layers[place], pipeline.problems[place]);
  return gatherer.take();
}

}  // namespace tilesmith
