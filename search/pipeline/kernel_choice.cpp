#include "search/pipeline/kernel_choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/device/limits.hpp"
#include "core/support/digest.hpp"
#include "search/gpu/stage.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

KernelChoice::KernelChoice(const PipelineProblem& pipeline, const Store& store, DeviceInfo device)
    : device_(std::move(device)) {
  for (const std::string& name : pipeline.layers) layers_.push_back({name});
  for (const ProblemResult& result : store.current_results()) {
    const auto may_be = [&](const Layer& layer) { return result.name.starts_with(layer.name); };
    if (result.pipeline || result.finalists.empty() || std::ranges::none_of(layers_, may_be)) continue;
    const std::vector<Description> families = store.descriptions(result);
    const auto option = [&](const Placing& placing, bool is_portable) {
      return Option{*std::ranges::find(families, placing.candidate->family, &Description::name), placing,
                    store.binary(placing.binary), is_portable};
    };
    for (Layer& layer : layers_) {
      if (layer.name != layer_name(result.name, families.front())) continue;
      layer.options.push_back(option(result.finalists.front(), false));
      if (result.portable) layer.options.push_back(option(*result.portable, true));
    }
  }
  for (Layer& layer : layers_) {
    if (layer.options.empty())
      throw ProblemFailure(fmt::format("its layer '{}' has no winner; tune that first", layer.name));
    std::ranges::sort(layer.options, {},
                      [](const Option& option) { return std::pair(option.is_portable, option.family.size); });
    for (const Option& option : layer.options)
      key_ = digest(key_ + option.placing.binary + json_text(*option.placing.plan));
  }
  describe_workload(pipeline.items);
}

void KernelChoice::describe_workload(std::int64_t items) {
  workload_.items = items;
  bool bits_vary = false;
  for (const Layer& layer : layers_) {
    workload_.links.push_back(link_of(layer.options.front().family));
    for (const Option& option : layer.options) bits_vary = bits_vary || !option.family.deterministic;
  }
  if (!bits_vary) return;
  const Option& last = layers_.back().options.front();
  workload_.tolerance =
      last.family.workload(last.placing.candidate->values, last.family.size, CacheMode::warm)
          .tolerances.at(workload_.links.back().output.name);
}

std::optional<Plan> KernelChoice::plan_at(const Option& option, std::int64_t size) const {
  const auto& [family, placing, binary, is_portable] = option;
  const bool was_checked =
      size == family.size || (placing.serves_other_sizes && !family.set_up_follows_size() &&
                              (size < family.size || placing.serves_larger_sizes));
  if (!was_checked || !family.is_valid_at(placing.candidate->values, size)) return std::nullopt;
  try {
    Plan plan = make_build(family, placing.candidate->values, size, device_).plan;
    return exceeded_limit(plan, binary, device_) ? std::nullopt : std::optional(std::move(plan));
  } catch (const CandidateFault&) {
    return std::nullopt;
  }
}

std::vector<ChainKernel> KernelChoice::at(std::int64_t size) const {
  const auto distance = [size](const Option& option) {
    const auto [small, large] = std::minmax(size, option.family.size);
    return option.is_portable ? HUGE_VAL : static_cast<double>(large) / static_cast<double>(small);
  };
  std::vector<ChainKernel> kernels;
  for (const Layer& layer : layers_) {
    std::multimap<double, const Option*> nearest_first;
    for (const Option& option : layer.options) nearest_first.emplace(distance(option), &option);
    std::optional<Plan> plan;
    const auto chosen = std::ranges::find_if(nearest_first, [&](const auto& ranked) {
      return (plan = plan_at(*ranked.second, size)).has_value();
    });
    if (!plan)
      throw CandidateFault(Status::pruned,
                           fmt::format("no kernel of '{}' is valid for {} items", layer.name, size));
    kernels.push_back({*std::move(plan), chosen->second->binary});
  }
  return kernels;
}

}  // namespace tilesmith
